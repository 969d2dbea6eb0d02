"""A weighted sum of a batch's sum, which `--luminal-nest-reductions` turns inside out."""

import subprocess

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, bf16, f32, f64, layers
from program_runner import BUILD, assert_close

WEIGHINGS = {
    "product": lambda total, w: w * total,
    "quotient": lambda total, w: (total * 3).divide_exactly(w) * w * w,
    "square": lambda total, w: total * (total + w),
}


def weighted(weigh, dtype, rows, keep):
    x, w = argument((2, 3, rows, 50), dtype), argument((2, rows, 50), dtype)
    shape = (2, 1, rows, 50) if keep else w.shape
    terms = weigh(layers.softmax(x).sum(1).reshape(*shape), w.reshape(*shape))
    return Program([x, w], [terms.sum(-2, -1)])


@pytest.mark.parametrize("name", WEIGHINGS)
@pytest.mark.parametrize(
    ("dtype", "rows", "keep", "bound"),
    [(f32, 9, True, 1e-5), (f64, Symbol("n"), True, 1e-12), (bf16, Symbol("n"), False, 2e-2)],
)
def test_values(emulator, rng, name, dtype, rows, keep, bound):
    program = weighted(WEIGHINGS[name], dtype, rows, keep)
    shapes = (2, 3, 9, 50), (2, 9, 50)
    inputs = [rng.integers(1, 5, shape).astype(dtype.storage) for shape in shapes]
    assert_close(emulator(program.mlir(), *inputs), program.evaluate(inputs)[0], bound)

    passes = [BUILD / "bin/luminal-opt", "--luminal-prepare", "--luminal-nest-reductions"]
    text = subprocess.check_output(passes, input=program.mlir(), text=True, timeout=120)
    assert "axes [1, 2] : tensor<2x3x" in text


def test_a_rounding_between_the_sums_keeps_their_order(emulator):
    program = weighted(lambda total, w: total.cast(bf16).cast(f32) * w, f32, 9, False)
    inputs = [np.zeros((2, 3, 9, 50), np.float32), np.ones((2, 9, 50), np.float32)]
    assert_close(emulator(program.mlir(), *inputs), program.evaluate(inputs)[0], 1e-5)
