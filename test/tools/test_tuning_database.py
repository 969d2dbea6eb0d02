"""The tuning database: its choices, its safety, and the compiler's use of it."""

import codecs
import ctypes
import json
import multiprocessing
import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pytest
from luminal._tune import files
from luminal._tune.database import Database
from luminal._tune.jobs import EMULATOR, Outcome, TuneError, make_result
from tool_runner import BUILD
from tuning_cases import CHIP, COMPILER, SQUARES, job_for, tune, wait_until

FORK = multiprocessing.get_context("fork")


def row(recipe, time, device="A", baseline=100, noise=0.1, **changes):
    """`time` may be an outcome. The model's choice is called `first`."""
    job, is_right = job_for(), not isinstance(time, str)
    result = make_result(job, job.candidates[0], device, Outcome("right" if is_right else time), "")
    result = replace(result, recipe=recipe, **{"baseline": "first"} | changes)
    if is_right:
        return replace(result, microseconds=time, baseline_microseconds=baseline, noise=noise)
    return result


CHOICES = {
    "the fastest": ([("x", 90), ("y", 80)], "y"),
    "within the noise": ([("x", 90, "A", 100, 4)], "first"),
    "by a hair": ([("x", 99, "A", 100, 0)], "first"),
    "against its own race": ([("x", 95, "A", 90), ("y", 105, "A", 120)], "y"),
    "an estimate yields": ([("first", 100, EMULATOR), ("x", 1, EMULATOR)], "first"),
    "wrong elsewhere": ([("x", 50), ("y", 80), ("x", "wrong", EMULATOR)], "y"),
    "wrong later": ([("x", 50), ("x", "wrong"), ("x", 40)], "first"),
    "faulted": ([("x", 50), ("x", "faulted", "B")], "first"),
    "hung": ([("x", 50), ("x", "hung", "B")], "first"),
    "slow to emulate": ([("x", 50), ("x", "hung", EMULATOR)], "x"),
    "available later": ([("x", "unavailable"), ("x", 50), ("x", "unavailable")], "x"),
    "the model's choice is wrong": ([("first", "wrong", "B"), ("x", 150), ("y", 120)], "y"),
    "all are wrong": ([("first", "wrong")], None),
    "loses on a card": ([("x", 50), ("first", 10, "B", 10), ("x", 11, "B", 10)], "first"),
    "untried on a card": ([("x", 50), ("first", 10, "B", 10)], "first"),
    "by its worse card": (
        [("x", 50), ("y", 80), ("first", 10, "B", 10), ("x", 9, "B", 10), ("y", 8, "B", 10)],
        "y",
    ),
}


@pytest.mark.parametrize(("rows", "chosen"), CHOICES.values(), ids=CHOICES)
def test_the_choice(rows, chosen):
    results = [row("first", 100), *(row(*each) for each in rows)]
    for order in (results, results[::-1]):
        database = Database(None)
        database.store(order)
        choices = [(each["recipe"], each["measured"]) for each in database.choices()]
        assert choices == ([(chosen, True)] if chosen else [])


def batch(number, size=200):
    return [row(f"r{n}", 50, kernel=f"k{number}", detail="x" * 500) for n in range(size)]


def count_batches(path):
    """Every batch must be whole."""
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        counts = connection.execute("SELECT count(*) FROM results GROUP BY kernel").fetchall()
    assert set(counts) <= {(200,)}
    return len(counts)


def write_batches(path, numbers, stored=None):
    database = Database(path)
    # So that a batch reaches the file before it is committed.
    database.connection.execute("PRAGMA cache_size = 2")
    template = batch(0)
    for number in numbers:
        database.store(replace(each, kernel=f"k{number}") for each in template)
        if stored is not None:
            stored.value = number + 1


