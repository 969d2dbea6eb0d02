"""Layers that differ only in which run-time sizes they use are one kernel to the search."""

import json

from luminal._graphs import Program, Symbol, argument, layers
from program_runner import assert_close


def means_of_caches(count):
    """Each layer has a length of its own, which it uses as an extent and as a number."""
    x = first = argument((3, 16))
    caches = [argument((Symbol(f"n{layer}"), 16), scale=0.2) for layer in range(count)]
    results = [
        x := x + layers.mean(layers.linear(x, cache)).expand(x.shape, [0]) for cache in caches
    ]
    return Program([first, *caches], results)


def test_the_kernels_to_plan_do_not_grow_with_depth(tools):
    def uses(depth):
        flags = ("--emit=candidates", "--candidates=1", "-o", "listing.json")
        tools.call("luminal-compile", tools.write(means_of_caches(depth).mlir()), *flags)
        kernels = json.loads((tools.folder / "listing.json").read_text())["kernels"]
        return [kernel["uses"] for kernel in kernels]

    shallow, deep = uses(24), uses(96)
    assert 0 < len(deep) <= len(shallow) < sum(shallow) < sum(deep) / 3


def test_each_layer_gets_its_own_size(tools):
    program = means_of_caches(4)
    inputs = program.random_inputs(n0=5, n1=16, n2=1, n3=40)
    results = tools.run(tools.write(program.mlir()), *inputs, results=4)
    for got, want in zip(results, program.evaluate(inputs), strict=True):
        assert_close(got, want, 1e-4)
