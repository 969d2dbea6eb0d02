"""Sizes and buffers that break compilers. Of a huge launch, the first and last blocks run."""

import re
import subprocess

import numpy as np
import pytest
from device_memory import Device
from graph_fuzzer.cases import Case, Options
from luminal._driver import LuminalError
from luminal._graphs import (
    DTYPES,
    Program,
    Symbol,
    argument,
    f16,
    f32,
    i8,
    i32,
    i64,
    iota,
    layers,
)
from program_runner import BUILD, assert_close, assert_same

# Offsets in these pass 2^31 and 2^32 elements.
HUGE_SHAPES = [(2**16 + 3, 2**15 + 8), (2**16 + 3, 2**16 + 1)]


@pytest.fixture
def device(tmp_path):
    device = Device(tmp_path)
    yield device
    device.close()


@pytest.fixture
def huge(device):
    device.choose_blocks([0, -1])
    return device


@pytest.fixture(params=["static", "dynamic"])
def declared(request):
    """Makes an argument of this shape, or one that only has it at run time."""

    def declare(shape, dtype, **options):
        dynamic = [Symbol(f"n{size}") for size in shape]
        return argument(shape if request.param == "static" else dynamic, dtype, **options)

    return declare


@pytest.mark.parametrize("shape", HUGE_SHAPES)
def test_pointwise(huge, declared, shape):
    x, source = declared(shape, i8), huge.buffer(shape, i8)
    source.write((0, 0), [1, 2])
    source.write((-1, -1), 7)
    (result,) = huge.run(Program([x], [x * 3 + 1]), source)
    assert_same(result.read((0, 0), 3), [4, 7, 1])
    assert result.read((-1, -1), ()) == 22


def test_one_huge_axis(huge):
    size = 2**32 + 2**20 + 5
    x, source = argument([size], i8), huge.buffer([size], i8)
    source.write([0], 3)
    source.write([-1], 7)
    positions = iota([size], 0, i64) % 101
    (result,) = huge.run(
        Program([x], [x.slice([size - 1], [size], [-1]) + positions.cast(i8)]), source
    )
    assert result.read([0], ()) == 7
    assert result.read([-1], ()) == 3 + (size - 1) % 101


@pytest.mark.parametrize("shape", HUGE_SHAPES)
def test_transpose(huge, declared, shape):
    x, source = declared(shape, f16), huge.buffer(shape, f16)
    source.write((1, 0), 5)
    source.write((-1, -1), 7)
    (result,) = huge.run(Program([x], [x.transpose()]), source)
    assert_same(result.read((0, 0), 2), [0, 5])
    assert result.read((-1, -1), ()) == 7


@pytest.mark.parametrize("axis", [0, 1])
def test_reduction(huge, declared, rng, axis):
    shape = (40, 2**27 + 3) if axis == 0 else (2**27 + 3, 40)
    x, source = declared(shape, f16), huge.buffer(shape, f16)
    values = rng.integers(-9, 10, 40)
    for position, value in enumerate(values):
        source.write((position, -1) if axis == 0 else (-1, position), value)
    x = argument([40 if each == axis else size for each, size in enumerate(x.shape)], f16)
    (result,) = huge.run(Program([x], [x.sum(axis)]), source)
    assert result.read([0], ()) == 0
    assert result.read([-1], ()) == values.sum()


@pytest.mark.parametrize(("rows", "columns"), [(2**26 + 1, 64), (70_001, 65_544)])
def test_matmul_with_more_than_65535_tiles(huge, rng, rows, columns):
    a, b = argument((rows, 64), f16), argument((columns, 64), f16)
    left, right = huge.buffer(a.shape, f16), huge.buffer(b.shape, f16)
    values = rng.integers(-3, 4, (4, 64))
    for buffer, place, row in zip([left, right] * 2, [0, 0, -1, -1], values, strict=True):
        buffer.write((place, 0), row)
    (result,) = huge.run(Program([a, b], [layers.linear(a, b)]), left, right)
    assert [launch["grid"] > 65_535 for launch in huge.launches] == [True]
    assert result.read((0, 0), ()) == values[0] @ values[1]
    assert result.read((-1, -1), ()) == values[2] @ values[3]


def test_attention_with_more_than_65535_heads(huge, rng):
    def graph(heads):
        q, k, v = (argument((heads, 16, 32), f16) for _ in range(3))
        return Program([q, k, v], [layers.attention(q, k, v, layers.causal)])

    heads, inputs = 2**22 + 1, graph(1).random_inputs()
    buffers = [huge.buffer((heads, 16, 32), f16) for _ in inputs]
    for buffer, values in zip(buffers, inputs, strict=True):
        buffer.write((-1, 0, 0), values)
    (result,) = huge.run(graph(heads), *buffers)
    assert [launch["grid"] > 65_535 for launch in huge.launches] == [True]
    assert_close(result.read((-1, -1, 0), 32), graph(1).evaluate(inputs)[0][0, -1], 2**-8)