def test_a_kill_at_any_moment_loses_only_the_batch_in_hand(tools):
    path, journal, rng = tools.folder / "t.db", tools.folder / "t.db-journal", random.Random(0)
    stored, torn, _ = FORK.RawValue("i"), 0, job_for()
    for attempt in range(20):
        writer = FORK.Process(target=write_batches, args=(path, range(stored.value, 9999), stored))
        writer.start()
        # The first few die while the file is being made.
        if attempt >= 5:
            wait_until(lambda least=stored.value + attempt % 2: stored.value >= least)
            wait_until(journal.exists)
        time.sleep(rng.random() / 100)
        writer.kill()
        writer.join()
        torn += journal.exists()
        if attempt % 4 == 3 and stored.value:
            tools.compile(SQUARES, *CHIP, "--tuning-db=t.db")
        Database(path).close()
        assert stored.value <= count_batches(path) <= stored.value + 1
    assert torn and stored.value


def test_writers_at_once_lose_nothing_and_count_nothing_twice(tmp_path):
    path, _ = tmp_path / "t.db", job_for()
    shares = [range(20), range(10, 30), range(29, -1, -1)]
    writers = [FORK.Process(target=write_batches, args=(path, share)) for share in shares]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0, 0]
    assert count_batches(path) == 30
    assert list(tmp_path.iterdir()) == [path]


def import_times(tools, *rows, **changes):
    """Each row has a candidate's number, and then as for `row`."""
    recipes = [each.recipe for each in job_for().candidates]
    results = [row(recipes[number], *rest, **changes) for number, *rest in rows]
    results = [replace(each, baseline=recipes[0]) for each in results]
    files.write_results(tools.folder / "results.json", results)
    return tune(tools.folder, "import", "results.json", "--tuning-db=t.db")


def schedule_in(text):
    return text[text.index("#luminal_tile.schedule<") :].splitlines()[0]


def opt(tools, option):
    command = [BUILD / "bin/luminal-opt", tools.write(SQUARES), option]
    return subprocess.run(
        command, cwd=tools.folder, capture_output=True, text=True, check=True
    ).stdout


def test_the_compiler_and_the_pipeline_take_the_stored_choice(tools):
    (kernel,) = COMPILER.list_kernels([tools.folder / tools.write(SQUARES)])[1]
    programs = [each["program"] for each in kernel["candidates"]]

    def code(text, *flags):
        tools.compile(text, *CHIP, "--emit=ptx", *flags)
        return (tools.folder / "program.bundle").read_text().partition(".entry")[2].split(")", 1)[1]

    def without_names(ptx):
        words = [line.split()[0] for line in ptx.splitlines() if line.strip()]
        return [
            word for word in words if not word.startswith((".loc", "$L__tmp"))
        ], ptx.splitlines()[1]

    codes = [without_names(code(program)) for program in programs]
    assert all(codes.count(each) == 1 for each in codes)

    def expect(number):
        assert without_names(code(SQUARES, "--tuning-db=t.db")) == codes[number]
        searched = opt(tools, "--luminal-search=sm-count=2 tuning-db=t.db")
        assert schedule_in(searched) == schedule_in(programs[number])
        lowered = opt(tools, "--luminal-to-gpu=sm-count=2 tuning-db=t.db")
        assert (lowered == opt(tools, "--luminal-to-gpu=sm-count=2")) == (number == 0)

    for other in ({"compiler": "0.0.1+0"}, {"chip": "sm_86"}, {"multiprocessors": 3}):
        import_times(tools, (0, 100), (3, 10), **other)
    expect(0)
    warning = tools.call("luminal-compile", "program.mlir", *CHIP, "--tuning-db=t.db", "-o", "b")
    assert "has nothing for sm_80 with 2 multiprocessors" in warning
    assert "estimated" in import_times(tools, (0, 100, EMULATOR), (1, 20, EMULATOR))
    expect(1)
    assert "of which 3 are new" in import_times(tools, (0, 100), (2, 70), (3, 80))
    assert "of which 0 are new" in import_times(tools, (0, 100), (2, 70), (3, 80))
    expect(2)
    import_times(tools, (2, "wrong", EMULATOR))
    expect(3)
    import_times(tools, (0, "faulted"), (3, "wrong"))
    errors = tools.call("luminal-compile", "program.mlir", *CHIP, "--tuning-db=t.db", status=1)
    assert "failed its check, and has no right candidate" in errors


