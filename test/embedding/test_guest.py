"""What the compiler must not do in someone else's process. unit/Embedding has the threads."""

import re

import pytest
from installed_tree import run
from program_runner import BUILD, ROOT

LIBRARY = BUILD / "lib/libLuminalCompiler.so"
OPT = BUILD / "bin/luminal-opt"
EVERY_OP = ROOT / "test/embedding/Inputs/every-op.mlir"
STAGES = [
    "luminal-share-kernels",
    "luminal-tile",
    "luminal-tensor-cores",
    "luminal-lay-out",
    "luminal-pipeline",
    "luminal-prefetch",
    "luminal-allocate-shared",
    "luminal-peel-masks",
    "convert-luminal-to-gpu",
    "luminal-plan-buffers",
    "luminal-fuse-tasks",
    "luminal-report-checks",
]
TO_NVVM = ["gpu.module(convert-luminal-kernels-to-nvvm)", "luminal-load-byval-operands"]


def test_the_library_calls_nothing_that_prints_or_ends_the_process():
    printed = run("nm", "--demangle", "--dynamic", "--undefined-only", LIBRARY).stdout
    needed = set(re.findall(r" U ([^@(\n]+)", printed))
    assert "mlir::emitError" in needed
    forbidden = {
        *("exit", "_exit", "_Exit", "quick_exit", "abort", "__assert_fail", "signal", "sigaction"),
        *("printf", "fprintf", "puts", "fputs", "perror", "stdout", "stderr", "setenv", "chdir"),
        *("std::cout", "std::cerr", "std::clog", "llvm::outs", "llvm::dbgs"),
        *("rand", "srand", "llvm::cl::ParseCommandLineOptions"),
    }
    if "LUMINAL_ENABLE_ASSERTIONS:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        forbidden -= {"__assert_fail", "llvm::dbgs"}
    assert needed & forbidden == set()
    # MLIR's headers bring `errs` in by themselves, for `dump`.
    sources = list((ROOT / "lib").rglob("*.cpp"))
    assert len(sources) > 100
    assert [path for path in sources if re.search(r"errs\(\)|\bdump\(\)", path.read_text())] == []


def test_it_has_no_variables_but_the_known_ones():
    symbols = run("objdump", "--demangle", "--syms", LIBRARY).stdout
    names = re.findall(r" \.t?(?:bss|data)\s+\w+\s+(?:\.hidden )?(luminal::.*)", symbols)
    own = {name.rpartition("::")[2] for name in names} - {"attrNames", "id"}  # Those are MLIR's.
    # The parsed table of rules, that LLVM's NVPTX target is registered, and an empty map.
    set_once = {"kSides", "registered", "none"}
    # An atomic serial number, a cache of polynomials with its lock, and what Python sets: a hook,
    # and the thread's liberties.
    of_the_frontend = {"count", "known", "mutex", "locator", "allowed"}
    assert own == set_once | of_the_frontend


@pytest.mark.parametrize(
    "passes",
    [
        ["luminal-prepare", "convert-luminal-to-linalg"],
        ["luminal-search{sm-count=2 megakernel=on}", *STAGES, *TO_NVVM],
        [
            "luminal-online-softmax{sm-count=2 chip=sm_90a}",
            *STAGES,
            "convert-luminal-plan-to-host",
            *TO_NVVM,
        ],
    ],
    ids=["linalg", "megakernel", "host"],
)
def test_each_pass_loads_the_dialects_that_it_makes(passes):
    """In a process of its own, a pass has only its input's dialects and those that it declares."""
    text = EVERY_OP.read_text()
    for name in passes:
        done = run(OPT, f"--pass-pipeline=builtin.module({name})", input=text)
        assert done.stderr == ""
        text = done.stdout
    assert not re.search(r"= luminal(_tile)?\.", text)


def test_threading_changes_nothing():
    words = [OPT, EVERY_OP, "--luminal-to-nvvm=sm-count=2", "--mlir-print-debuginfo"]
    printed = run(*words).stdout
    assert "nvvm.kernel" in printed
    assert run(*words, "--mlir-disable-threading").stdout == printed


@pytest.fixture
def asan():
    """Checks allocations, `memcpy` and the like, and leaks. `./dev asan` checks every access."""
    library = run("g++", "-print-file-name=libasan.so").stdout.strip()
    environment = {"LD_PRELOAD": library, "LUMINAL_PTXAS": ""}
    helped = run(OPT, "--version", env=environment | {"ASAN_OPTIONS": "help=1"})
    assert "AddressSanitizer" in helped.stderr
    return environment


def test_under_the_asan_runtime(asan, embed, tmp_path):
    classify = ROOT / "examples/embed/test/classify.mlir"
    for command in (
        [embed / "toy-compile", classify, tmp_path / "toy.bundle", "sm-count=4 megakernel=on"],
        [embed / "compile-from-c", "chip=sm_90a"],
        [OPT, EVERY_OP, "--luminal-to-nvvm=sm-count=2 chip=sm_90a"],
    ):
        done = run(*command, env=asan, text=False)
        assert done.stderr == b""
        assert done.stdout != b""
