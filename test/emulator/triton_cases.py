"""Each case runs a kernel of triton_kernels.py and compares with NumPy."""

from ctypes import c_float, c_int, c_uint64

import numpy as np
import triton.language as tl
import triton_kernels as kernels
from conformance import Cases, draw, stored, values_of
from emulator_driver import MAX_DYNAMIC_SHARED_SIZE_BYTES, from_bf16, to_bf16
from luminal._graphs import DTYPES, bf16, f16, f32, f64, i1, i8, i32, i64

CASES = Cases()


def launch(gpu, compiled, arguments, blocks, ptx=None):
    function = gpu.load(ptx or compiled.asm["ptx"], compiled.name)
    shared = compiled.metadata.shared
    gpu.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
    unused_scratch = [c_uint64(0), c_uint64(0)]
    threads = 32 * compiled.metadata.num_warps
    gpu.launch(function, arguments + unused_scratch, blocks, threads, shared)


def store_as(values, kind):
    """The array to upload, and the numbers that it holds."""
    if kind == "bf16":
        return to_bf16(values), from_bf16(to_bf16(values)).astype(np.float64)
    stored = values.astype({"fp16": np.float16, "fp32": np.float32}[kind])
    return stored, stored.astype(np.float64)


def run_matmul(gpu, kind, transposed=False, step=32, accumulator=tl.float32, edit=lambda ptx: ptx):
    """Small integers make every sum exact, so any difference is a misplaced element."""
    rows, columns, depth = 144, 80, 208
    random = np.random.default_rng(0)
    a, a_values = store_as(random.integers(-3, 4, (rows, depth)), kind)
    b, b_values = store_as(random.integers(-3, 4, (depth, columns)), kind)
    if transposed:
        a, b = a.T.copy(), b.T.copy()
    c = np.full((rows, columns), np.nan, np.float32)
    compiled = kernels.compile_for(
        gpu.capability,
        kernels.matmul,
        [f"*{kind}", f"*{kind}", "*fp32", "i32", "i32", "i32"],
        {"TILE": 64, "STEP": step, "TRANSPOSED": transposed, "ACCUMULATOR": accumulator},
    )
    ptx = edit(compiled.asm["ptx"])
    launch(gpu, compiled, [a, b, c, c_int(rows), c_int(columns), c_int(depth)], (3, 2), ptx)
    return c, a_values @ b_values, ptx


@CASES.add(
    [kind, accumulator, form, transposed]
    for kind, accumulator, form in [
        ("fp16", tl.float32, "m16n8k16.row.col.f32.f16.f16.f32"),
        ("fp16", tl.float16, "m16n8k16.row.col.f16.f16.f16.f16"),
        ("bf16", tl.float32, "m16n8k16.row.col.f32.bf16.bf16.f32"),
        ("fp32", tl.float32, "m16n8k8.row.col.f32.tf32.tf32.f32"),
    ]
    for transposed in (False, True)
)
def matmul(gpu, kind, accumulator, form, transposed):
    result, expected, ptx = run_matmul(gpu, kind, transposed, accumulator=accumulator)
    assert f"mma.sync.aligned.{form}" in ptx
    assert "cp.async" in ptx
    if kind != "fp32":
        assert "ldmatrix.sync.aligned.m8n8.x4.shared" in ptx
        assert "ldmatrix.sync.aligned.m8n8.x4.trans" in ptx
    np.testing.assert_array_equal(result, expected)
    assert gpu.counters()["mma_flops"] == 2 * 192 * 128 * 224  # The sizes in whole tiles.


@CASES.add([("fp16", 1e-3), ("bf16", 8e-3)])
def flash_attention(gpu, kind, tolerance):
    heads, length, width = 2, 208, 64
    random = np.random.default_rng(1)
    stored, (q, k, v) = store_as(random.standard_normal((3, heads, length, width)), kind)
    out = np.full((heads, length, width), np.nan, np.float32)
    compiled = kernels.compile_for(
        gpu.capability,
        kernels.causal_attention,
        [f"*{kind}"] * 3 + ["*fp32", "i32", "fp32"],
        {"TILE": 64, "WIDTH": width},
    )
    launch(gpu, compiled, [*stored, out, c_int(length), c_float(width**-0.5)], (4, heads))

    weights = np.tril(np.exp(q @ k.mT * width**-0.5))
    expected = weights / weights.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(out, expected, rtol=0, atol=tolerance)


