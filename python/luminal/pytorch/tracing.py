"""What PyTorch takes apart before a graph is imported, and what it runs itself."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from luminal.pytorch.attention import FUSED_LAYERS
from luminal.pytorch.lowerings import LOWERINGS

aten = torch.ops.aten

# PyTorch marks only the overload with a message, and would drop this one as dead code.
torch.fx.has_side_effect(aten._assert_async.default)

# Random ops that read no more of a tensor than its layout, so they can run before the program.
DRAWS = {
    *(aten.rand, aten.randn, aten.randint, aten.randperm),
    *(aten.rand_like, aten.randn_like, aten.randint_like),
    *(aten.uniform, aten.normal_functional, aten.exponential, aten.bernoulli.p),
    *(aten.cauchy, aten.geometric, aten.log_normal),
    aten.native_dropout,
}

# Beyond core ATen, ops that PyTorch can spell in ops that have a lowering.
_ALSO_DECOMPOSED = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d addmv batch_norm_backward dist elu grid_sampler_2d hardtanh
    leaky_relu native_batch_norm native_group_norm permute_copy replication_pad1d_backward
    replication_pad2d_backward replication_pad3d_backward upsample_bicubic2d upsample_bilinear2d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d view_copy
    as_strided_copy bucketize narrow_copy unbind_copy
"""


def is_draw(op: Any) -> bool:
    return op in DRAWS or getattr(op, "overloadpacket", None) in DRAWS


# What optimisers apply to a list of tensors at once.
_FOR_EACH = """
    abs add addcdiv addcmul clamp_max clamp_min div lerp maximum minimum mul neg pow reciprocal
    rsqrt sign sqrt sub
"""


def _for_each(name: str, *arguments: Any, **keywords: Any) -> list[torch.Tensor]:
    count = next(len(given) for given in arguments if isinstance(given, list | tuple))
    results = []
    for place in range(count):
        operands = [a[place] if isinstance(a, list | tuple) else a for a in arguments]
        if name.startswith("addc") and len(operands) == 4:
            keywords["value"] = operands.pop()
        function = {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name, name)
        results.append(getattr(torch, function)(*operands, **keywords))
    return results


def _rules_for_each() -> dict[Any, Callable[..., Any]]:
    return {
        getattr(packet, overload): functools.partial(_for_each, name)
        for name in _FOR_EACH.split()
        for packet in [getattr(aten, f"_foreach_{name}")]
        for overload in packet.overloads()
        if not overload.endswith("out") and not (name.startswith("addc") and overload == "Tensor")
    }


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    others = get_decompositions([getattr(aten, name) for name in _ALSO_DECOMPOSED.split()])
    table = dict(core_aten_decompositions()) | others | FUSED_LAYERS | _rules_for_each()
    # Its second result is not the op's.
    del table[aten._scaled_dot_product_flash_attention_for_cpu.default]
    return {op: rule for op, rule in table.items() if op not in LOWERINGS and not is_draw(op)}
