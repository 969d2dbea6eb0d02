"""Programs that between them draw every kind of instruction out of the compiler.

When the compiler learns a new one, add a program that needs it.
"""

from pathlib import Path

from decoder import SMALL, Decoding
from luminal._graphs import (
    DTYPES,
    Program,
    Symbol,
    argument,
    bf16,
    concat,
    f16,
    f32,
    i1,
    i32,
    i64,
    iota,
    layers,
    size_tensor,
)

N = Symbol("n")


def pointwise(dtype, shape):
    x, y = argument(shape, dtype), argument(shape, dtype)
    results = [
        x + y,
        x * y + x,
        x < y,
        (x < y).select(x, y),
        *(x.cast(t) for t in DTYPES if t != dtype),
    ]
    if dtype != i1:
        results += [x % y, x + iota(shape, 0, dtype)]
    if dtype.is_float:
        results += [x.exp2(), x.log2(), x.sin(), x.sqrt(), x.recip(), x.divide_exactly(y), x - y]
    return Program([x, y], results)


def reductions(dtype, shape):
    x = argument(shape, dtype)
    return Program([x], [x.sum(0), x.sum(1), x.max(0), x.max(1), x.sum(0, 1)])


def movement(dtype, shape):
    x = argument(shape, dtype)
    rows, columns = shape
    narrow, wide = argument((6,), i32), argument((6,), i64)
    results = [
        x.permute(1, 0),
        x.permute(1, 0).reshape(rows, columns),
        x.pad([2, 1], [1, 0], 1).window(0, 3, 2),
        concat([x, x], 1),
        x.slice([rows - 1, 0], (rows // 2, columns), [-2, 1]),
        x.gather(wide, axis=1),
        x.scatter(narrow, x.gather(wide)),
        x.scatter(wide, x.gather(narrow), accumulate=True),
        size_tensor(rows).cast(dtype),
    ]
    return Program([x, narrow, wide], results)


def matmul(dtype, rows, depth, columns):
    a, b = argument((rows, depth), dtype), argument((depth, columns), dtype)
    c, d = argument((depth, rows), dtype), argument((columns, depth), dtype)
    return Program([a, b, c, d], [a @ b, c.transpose() @ d.transpose()])


def attention(dtype, queries, keys):
    q, k, v = (argument((2, length, 64), dtype) for length in (queries, keys, keys))
    return Program([q, k, v], [layers.attention(q, k, v, layers.causal)])


def convolution(dtype):
    x, filters = argument((2, 14, 14, 32), dtype), argument((64, 3, 3, 32), dtype)
    return Program([x, filters], [layers.conv2d(x, filters, stride=2, padding=1)])


def programs():
    """Yields a name, a program's text and the compiler's flags."""
    for path in sorted((Path(__file__).parents[2] / "examples").glob("*.mlir")):
        yield path.name, path.read_text(), []
    calls = [
        (family, dtype, shape)
        for family in (pointwise, reductions, movement)
        for dtype in DTYPES
        for shape in [(N, 9), (512, 1024)]
    ]
    calls += [
        (matmul, dtype, *sizes) for dtype in DTYPES for sizes in [(N, 34, 20), (256, 128, 512)]
    ]
    calls += [
        (attention, dtype, *sizes) for dtype in (f16, bf16, f32) for sizes in [(256, 256), (1, N)]
    ]
    calls += [
        (matmul, bf16, 4096, 4096, 4096),
        (matmul, f16, N, 4096, 4096),
        (attention, bf16, 8192, 8192),
        (convolution, bf16),
        (movement, f16, (1 << 20, 4100)),
        (reductions, f32, (1 << 20, 4100)),
    ]
    for family, *arguments in calls:
        yield f"{family.__name__}({', '.join(map(str, arguments))})", family(*arguments).mlir(), []
    yield "matmul in tf32", matmul(f32, 256, 128, 512).mlir(), ["--allow-tf32"]
    yield "a megakernel", Decoding(SMALL, 1, 0).program().mlir(), ["--megakernel=on"]
    for dtype in DTYPES:
        yield f"a megakernel of {dtype}", movement(dtype, (N, 9)).mlir(), ["--megakernel=on"]


def corpus():
    """The same for each chip."""
    for name, text, flags in programs():
        for chip in ("sm_80", "sm_90a"):
            yield f"{name} for {chip}", text, [*flags, f"--chip={chip}"]
