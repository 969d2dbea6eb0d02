"""The kernel benchmarks: programs for which a library or Triton has a tuned kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import layers
import torch
from cases import TOLERANCES, Argument, Benchmark, Case, normal, weight


@dataclass(frozen=True)
class Kernel(Case):
    """Its `peer` is its function in layers.py, and in each set of Triton kernels."""

    # For a program that should read each row once: the same without its weights.
    without_weights: Case | None = None

    @property
    def hopper_kinds(self) -> list[str]:
        """The kinds of Triton kernel that it has on sm_90a. Elsewhere there is just "ampere"."""
        first = self.arguments[0]
        is_tiled = self.flops and first.dtype != torch.float32 and first.shape[-2] > 16
        return ["hopper", "tma"] if is_tiled and self.peer != "conv" else ["hopper"]


def kernel(peer: str, arguments: Sequence[Argument], flops: int = 0, **options: Any) -> Kernel:
    function, tolerance = partial(getattr(layers, peer), **options), TOLERANCES[arguments[0].dtype]
    return Kernel(function, arguments, flops, tolerance=tolerance, peer=peer, peer_options=options)


def gemm(m: int, n: int, k: int, dtype: torch.dtype = torch.bfloat16) -> Kernel:
    return kernel("gemm", [Argument((m, k), dtype), Argument((k, n), dtype)], 2 * m * n * k)


def linear_gelu(m: int, n: int, k: int) -> Kernel:
    return kernel("linear_gelu", [normal(m, k), weight(n, k), normal(n)], 2 * m * n * k)


def swiglu(m: int, n: int, k: int) -> Kernel:
    return kernel("swiglu", [normal(m, k), weight(n, k), weight(n, k)], 4 * m * n * k)


def heads_of(heads: int, groups: int, queries: int, keys: int, depth: int) -> list[Argument]:
    return [normal(heads, queries, depth), *[normal(groups, keys, depth)] * 2]


def attention(heads: int, queries: int, keys: int, depth: int) -> Kernel:
    arguments = heads_of(heads, heads, queries, keys, depth)
    return kernel("attention", arguments, 4 * heads * queries * keys * depth)


def causal_attention(heads: int, length: int, depth: int) -> Kernel:
    arguments = heads_of(heads, heads, length, length, depth)
    return kernel("attention", arguments, 2 * heads * length * (length + 1) * depth, causal=True)


def window_attention(heads: int, length: int, depth: int, width: int) -> Kernel:
    arguments = heads_of(heads, heads // 2, length, length, depth)
    flops = 4 * heads * depth * sum(min(row + 1, width) for row in range(length))
    return kernel("window_attention", arguments, flops, limit=4, width=width)


def softmax(rows: int, width: int, dtype: torch.dtype = torch.float32) -> Kernel:
    whole = kernel("softmax", [Argument((rows, width), dtype, scale=3)])
    return replace(whole, without_weights=whole)


def norm(name: str, weights: int, rows: int, width: int) -> Kernel:
    function: Callable[..., torch.Tensor] = getattr(torch.nn.functional, name)
    bare = Case(partial(function, normalized_shape=(width,), eps=1e-5), [normal(rows, width)])
    whole = kernel(name, [*bare.arguments, *[normal(width)] * weights])
    return replace(whole, without_weights=bare)


def conv(batch: int, side: int, channels: int) -> Kernel:
    x = Argument((batch, side, side, channels), torch.float16)
    filters = Argument((channels, 3, 3, channels), torch.float16, (9 * channels) ** -0.5)
    return kernel("conv", [x, filters], 18 * batch * (side * channels) ** 2)


def llama_weights(width: int, depth: int, groups: int, hidden: int) -> list[Argument]:
    mixing = [weight(outputs, width) for outputs in (width, groups * depth, groups * depth, width)]
    feeding = [weight(hidden, width), weight(hidden, width), weight(width, hidden)]
    return [normal(width), *mixing, normal(width), *feeding]


def llama_layer(length: int, width: int, depth: int, groups: int, hidden: int) -> Kernel:
    arguments = [normal(length, width), *llama_weights(width, depth, groups, hidden)]
    flops = 2 * length * width * (2 * width + 2 * groups * depth + 3 * hidden + length + 1)
    layer = kernel("llama_layer", arguments, flops, depth=depth)
    # The errors of its stages add up.
    return replace(layer, tolerance=3 * layer.tolerance)


KERNELS = {
    "gemm": Benchmark(gemm, (4096, 4096, 4096), (256, 256, 192)),
    "gemm_8192": Benchmark(gemm, (8192, 8192, 8192), (384, 256, 256)),
    "gemm_skinny": Benchmark(gemm, (16, 4096, 4096), (16, 256, 512)),
    "gemm_ragged": Benchmark(
        partial(gemm, dtype=torch.float16), (3001, 4104, 2056), (101, 75, 143)
    ),
    "gemm_f32": Benchmark(partial(gemm, dtype=torch.float32), (2048, 2048, 2048), (96, 130, 70)),
    "linear_gelu": Benchmark(linear_gelu, (4096, 4096, 4096), (128, 192, 128)),
    "swiglu": Benchmark(swiglu, (4096, 14336, 4096), (128, 128, 128)),
    "attention": Benchmark(attention, (64, 4096, 4096, 128), (2, 192, 192, 128)),
    "attention_causal": Benchmark(causal_attention, (16, 16384, 128), (2, 150, 64)),
    "attention_window": Benchmark(window_attention, (8, 4096, 128, 1024), (4, 160, 64, 48)),
    "attention_decode": Benchmark(attention, (32, 1, 16384, 128), (2, 1, 2048, 64)),
    "attention_2k": Benchmark(attention, (16, 2048, 2048, 128), (1, 128, 128, 64)),
    "attention_2k_causal": Benchmark(causal_attention, (16, 2048, 128), (1, 256, 128)),
    "softmax": Benchmark(softmax, (16384, 16384), (20, 1500)),
    "rms_norm": Benchmark(partial(norm, "rms_norm", 1), (32768, 4096), (24, 1024)),
    "layer_norm": Benchmark(partial(norm, "layer_norm", 2), (32768, 4096), (24, 1000)),
    "conv": Benchmark(conv, (64, 28, 128), (2, 12, 32)),
    "llama_layer": Benchmark(llama_layer, (2048, 4096, 128, 8, 14336), (64, 128, 32, 2, 256)),
}
# The emulator runs all blocks of these, and not just the first and last.
EMULATED_WHOLE = {
    "gemm_skinny",
    "gemm_ragged",
    "attention_window",
    "attention_decode",
    "attention_2k_causal",
}