def obey_permissions():
    """Root would write to anything. The numbers are PR_CAPBSET_DROP and CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


def test_a_copy_is_read_where_nothing_can_be_written(tools):
    import_times(tools, (0, 100), (2, 70))
    shelf = tools.folder / "file:a?b #c"
    shelf.mkdir()
    shutil.copy(tools.folder / "t.db", shelf)
    (shelf / "t.db").chmod(0o444)
    shelf.chmod(0o555)

    def run(tool, *words):
        command = [BUILD / "bin" / tool, *words, f"--tuning-db={shelf.name}/t.db"]
        options = {"cwd": tools.folder, "capture_output": True, "preexec_fn": obey_permissions}
        return subprocess.run(command, **options, check=False)

    expected = tools.compile(SQUARES, *CHIP, "--tuning-db=t.db").read_bytes()
    assert expected != tools.compile(SQUARES, *CHIP).read_bytes()
    assert run("luminal-compile", "program.mlir", *CHIP).stdout == expected
    assert b"0.70 of the model's choice" in run("luminal-tune", "show").stdout
    files.write_results(tools.folder / "results.json", [row("new", 1)])
    assert b"readonly" in run("luminal-tune", "import", "results.json").stderr


def run_sql(statement):
    def spoil(path):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)

    return spoil


SPOILED = {
    "text": (lambda path: path.write_text("notes\n" * 200), "not a database"),
    "foreign": (run_sql("PRAGMA application_id = 7"), "did not write it|not a Luminal tuning"),
    "newer": (run_sql("PRAGMA user_version = 2"), "format version 2; expected 1"),
    "cut short": (lambda path: os.truncate(path, path.stat().st_size // 2), "malformed|damaged"),
    "overwritten": (
        lambda path: path.write_bytes(path.read_bytes()[:-20000] + b"\x55" * 20000),
        "malformed|damaged",
    ),
    "missing": (lambda path: path.unlink(), "No such file|there is no"),
}


@pytest.mark.parametrize(("spoil", "message"), SPOILED.values(), ids=SPOILED)
def test_a_bad_database_is_an_error_and_is_left_alone(tools, spoil, message):
    path = tools.folder / "t.db"
    with closing(Database(path)) as database:
        database.store(batch(0))
    spoil(path)
    before = path.exists() and path.read_bytes()
    errors = tools.call("luminal-compile", tools.write(SQUARES), "--tuning-db=t.db", status=1)
    assert "cannot read the tuning database 't.db'" in errors
    assert any(each in errors for each in message.split("|"))
    with pytest.raises(TuneError, match=message):
        Database(path, create=path.exists()).results()
    assert before == (path.exists() and path.read_bytes())


def test_results_are_read_however_they_were_saved_and_refused_if_impossible(tmp_path):
    path, result = tmp_path / "results.json", row("x'; DROP TABLE results; --", 50, "Carte é")
    files.write_results(path, [result])
    text = path.read_text()
    for saved in (codecs.BOM_UTF8 + text.encode(), text.replace("\n", "\r\n").encode("utf-16")):
        path.write_bytes(saved)
        database = Database(None)
        database.store(files.read_results(path))
        assert database.results() == [result]
    document = json.loads(text)
    impossible = [("microseconds", value) for value in (float("nan"), -1, 0, None, "1")]
    for name, value in [*impossible, ("outcome", "fine"), ("measured", False), ("kernel", 1)]:
        path.write_text(
            json.dumps(document | {"results": [document["results"][0] | {name: value}]})
        )
        with pytest.raises(TuneError, match=r"results\.json is not a whole file"):
            files.read_results(path)
