"""A large program is planned and compiled in parts, on all cores."""

import os
import pty
import re
import subprocess

import numpy as np
import pytest
from luminal._graphs import Program, argument, f32, f64, layers
from tool_runner import BUILD

COMPILER = BUILD / "bin/luminal-compile"


@pytest.fixture(scope="module")
def program():
    """Its kernels all differ."""
    rows = [argument((3, 700 + 331 * number), f32) for number in range(24)]
    return Program(rows, [layers.softmax(x) for x in rows])


def compile_on(cores, text, *flags):
    command = [COMPILER, "-", "--no-cache", "--megakernel=off", *flags]
    options = {"preexec_fn": lambda: os.sched_setaffinity(0, cores), "capture_output": True}
    return subprocess.run(command, input=text.encode(), check=True, **options).stdout


def test_the_output_does_not_depend_on_the_cores(program):
    cores = sorted(os.sched_getaffinity(0))
    bundle = compile_on(cores, program.mlir())
    assert bundle.count(b"\x7fELF") > 1
    assert bundle == compile_on(cores[:1], program.mlir())


def test_the_joined_ptx_is_one_module(program, tools):
    ptx = compile_on(os.sched_getaffinity(0), program.mlir(), "--emit=ptx").decode()
    assert (ptx.count(".version"), ptx.count(".file"), ptx.count(".entry")) == (1, 1, 24)
    (tools.folder / "all.ptx").write_text(ptx)
    ptxas = re.search("LUMINAL_PTXAS:.*=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    subprocess.run([ptxas, "-arch=sm_80", "-lineinfo", "all.ptx"], cwd=tools.folder, check=True)

    inputs = program.random_inputs()
    got = tools.run(tools.compile(program.mlir(), "--megakernel=off"), *inputs, results=24)
    for values, expected in zip(got, program.evaluate(inputs), strict=True):
        np.testing.assert_allclose(values, expected, rtol=1e-5, equal_nan=False)


def test_each_part_has_its_own_copy_of_libdevice(tools):
    """The sine of a large number reads one of its tables."""
    rows = [argument((3, 700 + 331 * number), f64) for number in range(24)]
    program = Program(rows, [layers.softmax(x.sin()) for x in rows])
    bundle = tools.compile(program.mlir(), "--megakernel=off")
    assert bundle.read_bytes().count(b"\x7fELF") > 1

    inputs = [x * 1e12 for x in program.random_inputs()]
    got = tools.run(bundle, *inputs, results=24)
    for values, expected in zip(got, program.evaluate(inputs), strict=True):
        np.testing.assert_allclose(values, expected, rtol=1e-12, equal_nan=False)


def test_a_long_compilation_shows_progress_only_at_a_terminal(program, tools):
    slow = tools.folder / "ptxas"
    slow.write_text('#!/bin/sh\nsleep 2.1; echo cubin > "$4"')
    slow.chmod(0o755)
    words = [tools.write(program.mlir()), "-o", "out", "--no-cache", "--megakernel=off"]
    assert tools.call("luminal-compile", *words, env={"LUMINAL_PTXAS": str(slow)}) == ""

    screen, terminal = pty.openpty()
    environment = os.environ | {"LUMINAL_PTXAS": str(slow)}
    subprocess.run(
        [COMPILER, *words], cwd=tools.folder, env=environment, stderr=terminal, check=True
    )
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"luminal: \d+ s, generating code", shown) and shown.endswith("\r\033[K")