@CASES.add([("fp32", np.float32), ("fp64", np.float64)])
def libdevice_with_its_slow_paths(gpu, kind, dtype):
    """Neighbouring lanes differ hugely in size, so they diverge and come together again."""
    random = np.random.default_rng(2)
    x = (10 ** random.uniform(-5, np.log10(np.finfo(dtype).max), 128)).astype(dtype)
    x[::2] = random.uniform(2, 50, 64)
    y = random.uniform(-30, 30, 128).astype(dtype)
    out = np.full((4, 128), np.nan, dtype)
    compiled = kernels.compile_for(
        gpu.capability, kernels.library_functions, [f"*{kind}"] * 3, {"COUNT": 128}
    )
    launch(gpu, compiled, [x, y, out], 1)

    x, y = x.astype(np.float64), y.astype(np.float64)
    expected = np.array([np.sin(x), np.fmod(x, y), np.exp2(y), np.log2(x)])
    np.testing.assert_allclose(out, expected, rtol=3 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(out[1], expected[1])


@CASES.add(
    [("i32", np.int32), ("i64", np.int64), ("fp16", np.float16), ("fp32", np.float32)],
)
def atomic_histogram(gpu, kind, dtype):
    random = np.random.default_rng(3)
    keys = random.integers(0, 7, 1024, np.int32)
    weights = random.integers(-4, 5, 1024).astype(dtype)
    totals = np.zeros(8, dtype)
    types = ["*i32", f"*{kind}", f"*{kind}"]
    compiled = kernels.compile_for(gpu.capability, kernels.histogram, types, {"COUNT": 256})
    launch(gpu, compiled, [keys, weights, totals], 4)
    np.testing.assert_array_equal(totals, np.bincount(keys, weights, 8))


def run(gpu, kernel, dtypes, arguments, blocks=1, fuses=True, **constants):
    """The arrays have these types, and are followed by sizes."""
    types = ["*" + dtype.name.replace("f", "fp", dtype != bf16) for dtype in dtypes]
    sizes = [c_int(size) for size in arguments[len(dtypes) :]]
    compiled = kernels.compile_for(
        gpu.capability, kernel, types + ["i32"] * len(sizes), constants, enable_fp_fusion=fuses
    )
    launch(gpu, compiled, arguments[: len(dtypes)] + sizes, blocks)


@CASES.add([[f32, 2048, 1504], [f16, 64, 48]])
def softmax(gpu, dtype, block, width):
    x = dtype.round(np.random.default_rng(4).normal(0, 3, (3, width)))
    out = np.full(x.shape, np.nan, np.float32)
    run(gpu, kernels.softmax, [dtype, f32], [x, out, width], 3, BLOCK=block)
    weights = np.exp2(x.astype(np.float64))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True), rtol=3e-6)


@CASES.add()
def layer_norm(gpu):
    x = np.random.default_rng(5).standard_normal((4, 1200), np.float32)
    out = np.full_like(x, np.nan)
    run(gpu, kernels.layer_norm, [f32, f32], [x, out, 1200], 4, BLOCK=256)
    x = x.astype(np.float64)
    np.testing.assert_allclose(out.T, (x.T - x.mean(1)) / x.std(1), rtol=0, atol=3e-6)


@CASES.add([[i8], [f16], [f32], [i64]])
def transpose(gpu, dtype):
    x, out = draw(dtype, (80, 144)), np.zeros((144, 80), dtype.storage)
    run(gpu, kernels.transpose, [dtype] * 2, [x, out, 80, 144], (2, 3), TILE=64)
    np.testing.assert_array_equal(out, x.T)


@CASES.add([[i32], [f64]])
def prefix_sums(gpu, dtype):
    x = draw(dtype, (16, 256))
    down, across = np.zeros_like(x), np.zeros_like(x)
    run(gpu, kernels.prefix_sums, [dtype] * 3, [x, down, across], ROWS=16, COLUMNS=256)
    np.testing.assert_array_equal([down, across], [x.cumsum(0), x.cumsum(1)])


@CASES.add([[f32], [i64]])
def column_extremes(gpu, dtype):
    x = draw(dtype, (64, 16))
    tops, places = np.zeros_like(x[0]), np.zeros(16, np.int32)
    run(gpu, kernels.column_extremes, [dtype, dtype, i32], [x, tops, places], ROWS=64, COLUMNS=16)
    np.testing.assert_array_equal([tops, places], [x.max(0), x.argmin(0)])


@CASES.add()
def sort(gpu):
    x = draw(f32, (2, 256))
    expected = np.sort(x)
    run(gpu, kernels.sort, [f32], [x], 2, COUNT=256)
    np.testing.assert_array_equal(x, expected)


