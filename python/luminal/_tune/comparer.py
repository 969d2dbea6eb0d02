"""The program that compares two buffers where they lie, since a gigabyte is slow to fetch."""

import math

from luminal._graphs import DTYPES, DType, Program, Symbol, Tensor, argument, f16, f32, f64

from .jobs import ROW


def magnitude(x: Tensor) -> Tensor:
    return (x < 0).select(-x, x)


def is_nan(x: Tensor) -> Tensor:
    return ((x < 1) + (x > 0)).select(0, 1) > 0


def compare_floats(got: Tensor, want: Tensor) -> tuple[Tensor, Tensor]:
    # Below this a type has too few digits for a relative error, or the hardware flushes to zero.
    floor = {f16: 2.0**-14, f64: 1e-300}.get(got.dtype, 1e-30)
    got, want = (x.cast(f64 if x.dtype == f64 else f32) for x in (got, want))
    is_finite = magnitude(want) < math.inf
    size = is_finite.select(magnitude(want), 0)
    # A sum that cancels errs as much as its neighbours do.
    typical = (size * (1 / ROW)).sum(1, keep=True) / (is_finite.cast(size.dtype) * (1 / ROW)).sum(
        1, keep=True
    )
    error = magnitude(got - want) / (size + typical + floor)
    error = (error < math.inf).select(error, math.inf).cast(f32)
    differs = (got < want) + (got > want) + (is_nan(got) < is_nan(want))
    differs = differs + (is_nan(got) > is_nan(want))
    return is_finite.select(error, differs.select(math.inf, 0)), size > floor


def compare(dtype: DType) -> Program:
    """For each row: the largest error, and the count of expected values that tell something."""
    shape = (Symbol("rows"), ROW)
    got, want = argument(shape, dtype), argument(shape, dtype)
    if dtype.is_float:
        error, tells = compare_floats(got, want)
    else:
        # -1 is what a buffer is poisoned with.
        error, tells = ((got < want) + (got > want)).select(math.inf, 0), (want > 0) + (want < -1)
    return Program([got, want], [error.max(1), tells.cast(f32).sum(1)])


def comparer_text() -> str:
    """Booleans are compared as i8, which also finds a byte that is neither 0 nor 1."""
    return "\n".join(compare(dtype).mlir(dtype.name) for dtype in DTYPES if dtype.name != "i1")
