"""What the tests of luminal-tune share."""

import os
import subprocess
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from luminal._graphs import Program, argument
from luminal._tune.candidates import Compiler
from luminal._tune.jobs import Candidate
from tool_runner import BUILD, EMULATED_GPU

COMPILER = Compiler(
    ["--chip=sm_80", "--sm-count=2", "--candidates=4"], BUILD / "bin/luminal-compile"
)
# The same for luminal-compile, which has no use for --candidates here.
CHIP = COMPILER.flags[:2]


def pointwise(function, count=1000):
    x = argument((count,))
    return Program([x], [function(x)]).mlir()


SQUARES = pointwise(lambda x: x * x)


@cache
def job_for(text=SQUARES):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "program.mlir"
        path.write_text(text)
        (job,) = COMPILER.make_jobs(*COMPILER.list_kernels([path]), settled=())
    return job


def candidate(recipe, text):
    return Candidate(recipe, "made by a test", 1, COMPILER.call("-", *CHIP, text=text))


def squares_and(recipe, statements):
    """One thread that squares %x into %y, and then does more."""
    return candidate(
        recipe,
        f"""
module attributes {{gpu.container_module, luminal.chip = "sm_80"}} {{
  gpu.module @kernels {{
    gpu.func @k(%x: !llvm.ptr<1>, %y: !llvm.ptr<1>) kernel
        attributes {{known_block_size = array<i32: 1, 1, 1>}} {{
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %count = arith.constant 1000 : i64
      %half = arith.constant 0.5 : f32
      scf.for %i = %zero to %count step %one : i64 {{
        %from = llvm.getelementptr %x[%i] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
        %to = llvm.getelementptr %y[%i] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
        %value = llvm.load %from : !llvm.ptr<1> -> f32
        %square = arith.mulf %value, %value : f32
        llvm.store %square, %to : f32, !llvm.ptr<1>
      }}
      {statements}
      gpu.return
    }}
  }}
  func.func @main(%x: tensor<1000xf32>) -> tensor<1000xf32> {{
    %one = arith.constant 1 : index
    %empty = tensor.empty() : tensor<1000xf32>
    %y = luminal_plan.launch @kernels::@k blocks(%one) threads(1) shared(0)
        ins(%x : tensor<1000xf32>) outs(%empty : tensor<1000xf32>)
    return %y : tensor<1000xf32>
  }}
}}""",
    )


def store_at(buffer, index):
    return f"""%at = llvm.getelementptr {buffer}[{index}] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
      llvm.store %half, %at : f32, !llvm.ptr<1>"""


def spin(iterations):
    return f"""%long = arith.constant {iterations} : i64
      scf.for %i = %zero to %long step %one : i64 {{
        %unused = llvm.load volatile %x : !llvm.ptr<1> -> f32
      }}"""


def copies_of(job, count):
    """The same kernel under other keys."""
    return [replace(job, kernel=f"{n}{job.kernel}", location=f"copy {n}") for n in range(count)]


def as_card(name, multiprocessors=2):
    """The environment in which the emulator passes for that card."""
    return EMULATED_GPU | {
        "CARD": name,
        "PYTHONPATH": str(Path(__file__).with_name("Inputs") / "disguise"),
        "LUMINAL_EMULATOR_MULTIPROCESSORS": str(multiprocessors),
    }


def start(folder, *words, env=None):
    """luminal-tune, with all that it prints in one pipe."""
    return subprocess.Popen(
        [BUILD / "bin/luminal-tune", *words],
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def tune(folder, *words, status=0, env=None):
    with start(folder, *words, env=env) as process:
        printed = process.communicate(timeout=600)[0]
    assert process.returncode == status, printed
    return printed


def descendants(pid):
    """Each with its parent."""
    found = {}
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, read_or_nothing(listing).split()):
            found |= {child: pid} | descendants(child)
    return found


def read_or_nothing(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def is_worker(pid):
    return "luminal._tune.worker" in read_or_nothing(Path(f"/proc/{pid}/cmdline"))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value
