"""Valid programs at the edges of what a kernel can hold, count or round."""

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, bf16, concat, f64, i32, i64
from program_runner import RunError, Runner, assert_same


@pytest.mark.parametrize("dtype", [i32, i64, f64], ids=str)
def test_a_cast_to_bf16_rounds_once(tmp_path, dtype):
    """Just above a tie, by a bit that f32 lacks."""
    x = argument((2,), dtype)
    values = dtype.round([2**24 + 2**16 + 1, -(2**30 + 2**22 + 1)])
    got = Runner("emulator", tmp_path)(Program([x], [x.cast(bf16)]).mlir(), values)
    assert_same(got, np.array([2**24 + 2**17, -(2**30 + 2**23)], np.float32))


def test_a_long_chain_of_views(check):
    y = x = argument((210,))
    for rows in [6, 10, 14] * 10:
        y = y.reshape(rows, 210 // rows).transpose()
    check([x], [y], tolerance=0)


def test_a_long_chain_of_pads_and_views(check):
    y = x = argument((64,))
    for _ in range(30):
        y = y.pad([1], [0], 1).narrow(0, 0, 64).reshape(8, 8).transpose().reshape(64)
    check([x], [y], tolerance=0)


def test_a_concat_of_more_buffers_than_a_kernel_has_parameters(check):
    parts = [argument((3,)) for _ in range(520)]
    check(parts, [concat(parts, 0)], tolerance=0)


def test_a_dynamic_size_that_must_be_zero(check):
    x = argument((Symbol("n"),))
    assert check([x], [x + x, x.reshape(0, 3)], n=0).stored == 0


def test_a_gather_along_too_long_a_dynamic_axis_is_refused(check, tmp_path):
    n = Symbol("n")
    x, ids = argument((n,)), argument((3,), i32, values=[0, 5, 77])
    program = Program([x, ids], [(x.expand((n, n), [0]) + x).reshape(n * n).gather(ids)])
    check(program.arguments, program.results, n=50)
    with pytest.raises(RunError, match="at most"):
        Runner("emulator", tmp_path)(program.mlir(), *program.random_inputs(n=50_000))


def test_accumulating_into_the_last_element_of_donated_bf16(check):
    table = argument((3, 3), bf16, donated_to=0, values=1)
    ids, rows = argument((2,), i32, values=2), argument((2, 3), bf16, values=[1, 2, 3])
    check([table, ids, rows], [table.scatter(ids, rows, accumulate=True)], tolerance=0)


def test_a_stored_maximum_still_keeps_a_square_finite(check):
    """The maximum of everything comes from a kernel of its own, and x * x would overflow."""
    x, weight = argument((256, 4096), scale=1e25), argument((4096,), values=0.5)
    unit = x / x.max()
    run = check([x, weight], [(unit * weight * unit).sum(1)], sms=108)
    assert len(run.launches) > 1
