"""Repeated layers are searched and compiled once. These tests count, and time nothing."""

import operator

import pytest
from deep_model import KINDS, Model, Shapes
from luminal._graphs import Program, argument, layers
from program_runner import assert_close


def stack_of(count, join=operator.add):
    x = first = argument((24, 32))
    weights = [argument((32, 32), scale=0.2) for _ in range(count)]
    for weight in weights:
        x = join(x, layers.softmax(layers.linear(x, weight)))
    return Program([first, *weights], [x])


@pytest.mark.parametrize("join", [operator.add, operator.mul])
def test_the_ptx_does_not_grow_with_depth(tools, join):
    def compile_stack(count):
        flags = ("--emit=ptx", "--search=greedy", "--report=report.json")
        ptx = tools.compile(stack_of(count, join).mlir(), *flags).read_text()
        return ptx.count(".entry"), len(tools.report["launches"])

    (shallow, few), (deep, many) = compile_stack(12), compile_stack(36)
    assert deep <= shallow and many > 2 * few


def test_no_kernel_is_tiled_twice(tools):
    passes = ("--luminal-to-gpu=search=greedy", "--mlir-print-ir-before=luminal-tile")
    printed = tools.call("luminal-opt", tools.write(stack_of(24).mlir()), *passes, "-o", "gpu.mlir")
    functions = (tools.folder / "gpu.mlir").read_text().count("gpu.func")
    assert printed.count("luminal_tile.kernel ") == functions < printed.count("call @")


def test_layers_that_share_kernels_keep_their_own_weights(tools):
    program = stack_of(12)
    inputs = program.random_inputs()
    [got] = tools.run(tools.write(program.mlir()), *inputs, flags=["--search=greedy"])
    kernels = [launch["kernel"] for launch in tools.report["launches"]]
    assert len(set(kernels)) < len(kernels)
    assert_close(got, program.evaluate(inputs)[0], 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_measured_model_has_the_same_work_in_both_forms(tools, kind):
    def count_sums(text):
        tools.call("luminal-opt", tools.write(text), "--luminal-prepare", "-o", "flat.mlir")
        return (tools.folder / "flat.mlir").read_text().count("luminal.sum_reduce")

    model = Model(kind, 3, Shapes())
    # A layer has two norms, seven linear maps, and attention's three sums. The head has two.
    assert count_sums(model.inlined()) == count_sums(model.calls()) == 3 * 12 + 2
