"""The layers of the kernel benchmarks and of decoding, as a PyTorch user would write them."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional


def gemm(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(functional.linear(x, weight, bias), approximate="tanh")


def swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)


def share_heads(x: Tensor, heads: int) -> Tensor:
    return x if len(x) == heads else x.repeat_interleave(heads // len(x), dim=0)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    # PyTorch's fused kernels take only tensors of four axes.
    attend = partial(functional.scaled_dot_product_attention, q[None], k[None], v[None])
    # PyTorch 2.11 takes no comparison of dynamic sizes for a flag.
    if len(k) < len(q):
        return attend(is_causal=causal, enable_gqa=True)[0]
    return attend(is_causal=causal)[0]


def window_attention(
    q: Tensor, k: Tensor, v: Tensor, limit: float, width: int, dtype: torch.dtype = torch.float32
) -> Tensor:
    """scaled_dot_product_attention has no soft cap. The peers cap their scores in f32 too."""
    scores = (q @ share_heads(k, len(q)).transpose(1, 2)).to(dtype)
    scores = scores / (limit * math.sqrt(q.shape[-1]))
    positions = torch.arange(q.shape[1], device=q.device)
    distance = positions[:, None] - positions
    scores = (scores.tanh() * limit).masked_fill((distance < 0) | (distance >= width), -math.inf)
    return scores.softmax(-1).to(v.dtype) @ share_heads(v, len(q))


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, eps=1e-5)


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, gain.shape, gain, bias, eps=1e-5)


def conv(x: Tensor, filters: Tensor) -> Tensor:
    """The permuted views are PyTorch's channels-last format."""
    y = functional.conv2d(x.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2), padding=1)
    return y.permute(0, 2, 3, 1)


def rotary(x: Tensor, positions: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    half = first.shape[-1]
    angle = positions[:, None] * 10000 ** (-torch.arange(half, device=x.device) / half)
    sin, cos = angle.sin().to(x.dtype), angle.cos().to(x.dtype)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def project_heads(x: Tensor, weight: Tensor, depth: int) -> Tensor:
    return functional.linear(x, weight).view(len(x), -1, depth).transpose(0, 1)


def feed_forward(x: Tensor, gain: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return x + functional.linear(swiglu(rms_norm(x, gain), gate, up), down)


def llama_layer(x: Tensor, *weights: Tensor, depth: int) -> Tensor:
    gain, query, key, value, mix, *rest = weights
    normed, positions = rms_norm(x, gain), torch.arange(len(x), device=x.device)
    q, k, v = (project_heads(normed, weight, depth) for weight in (query, key, value))
    heads = attention(rotary(q, positions), rotary(k, positions), v, causal=True)
    return feed_forward(x + functional.linear(heads.transpose(0, 1).flatten(1), mix), *rest)


def gpt2_block(x: Tensor, *weights: Tensor, depth: int) -> Tensor:
    first, projection, mix, second, up, down = zip(weights[::2], weights[1::2], strict=True)
    joined = functional.linear(layer_norm(x, *first), *projection)
    q, k, v = (part.unflatten(-1, (-1, depth)).transpose(1, 2) for part in joined.chunk(3, -1))
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + functional.linear(heads.transpose(1, 2).flatten(2), *mix)
    return x + functional.linear(linear_gelu(layer_norm(x, *second), *up), *down)


def gpt2_loss(tokens: Tensor, *weights: Tensor, depth: int) -> Tensor:
    """Of each next token. The head shares the embedding's weights."""
    words, positions, gain, bias, *blocks = weights
    with torch.autocast(tokens.device.type, torch.bfloat16):
        x = functional.embedding(tokens[:, :-1], words) + positions
        for first in range(0, len(blocks), 12):
            x = gpt2_block(x, *blocks[first : first + 12], depth=depth)
        logits = functional.linear(layer_norm(x, gain, bias), words)
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