@pytest.mark.parametrize("index", [i32, i64], ids=str)
def test_rows_of_a_huge_table(device, declared, rng, index):
    shape = (2**26 + 1, 72)
    table = declared(shape, f16, donated_to=1)
    ids, new = argument([3], index), argument([3, table.shape[1]], f16)
    buffers = device.buffer(shape, f16), device.buffer([3], index), device.buffer([3, 72], f16)
    old_row, new_rows = rng.integers(1, 99, 72), rng.integers(1, 99, (3, 72))
    buffers[0].write((-1, 0), old_row)
    buffers[1].write([0], [shape[0] - 1, shape[0], 2**25])
    buffers[2].write((0, 0), new_rows)
    graph = Program([table, ids, new], [table.gather(ids), table.scatter(ids, new)])
    gathered, updated = device.run(graph, *buffers)
    assert_same(gathered.read((0, 0), (3, 72)), [old_row, [0] * 72, [0] * 72])
    assert_same(updated.read((-1, 0), 72), new_rows[0])
    assert_same(updated.read((2**25 - 1, 0), (2, 72)), [[0] * 72, new_rows[2]])


def test_a_small_view_of_a_huge_tensor(device, declared):
    shape = HUGE_SHAPES[1]
    x, source = declared(shape, i8), device.buffer(shape, i8)
    source.write((-1, -3), [1, 2, 3])
    source.write((2, -3), [4, 5, 6])
    corner = x.slice([x.shape[0] - 1, x.shape[1] - 3], (2, 3), [-(2**16), 1])
    (result,) = device.run(Program([x], [corner.pad([0, 1], [0, 0], 9)]), source)
    assert_same(result.read((0, 0), (2, 4)), [[9, 1, 2, 3], [9, 4, 5, 6]])


def test_the_largest_run_time_size(huge):
    x, largest = argument([Symbol("n")], i8), 2**31 - 2**20
    source = huge.buffer([largest], i8)
    source.write([-1], 7)
    (result,) = huge.run(Program([x], [x + 1]), source)
    assert [result.read([at], ()) for at in (0, -1)] == [1, 8]
    with pytest.raises(LuminalError, match=f"at most {largest}"):
        huge.run(Program([x], [x + 1]), huge.buffer([largest + 1], i8))


@pytest.mark.parametrize(("rows", "is_wide"), [(2**14, False), (2**16, True)])
def test_indices_have_64_bits_only_where_needed(rows, is_wide):
    x = argument((rows, 2**15 + 8), f32)
    command = [BUILD / "bin/luminal-opt", "--luminal-to-gpu"]
    program = Program([x], [x.transpose() * 2, x.sum(1)]).mlir()
    text = subprocess.check_output(command, input=program, text=True, timeout=120)
    assert bool(re.search(r"arith\.(addi|muli) .*: i64", text)) == is_wide


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_buffers_one_element_off_alignment(device, rng, dtype):
    x, y = argument((32, 32), dtype, donated_to=0), argument((32, 32), dtype)
    graph = Program([x, y], [x + y, y.transpose() * x, x @ y])
    inputs = dtype.round(rng.integers(-2, 3, (2, 32, 32)))
    buffers = [device.buffer((32, 32), dtype, skipped=1) for _ in inputs]
    for buffer, values in zip(buffers, inputs, strict=True):
        buffer.write((0, 0), values)
    results = device.run(graph, *buffers, skipped=1)
    assert results[0].address == buffers[0].address
    for result, expected in zip(results, graph.evaluate(inputs), strict=True):
        np.testing.assert_array_equal(result.read((0, 0), (32, 32)), expected)
    assert_same(buffers[1].read((0, 0), (32, 32)), inputs[1])


UPDATES = {
    "transposed": lambda x, ids: [x.transpose()],
    "added": lambda x, ids: [x + x.transpose()],
    "multiplied": lambda x, ids: [x @ x.transpose()],
    "scattered": lambda x, ids: [x.scatter(ids, x.transpose().gather(ids))],
    "read by another result": lambda x, ids: [x.scatter(ids, x.gather(ids) * 2), x.transpose() + 1],
}


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("choices", [0, 1, 2])
def test_a_donated_argument_is_also_read_transposed(checker, rng, update, choices):
    size = Symbol("n") if choices == 2 else 130
    x = argument((size, size), f32, values=rng.integers(-3, 4, (130, 130)))
    results = UPDATES[update](x, argument([40], i32, values=rng.permutation(130)[:40]))
    case = Case(results, {"n": 130}, Options(choices=choices), ((x, results[0]),))
    assert "donated_to" in case.program().mlir()
    assert all(bound.is_point.all() for bound in checker.check(case, ["emulator", "numpy"]))
