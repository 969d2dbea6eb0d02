"""No tool overwrites what it reads, hides a failed write, or leaves a part of a file."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from luminal._tune.database import Database
from luminal._tune.outputs import write_whole
from safetensors.numpy import save_file
from tool_runner import BUILD, ROOT, Tools, identity_of
from tuning_cases import wait_until

PROGRAM = """
func.func @main(%x: tensor<5xf32>, %w: tensor<5xf32> {luminal.name = "w"}) -> tensor<5xf32> {
  %y = luminal.mul %x, %w : tensor<5xf32>
  return %y : tensor<5xf32>
}"""
RUN = "luminal-run p.mlir --device=emulator --input=x.npy"
WEIGHED = f"{RUN} --weights=w.safetensors"


@pytest.fixture
def folder(tools: Tools) -> Path:
    folder, x = tools.folder, np.arange(5, dtype=np.float32)
    (folder / "p.mlir").write_text(PROGRAM)
    np.save(folder / "x.npy", x)
    save_file({"w": x}, folder / "w.safetensors")
    (folder / "index.json").write_text(json.dumps({"weight_map": {"w": "w.safetensors"}}))
    (folder / "k.metal").write_text("// kernels")
    (folder / "k.metal.json").write_text("{}")
    Database(folder / "t.db").close()
    (folder / "soft").symlink_to("p.mlir")
    (folder / "hard").hardlink_to(folder / "p.mlir")
    (folder / "here").symlink_to(".")
    (folder / "dangling").symlink_to("new")
    return folder


def shell(folder: Path, command: str, stdout: int = subprocess.PIPE) -> tuple[int, str]:
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"},
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    return done.returncode, done.stderr


def contents_of(folder: Path) -> dict[str, bytes | None]:
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


OVERWRITES = {
    **{
        f"luminal-compile p.mlir -o {name}": f"output '{name}' would overwrite the program 'p.mlir'"
        for name in ("p.mlir", "./p.mlir", "soft", "hard", "here/p.mlir")
    },
    "luminal-compile soft -o p.mlir": "would overwrite the program 'soft'",
    "luminal-compile - -o p.mlir < p.mlir": "would overwrite the program on standard input",
    "luminal-compile p.mlir >> p.mlir": "on standard output would overwrite the program",
    "luminal-compile p.mlir --emit=candidates -o p.mlir": "would overwrite the program",
    "luminal-compile p.mlir -o new --report=p.mlir": "the report 'p.mlir' would overwrite",
    "luminal-compile p.mlir -o new --explain=p.mlir": "the page 'p.mlir' would overwrite",
    "luminal-compile k.metal.json --emit=metal -o k.metal": "the manifest 'k.metal.json' would",
    "luminal-compile p.mlir --tuning-db=t.db -o t.db": "would overwrite the tuning database",
    "luminal-compile p.mlir -o new --report=dangling": "named for two outputs",
    "luminal-compile p.mlir -o new --explain=here/new": "named for two outputs",
    "luminal-compile p.mlir --report=x.npy >> x.npy": "named for two outputs",
    f"{WEIGHED} --output=p.mlir": "would overwrite the program",
    f"{WEIGHED} --output=x.npy": "would overwrite the input 'x.npy'",
    f"{WEIGHED} --report=w.safetensors": "would overwrite the weights",
    f"{WEIGHED} --tuning-db=t.db --trace=t.db": "the trace 't.db' would overwrite the tuning",
    f"{WEIGHED} --output=new --trace=./new": "named for two outputs",
    f"{RUN} --weights=index.json --output=index.json": "would overwrite the weights 'index.json'",
    f"{RUN} --weights=index.json --output=w.safetensors": "the weights 'w.safetensors'",
    "luminal-run k.metal --report=k.metal.json": "would overwrite the manifest",
    "luminal-opt p.mlir --luminal-to-gpu=tuning-db=t.db -o t.db": "overwrite the tuning database",
    "luminal-opt p.mlir '--pass-pipeline=any(luminal-search{tuning-db=t.db})' -o t.db": "database",
    "luminal-opt p.mlir --verify-diagnostics -o p.mlir": "would overwrite the program",
    "luminal-opt p.mlir --mlir-pass-pipeline-crash-reproducer=p.mlir": "overwrite the program",
    "luminal-opt p.mlir --mlir-generate-reproducer=soft": "would overwrite the program",
    "luminal-tune export p.mlir -o soft": "soft would overwrite the input p.mlir",
    "luminal-tune p.mlir --tuning-db=hard": "hard would overwrite the input p.mlir",
    "luminal-tune time x.npy -o x.npy": "would overwrite the input",
    "luminal-tune import t.db --tuning-db=t.db": "would overwrite the input",
}


@pytest.mark.parametrize("command", OVERWRITES)
def test_an_output_is_no_input_and_no_other_output(folder: Path, command: str) -> None:
    before = contents_of(folder)
    status, errors = shell(folder, command)
    assert status == 1 and OVERWRITES[command] in errors, errors
    assert contents_of(folder) == before


def test_outputs_may_share_a_device_or_a_stream(folder: Path) -> None:
    assert shell(folder, f"{WEIGHED} --output=/dev/null --report=/dev/null")[0] == 0
    (folder / "log").write_text("earlier\n")
    assert shell(folder, f"{WEIGHED} --report=/dev/stdout >> log")[0] == 0
    earlier, result, report = (folder / "log").read_text().split("\n", 2)
    assert (earlier, result) == ("earlier", "tensor<5xf32>: 0 1 4 9 16")
    assert json.loads(report)["device"] == "emulator"


def test_more_outputs_than_files_may_be_open_by_default(folder: Path) -> None:
    (folder / "many.mlir").write_text(identity_of(*["5xf32>"] * 40))
    words = " ".join(f"--input=x.npy --output=out{n}.npy" for n in range(40))
    assert shell(folder, f"ulimit -Sn 20; luminal-run many.mlir --device=cpu {words}")[0] == 0
    assert len(list(folder.glob("out*.npy"))) == 40


def test_a_link_is_written_through(folder: Path) -> None:
    assert shell(folder, "luminal-compile p.mlir --emit=ptx -o dangling")[0] == 0
    assert (folder / "dangling").is_symlink() and ".entry" in (folder / "new").read_text()


def test_luminal_opt_replaces_its_input_only_by_a_whole_result(folder: Path) -> None:
    program = folder / "p.mlir"
    program.chmod(0o640)
    before = contents_of(folder)
    for command in ("luminal-opt --luminal-search=chip=sm_1", "ulimit -f 0; luminal-opt"):
        assert shell(folder, f"{command} p.mlir -o p.mlir")[0] == 1
        assert contents_of(folder) == before
    assert shell(folder, "luminal-opt --luminal-search p.mlir -o p.mlir") == (0, "")
    assert "luminal_tile.kernel" in program.read_text() and program.stat().st_mode & 0o777 == 0o640


PRINTERS = [
    "luminal-compile p.mlir --emit=ptx --report=new",
    "luminal-compile --version",
    f"{WEIGHED} --report=new",
    f"{WEIGHED} --output=-",
    "luminal-run --help",
    "luminal-opt p.mlir",
    "luminal-opt --show-dialects",
    "luminal-opt --help",
    "luminal-tune import results.json --tuning-db=t.db",
    "luminal-tune --help",
]


@pytest.mark.parametrize("command", PRINTERS)
def test_output_that_goes_nowhere_is_an_error(folder: Path, command: str) -> None:
    results = {"format": "Luminal tuning results", "version": 1, "results": []}
    (folder / "results.json").write_text(json.dumps(results))
    reader, writer = os.pipe()
    os.close(reader)
    for redirection, reason in (
        ("> /dev/full", "No space left"),
        (">&-", "Bad file descriptor|closed"),
        ("", "Broken pipe"),
    ):
        status, errors = shell(folder, f"{command} {redirection}", stdout=writer)
        assert status == 1 and re.search(reason, errors), errors
        assert not (folder / "new").exists()
    os.close(writer)


def is_writing(pid: int, folder: Path) -> bool:
    with suppress(OSError):
        return any(fd.readlink().parent == folder for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", ["luminal-compile p.mlir", WEIGHED])
def test_an_interrupted_tool_leaves_nothing(folder: Path, command: str, ending: int) -> None:
    """A pipe that no one reads holds the tool between writing its output and naming it."""
    (outputs := folder / "outputs").mkdir()
    (outputs / "out").write_text("old")
    os.mkfifo(folder / "pipe")
    tool, *words = f"{command} --output=outputs/out --report=pipe".split()
    with subprocess.Popen(
        [BUILD / "bin" / tool, *words],
        cwd=folder,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        wait_until(lambda: process.poll() is not None or is_writing(process.pid, outputs.resolve()))
        process.send_signal(ending)
    assert process.returncode == -ending
    assert contents_of(outputs) == {"out": b"old"}


@pytest.mark.parametrize(
    "write",
    [
        "from luminal._runtime import write_file; limit(); write_file(b'out', bytes(5000))",
        "from luminal._tune.outputs import *; limit(); write_whole(Path('out'), bytes(5000))",
    ],
)
def test_python_that_is_killed_within_a_write_leaves_nothing(tmp_path: Path, write: str) -> None:
    script = f"""from resource import *; from signal import *
