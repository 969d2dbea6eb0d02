"""Keeps attention whole while PyTorch traces, whichever of its spellings the model uses."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.nn import functional

from luminal.pytorch.importer import inverse, memory_order
from luminal.pytorch.lowerings import LOWERINGS

aten = torch.ops.aten
_ATTENTION = aten.scaled_dot_product_attention.default


@torch.library.custom_op("luminal::attention", mutates_args=())
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    return _pytorchs_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
    )


def _pytorchs_attention(*arguments: Any) -> Tensor:
    *positional, scale, enable_gqa = arguments
    key = DispatchKey.CompositeImplicitAutograd
    result: Tensor = _ATTENTION._op_dk(key, *positional, scale=scale, enable_gqa=enable_gqa)
    return result


# The result has the strides of the kernel that PyTorch would choose, which later views rely on.
_attention.register_fake(lambda *arguments: torch.empty_like(_pytorchs_attention(*arguments)))
LOWERINGS[torch.ops.luminal.attention.default] = LOWERINGS[_ATTENTION]


def _for_each_query_head(x: Tensor, query: Tensor, enable_gqa: bool) -> Tensor:
    return x.repeat_interleave(query.size(-3) // x.size(-3), -3) if enable_gqa else x


class _Scores(torch.autograd.Function):
    """a @ b * scale in f32, and -inf where `is_seen` is false.

    Only a softmax takes them, so a hidden score's gradient is 0 already. The gradient is rounded to
    the factors' type, which tensor cores take.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, scale: float, is_seen: Tensor | None) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.scale = scale
        scores = _wide_product(a, b) * scale
        return scores if is_seen is None else torch.where(is_seen, scores, -math.inf)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        a, b = ctx.saved_tensors
        rounded = gradient.to(a.dtype)
        by_a, by_b = _wide_product(rounded, b.mT), _wide_product(rounded.mT, a).mT
        return (by_a * ctx.scale).to(a.dtype), (by_b * ctx.scale).to(b.dtype), None, None


def _wide_product(a: Tensor, b: Tensor) -> Tensor:
    wide = torch.promote_types(a.dtype, torch.float32)
    return a.to(wide) @ b.to(wide)


def attention_scores(
    query: Tensor,
    key: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    """What the softmax is taken of, in f32 or wider."""
    if is_causal:
        sizes = query.size(-2), key.size(-2)
        attn_mask = torch.ones(sizes, dtype=torch.bool, device=query.device).tril()
    is_seen = attn_mask if attn_mask is not None and attn_mask.dtype == torch.bool else None
    scale = max(query.size(-1), 1) ** -0.5 if scale is None else scale
    keys = _for_each_query_head(key, query, enable_gqa).mT
    scores: Tensor = _Scores.apply(query, keys, scale, is_seen)
    return scores if attn_mask is None or is_seen is not None else scores + attn_mask


def traced_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    tensors = (query, key, value, attn_mask)
    needs_gradient = torch.is_grad_enabled() and any(
        t is not None and t.requires_grad for t in tensors
    )
    with torch.no_grad():
        whole: Tensor = _attention(*tensors, dropout_p, is_causal, scale, enable_gqa)
    if not needs_gradient and dropout_p == 0:
        return whole

    # Autograd needs the steps.
    scores = attention_scores(query, key, attn_mask, is_causal, scale, enable_gqa)
    # Only a mask of the caller's can hide a whole row.
    softmax = torch.softmax if attn_mask is None else aten._safe_softmax
    weights = torch.dropout(softmax(scores, -1), dropout_p, train=True)
    result = weights.to(value.dtype) @ _for_each_query_head(value, query, enable_gqa)
    return laid_out(result, memory_order(whole))


def laid_out(x: Tensor, order: list[int]) -> Tensor:
    """The same values, with the axes in that order in memory."""
    return x.permute(order).contiguous().permute(inverse(order))


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    mix_weight: Tensor,
    mix_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(*operands).unflatten(-1, (heads, -1)).transpose(1, 2)
        for operands in zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    )
    # This mask is true where it hides. Type 1 is one row for each of the batch.
    keep = None if mask is None else (mask[:, None, None] if mask_type == 1 else mask) == 0
    joined = _attention(q, k, v, keep, 0.0, False, None, False).transpose(1, 2).flatten(2)
    result = functional.linear(joined, mix_weight, mix_bias)
    if not need_weights:
        return result, None
    scores = q @ k.mT * q.size(-1) ** -0.5
    weights = (scores if keep is None else torch.where(keep, scores, -math.inf)).softmax(-1)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (use_gelu, norm_first, eps), norms, dense = (
        rest[:4],
        rest[4:7],
        rest[7:11],
        rest[11:15],
    )
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(y: Tensor) -> Tensor:
        settings: tuple[Any, ...] = (*projections, mask, False, False, mask_type)
        return _multi_head_attention(y, y, y, width, heads, *settings)[0]

    def feed_forward(y: Tensor) -> Tensor:
        hidden = functional.linear(y, *dense[:2])
        return functional.linear(functional.gelu(hidden) if use_gelu else hidden.relu(), *dense[2:])

    for block, (gain, shift) in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), gain, shift, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), gain, shift, eps)
    return x.contiguous()


# What nn.MultiheadAttention and nn.TransformerEncoderLayer call when they are not training.
FUSED_LAYERS: dict[Any, Any] = {
    aten._native_multi_head_attention.default: _multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
