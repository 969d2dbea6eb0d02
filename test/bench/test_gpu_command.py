"""The command that checks and times on a GPU, with the emulator as the driver."""

import json
import math
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gpu_jobs
import measurements
import pytest
import torch
from cases import Case, normal
from gpu.isolation import Isolation
from gpu.main import allowance
from gpu.values import (
    Inputs,
    Reference,
    WrongValuesError,
    element_error,
    norm_error,
    require_repeat,
)
from program_runner import BUILD, ROOT
from verdicts import judge_speeds

EMULATED = {"LD_LIBRARY_PATH": str(BUILD / "lib/emulator"), "LUMINAL_EMULATOR_CAPABILITY": "90"}


def run(folder, *words, **variables):
    command = [sys.executable, ROOT / "bench/run.py", f"--output={folder}", *words]
    env = os.environ | EMULATED | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def parts_in(folder):
    return json.loads((folder / "results.json").read_text())["parts"]


def test_each_kind_of_job_runs_and_later_runs_add_to_the_results(tmp_path):
    done = run(tmp_path, "checks", "--only", "movement", "work_follows_the_current_stream")
    assert done.returncode == 0, done.stdout + done.stderr
    names = ["llama_1b_token", "minilm", "rms_norm"]
    done = run(tmp_path, "decoding", "models", "kernels", "--no-compilers", "--only", *names)
    assert done.returncode == 0 and "is emulated" in done.stdout, done.stdout + done.stderr

    parts = parts_in(tmp_path)
    outcomes = [row["outcome"] for part in parts.values() for row in part.values()]
    assert outcomes == ["passed", "needs hardware", "passed", "passed", "passed"]
    token = parts["decoding"]["llama_1b_token"]
    launches = token["launches"]
    assert launches["Luminal"] < launches["Luminal without a megakernel"]
    assert token["milliseconds"].keys() == {*launches, "PyTorch eager", "copy"}
    timed = measurements.read(tmp_path / "measurements.jsonl")
    assert {each["name"].partition(",")[0] for each in timed} == set(names)
    assert all("emulator" in each["card"] for each in timed)

    done = run(tmp_path, "checks", "--only", "movement", LUMINAL_EMULATOR_CAPABILITY="80")
    assert done.returncode == 1 and "another card" in done.stderr
    assert parts_in(tmp_path) == parts


def test_a_failure_does_not_stop_the_rest(tmp_path):
    # Only f64 needs libdevice.
    variables = {"LUMINAL_LIBDEVICE": os.devnull, "LUMINAL_CACHE_DIR": ""}
    done = run(tmp_path, "checks", "--only", "softmax_in_f64", "movement", **variables)
    checks = parts_in(tmp_path)["checks"]
    assert done.returncode == 1 and "libdevice" in checks["softmax_in_f64"]["failure"]
    assert checks["movement"]["outcome"] == "passed"


def is_running(process):
    status = Path(f"/proc/{process}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_a_job_that_raises_crashes_or_hangs_keeps_what_it_found():
    isolation = Isolation(forks=True)

    def outcome(job, seconds=300):
        return isolation.run(job, time.monotonic() + seconds)

    assert outcome(partial(gpu_jobs.ending_in, "pass"))["failure"] is None
    for statement, why in [("1 / 0", "ZeroDivisionError"), ("os.abort()", "status -6")]:
        row = outcome(partial(gpu_jobs.ending_in, statement))
        assert row["found"] == 1 and why in row["failure"]
    assert "last words" in row["log"]

    # On a slow machine the time may be up before the job has started its child.
    tries = (outcome(gpu_jobs.hanging_with_a_child, seconds) for seconds in (2, 10, 60, 300))
    row = next(row for row in tries if "child" in row)
    assert "time was up" in row["failure"]
    deadline = time.monotonic() + 60
    while is_running(row["child"]):
        assert time.monotonic() < deadline
    assert "not run" in outcome(gpu_jobs.hanging_with_a_child, seconds=0)["failure"]


def test_a_benchmark_leaves_time_for_those_after_it():
    assert [allowance(100, count) for count in (1, 4, 8, 20)] == [100, 50, 25, 5]


@pytest.mark.parametrize(
    ("got", "want", "errors"),
    [
        ([1, -1], [1, -1], (0, 0)),
        ([1.5, -1], [1, -1], (0.25, 0.125**0.5)),
        ([math.nan, 1], [1, 1], (math.inf, math.inf)),
        ([math.nan, 1], [math.nan, 1], (math.inf, math.inf)),
        ([1e-3, 0], [0, 0], (math.inf, math.inf)),
    ],
)
def test_the_comparisons(got, want, errors):
    pair = torch.tensor(got), torch.tensor(want)
    assert (element_error(*pair), norm_error(*pair)) == pytest.approx(errors)


def test_wrong_gradients_and_changing_bits_are_noticed():
    inputs = Inputs.of(Case(torch.sin, [normal(64, needs_gradient=True)]), "cpu")
    reference, first = Reference(inputs), inputs.outcome(torch.sin)
    assert reference.check(first) < 0.01
    with pytest.raises(WrongValuesError, match="an error of"):
        reference.check(inputs.outcome(lambda x: x.sin().detach() + (x - x.detach())))
    require_repeat(inputs, torch.sin, first)
    with pytest.raises(WrongValuesError, match="from run to run"):
        require_repeat(inputs, lambda x: x.sin() * (1 + 2**-7), first)


def test_the_speed_targets():
    def row(peer, failure=None, **times):
        times = {name.replace("_", " "): time for name, time in times.items()}
        return {"name": peer, "peer": peer, "failure": failure, "milliseconds": times}

    rows = [
        row("gemm", Luminal=1, cuBLAS=0.96),
        row("attention", Luminal=1, Triton=1.5, Triton_with_TMA=1.2, SDPA_flash=0.9, SDPA_math=9),
        row("attention", Luminal=1),
        row("softmax", "wrong values", Luminal=1, copy=1),
        row("attention_gradients", Luminal=1, SDPA_cuDNN=0.9, SDPA_flash=0.5),
        row("training_step", Luminal=1, **{"torch.compile": 1.1}),
    ]
    assert [(verdict.outcome, verdict.misses) for verdict in judge_speeds(rows)] == [
        ("met", []),
        ("not measured", []),
        ("not met", ["attention: 1.20"]),
        ("met where measured", []),
        ("not met", ["softmax failed"]),
        ("met", []),
        ("not measured", []),
        ("not met", ["training_step: 1.10"]),
    ]