@CASES.add()
def embedding(gpu):
    table, ids, out = draw(f16, (16, 64)), draw(i64, 64), np.ones((64, 64), np.float16)
    run(gpu, kernels.embedding, [f16, i64, f16], [table, ids, out, 16], 2, WIDTH=64, COUNT=32)
    np.testing.assert_array_equal(out, table[ids % 16] * ((ids >= 0) & (ids < 16))[:, None])


@CASES.add()
def locked_sum(gpu):
    x, total, lock = draw(f32, (9, 256)), np.zeros(256, np.float32), np.zeros(1, np.int32)
    run(gpu, kernels.locked_sum, [f32, f32, i32], [x, total, lock], 9, WIDTH=256)
    np.testing.assert_array_equal(total, x.sum(0))


# With one element to a thread the instructions are scalar, and with eight they are packed.
@CASES.add(
    [[dtype, 128, True] for dtype in DTYPES if dtype != i1]
    + [[dtype, 128, False] for dtype in DTYPES if dtype.is_float]
    + [[dtype, 1024, fuses] for dtype in (f16, bf16) for fuses in (True, False)]
)
def arithmetic(gpu, dtype, count, fuses):
    a, b = draw(dtype, (2, count), limit=10)
    if dtype.is_float:
        a[::7], b[::5] = np.nan, np.nan
    out, tests = stored(np.zeros((10, count)), dtype), np.zeros((6, count), bool)
    arrays = [stored(a, dtype), stored(b, dtype), out, tests]
    run(gpu, kernels.arithmetic, [dtype] * 3 + [i1], arrays, fuses=fuses, COUNT=count)
    expected = [a + b, a - b, a * b, a * b + a, -a, abs(a), np.where(a < b, b + b, a)]
    expected += [np.fmax(a, b), np.fmin(a, b), np.maximum(a, b)]
    np.testing.assert_array_equal(values_of(out, dtype), expected)
    np.testing.assert_array_equal(tests, [a < b, a <= b, a > b, a >= b, a == b, a != b])


@CASES.add([[dtype, 128] for dtype in DTYPES] + [[f32, 1024]])
def casts(gpu, dtype, count):
    x = dtype.round(np.random.default_rng(6).uniform(-127, 127, count) * (np.arange(count) % 3 > 0))
    outs = [stored(np.zeros(count), target) for target in DTYPES]
    run(gpu, kernels.casts, [dtype, *DTYPES], [stored(x, dtype), *outs], COUNT=count)
    for target, out in zip(DTYPES, outs, strict=True):
        np.testing.assert_array_equal(values_of(out, target), target.round(x))


@CASES.add([[f"{sign}int{bits}"] for sign in ("", "u") for bits in (16, 32, 64)])
def integers(gpu, dtype):
    """Values of every size, so that a 64-bit division takes both its short and its long way."""
    random, limits = np.random.default_rng(7), np.iinfo(dtype)
    a, b = random.integers(limits.min, limits.max, (2, 128), dtype) >> random.integers(
        0, limits.bits, (2, 128), dtype
    )
    b[b == 0] = 3
    out, tests = np.zeros((13, 128), dtype), np.zeros((6, 128), bool)
    kind = f"*{dtype[0]}{limits.bits}"
    launch(
        gpu,
        kernels.compile_for(gpu.capability, kernels.integers, [kind] * 3 + ["*i1"], {"COUNT": 128}),
        [a, b, out, tests],
        1,
    )
    expected = [
        (a - np.fmod(a, b)) // b,
        np.fmod(a + 1, b),
        (a - np.fmod(a, 7)) // 7,
        a * a + b,
        a | b,
        a & b,
        a ^ b,
        ~a,
    ]
    expected.append(np.trunc((a * b).astype(np.int8) / 3).astype(np.int8).astype(dtype))
    expected += [a >> (b & 7), a << (b & 7), np.maximum(a, b), np.minimum(a, b)]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(
        tests, [a < b, a <= b, a > b, a >= b, (a < 3) ^ (b < 5), (a < 3) | (b < 5)]
    )


@CASES.add([[f16, False], [f16, True], [f32, False]])
def small_product(gpu, dtype, transposed):
    """In f32 the left side needs more bits than tf32 has, and is split in two by rounding."""
    a = draw(dtype, (16, 16), limit=30000 if dtype == f32 else 30)
    b, c = draw(dtype, (16, 16), limit=8, seed=1), np.zeros((16, 16), np.float32)
    run(gpu, kernels.small_product, [dtype, dtype, f32], [a, b, c], SIZE=16, TRANSPOSED=transposed)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ (b.T if transposed else b))
