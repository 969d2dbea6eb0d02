"""Plain contractions, and the calls of cuBLASLt that --use-cublas makes of each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from luminal._graphs import (
    DType,
    Program,
    Size,
    Symbol,
    Tensor,
    argument,
    bf16,
    f16,
    f32,
    f64,
    layers,
)

# Of an element's own size plus its row's. A narrow result is rounded once.
TOLERANCES = {f64: 1e-12, f32: 3e-5, f16: 2**-10, bf16: 2**-7}
TF32_TOLERANCE = 2**-7


@dataclass(frozen=True)
class Contraction:
    name: str
    program: Program
    calls: int = 1
    sizes: tuple[dict[str, int], ...] = ({},)
    # These are too slow for the emulator.
    gpu_sizes: tuple[dict[str, int], ...] = ()
    tf32: bool = False


def case(
    name: str,
    dtype: DType,
    function: Callable[..., Tensor | list[Tensor]],
    *shapes: tuple[Size, ...],
) -> Contraction:
    """The first argument is returned too. That is a second step, so the runtime makes a graph."""
    arguments = [argument(shape, dtype) for shape in shapes]
    results = function(*arguments)
    results = results if isinstance(results, list) else [results]
    return Contraction(name, Program(arguments, [*results, arguments[0]]))


def times(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def by_heads(q: Tensor, k: Tensor) -> Tensor:
    """Both are (length, heads, depth)."""
    return q.permute(1, 0, 2) @ k.permute(1, 2, 0)


def cached_scores(q: Tensor, cache: Tensor, earlier: Tensor) -> Tensor:
    return q @ cache.narrow(1, earlier.shape[0], 5).transpose()


def contractions() -> list[Contraction]:
    m, n, k, batch = map(Symbol, ("m", "n", "k", "batch"))
    small = tuple(
        {"m": m, "n": n, "k": k}
        for m, n, k in ((5, 9, 7), (1, 1, 1), (0, 3, 4), (3, 0, 4), (3, 5, 0), (16, 8, 24))
    )
    large = tuple(
        {"m": m, "n": n, "k": k}
        for m, n, k in (
            (512, 768, 1024),
            (257, 131, 1001),
            (8, 16, 65536),
            (1, 2048, 4096),
        )
    )
    lengths = ({"n": 3}, {"n": 8}, {"n": 0})
    return [
        case("f32", f32, times, (9, 13), (13, 6)),
        replace(case("tf32", f32, times, (16, 32), (32, 24)), tf32=True),
        case("f64", f64, times, (7, 11), (11, 5)),
        case("second_transposed", bf16, layers.linear, (10, 16), (24, 16)),
        case("first_transposed", f16, lambda a, b: a.transpose() @ b, (15, 7), (15, 9)),
        case("both_transposed", f32, lambda a, b: a.transpose() @ b.transpose(), (5, 7), (3, 5)),
        case("result_transposed", f16, lambda a, b: (a @ b).transpose(), (6, 8), (8, 10)),
        case("bf16_into_f32", bf16, lambda a, b: a.cast(f32) @ b.cast(f32), (8, 40), (40, 16)),
        case("f16_into_f32", f16, lambda a, b: a.cast(f32) @ b.cast(f32), (5, 33), (33, 3)),
        case(
            "slices",
            bf16,
            lambda a, b: a.slice([1, 3], (4, 7), [2, 1]) @ b.slice([2, 1], (7, 5)),
            (9, 12),
            (10, 8),
        ),
        case("matrix_vector", bf16, lambda a, x: (a * x).sum(1), (12, 20), (20,)),
        case("vector_matrix", f32, times, (1, 9), (9, 14)),
        case("strided_vector", f32, lambda a, b: a @ b.narrow(1, 2, 1), (6, 9), (9, 4)),
        case("dot", f64, lambda x, y: (x * y).sum(0), (37,), (37,)),
        case("with_itself", f32, lambda x: x @ x.transpose(), (6, 10)),
        case("batch", f16, times, (2, 3, 5, 7), (2, 3, 7, 3)),
        case("batch_shares_first", bf16, times, (8, 16), (3, 16, 8)),
        case("batch_shares_second", f32, lambda a, b: a.narrow(1, 1, 4) @ b, (3, 6, 5), (5, 7)),
        case("heads", bf16, by_heads, (5, 3, 8), (6, 3, 8)),
        case("heads_in_result", f16, lambda a, b: (a @ b).permute(1, 0, 2), (3, 4, 8), (3, 8, 8)),
        case(
            "two_summed_axes",
            f32,
            lambda a, b: (a.expand((5, 6, 3, 4), [0, 2, 3]) * b).sum(2, 3),
            (5, 3, 4),
            (6, 3, 4),
        ),
        replace(
            case("shared_factor", bf16, lambda x, v, w: [x @ v, x @ w], (8, 16), (16, 8), (16, 8)),
            calls=2,
        ),
        case(
            "beside_a_kernel",
            f32,
            lambda a, b, x: [a @ b, layers.softmax(x)],
            (4, 6),
            (6, 5),
            (3, 9),
        ),
        replace(case("dynamic_bf16", bf16, times, (m, k), (k, n)), sizes=small, gpu_sizes=large),
        replace(
            case("dynamic_f16", f16, layers.linear, (m, k), (n, k)), sizes=small, gpu_sizes=large
        ),
        replace(case("dynamic_f32", f32, times, (m, k), (k, n)), sizes=small[:1], gpu_sizes=large),
        replace(
            case("dynamic_batch", bf16, times, (batch, 4, 8), (batch, 8, 3)),
            sizes=({"batch": 3}, {"batch": 1}, {"batch": 0}),
            gpu_sizes=({"batch": 70000},),
        ),
        replace(
            case("dynamic_offset", f16, cached_scores, (2, 3, 7), (2, 13, 7), (n,)), sizes=lengths
        ),
        replace(
            case(
                "dynamic_columns",
                f32,
                lambda a, b, x: a @ b.narrow(1, 0, x.shape[0]),
                (3, 5),
                (5, 8),
                (n,),
            ),
            sizes=lengths,
        ),
    ]
