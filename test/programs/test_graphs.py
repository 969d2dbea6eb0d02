"""Each op, in each type, gives the same values in luminal._graphs as on a device."""

import numpy as np
import pytest
from luminal._graphs import (
    DTYPES,
    Program,
    Symbol,
    argument,
    bf16,
    concat,
    constant,
    f32,
    i1,
    i8,
    i32,
    i64,
    iota,
    layers,
    size_tensor,
)
from program_runner import assert_close, assert_same

TOLERANCES = {"f64": 1e-11, "f32": 3e-5, "f16": 2**-8, "bf16": 2**-5}


def compare(run, program, exact, **sizes):
    inputs = program.random_inputs(**sizes)
    got = run(program.mlir(), *inputs, results=len(program.results))
    for tensor, actual, expected in zip(
        program.results, got, program.evaluate(inputs), strict=True
    ):
        assert actual.dtype == expected.dtype
        if exact or not tensor.dtype.is_float:
            assert_same(actual, expected)
        else:
            assert_close(actual, expected, TOLERANCES[tensor.dtype.name])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arithmetic(run, dtype):
    x, y = argument((Symbol("n"), 9), dtype), argument((9,), dtype)
    results = [x + y, x * y, x < y, x.sum(0), x.max(1), (x * y).sum(0, 1), x.contiguous()]
    if dtype != i1:
        results.append(x % y)
    if dtype.is_float:
        positive = x * x + 2
        results += [x.exp2(), positive.log2(), x.sin(), positive.sqrt(), positive.recip()]
        results.append(x.divide_exactly(y))
    compare(run, Program([x, y], results), exact=False, n=5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_movement(run, dtype):
    n = Symbol("n")
    x, mask = argument((n, 6), dtype), argument((n, 6), i1)
    cache = argument((4, 6), dtype, donated_to=0)
    indices = argument((2, 2), i32, values=[[3, -1], [9, 0]])
    table = np.arange(24).reshape(4, 6) % 5
    results = [
        cache.scatter(indices, x.gather(indices)),
        constant(table, dtype).scatter(indices, cache.gather(indices), accumulate=True),
        constant(table, dtype, resource=True).gather(indices, axis=1),
        x.permute(1, 0).reshape(n * 2, 3),
        x.expand((n, n + 1, 6), [0, 2]),
        x.slice([n - 1, 1], (n // 2, 2), [-2, 3]),
        x.pad([n, 1], [1, 0], 1).window(0, 3, 2),
        concat([x, cache, x], 0),
        mask.select(x, iota((n, 6), 1, i8 if dtype == i1 else dtype).cast(dtype)),
        size_tensor(3 * n),
    ]
    compare(run, Program([x, mask, cache, indices], results), exact=True, n=5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts(run, dtype):
    floats = [0, -0.0, 1.5, -2.5, 127.9, 257, -1e4, 3e9, 1e19, 1e-7, np.inf, -np.inf, np.nan]
    integers = [0, 1, -1, 127, 257, 2049, -(2**31), 2**24 + 1, 2**62 + 2**54 + 1]
    values = floats if dtype.is_float else integers
    x = argument((len(values),), dtype, values=values)
    results = [x.cast(other) for other in DTYPES if other != dtype]
    if dtype not in (i1, i8):
        first = x.narrow(0, 0, 6)
        results += [first.bitcast(t) for t in DTYPES if t != dtype and t.itemsize == dtype.itemsize]
    compare(run, Program([x], results), exact=True)


def test_special_constants(run):
    values = [np.inf, -np.inf, np.nan, -0.0, 1e30, -1e-30, 0.1]
    results = [constant(values, dtype) for dtype in DTYPES if dtype.is_float]
    results += [constant(-np.inf), constant(-(2**63), i64), constant(np.zeros((0, 2)))]
    compare(run, Program([], results), exact=True)


def test_layers_mean_what_their_names_say():
    q, k, v = argument((4, 5, 8)), argument((2, 5, 8)), argument((2, 5, 8))
    program = Program([q, k, v], [layers.attention(q, k, v, layers.causal), layers.gelu(q)])
    inputs = program.random_inputs()
    q, k, v = (x.astype(np.float64).repeat(4 // len(x), 0) for x in inputs)
    weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(8)))
    attention, gelu = program.evaluate(inputs)
    assert_close(attention, weights / weights.sum(-1, keepdims=True) @ v, 1e-6)
    assert_close(gelu, q / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (q + 0.044715 * q**3))), 1e-6)


def test_bf16_rounds_to_even():
    assert_same(bf16.round([257, 259, 2.0**-134, 3.4e38]), np.float32([256, 260, 0, np.inf]))


def test_mistakes_are_caught_while_building():
    x = argument((2, 3))
    with pytest.raises(ValueError, match="does not broadcast"):
        x + argument((2,))
    with pytest.raises(TypeError, match="use cast"):
        x + argument((2, 3), bf16)
    with pytest.raises(ValueError, match="not an argument"):
        Program([], [x.cast(f32)]).mlir()