def limit():
    signal(SIGXFSZ, SIG_DFL), setrlimit(RLIMIT_CORE, (0, 0)), setrlimit(RLIMIT_FSIZE, (99, 99))
{write}"""
    (tmp_path / "out").write_text("old")
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=False)
    assert done.returncode == -signal.SIGXFSZ
    assert contents_of(tmp_path) == {"out": b"old"}


WITHOUT_NAMELESS_FILES = """#include <cerrno>
#include <linux/fcntl.h>
#include <sys/syscall.h>
extern "C" long syscall(long, ...);
extern "C" int open(const char *path, int flags, int mode) {
  if ((flags & O_TMPFILE) == O_TMPFILE)
    return errno = EOPNOTSUPP, -1;
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}"""


@pytest.mark.parametrize("writer", ["C++", "Python"])
def test_where_every_file_has_a_name_abandoned_parts_are_removed(
    folder: Path, monkeypatch: pytest.MonkeyPatch, writer: str
) -> None:
    (outputs := folder / "outputs").mkdir()
    for name in (".luminal-old.part", ".luminal-recent.part", "theirs.part"):
        (outputs / name).touch()
        if "recent" not in name:
            os.utime(outputs / name, (0, 0))
    if writer == "Python":
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
        write_whole(outputs / "out", b".entry")
    else:
        (folder / "shim.cpp").write_text(WITHOUT_NAMELESS_FILES)
        cache = (BUILD / "CMakeCache.txt").read_text()
        (compiler,) = re.findall(r"^CMAKE_CXX_COMPILER:\w+=(.*)$", cache, re.M)
        command = f"'{compiler}' -shared -fPIC shim.cpp -o shim.so && LD_PRELOAD=./shim.so "
        command += "luminal-compile p.mlir --emit=ptx -o outputs/out"
        assert shell(folder, command) == (0, "")
    assert set(contents_of(outputs)) == {".luminal-recent.part", "theirs.part", "out"}
    assert ".entry" in (outputs / "out").read_text()
