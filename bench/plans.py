"""The workloads' plans at their real sizes: modelled time, launches and memory."""

from typing import Any

import luminal
import torch
from cases import Case, is_uncovered
from figures import Figures
from toolchain import CHIPS, BenchError

CHIP = CHIPS["sm_90a"]


def measure(case: Case) -> Figures:
    """There are none if the backend does not cover one of its ops or types."""
    options = {"allow_tf32": False, "sm_count": CHIP.multiprocessors, **case.options}
    try:
        plan = luminal.plan(case.function, *case.make_arguments("meta"), chip=CHIP.name, **options)
    except luminal.Error as error:
        if is_uncovered(error):
            return {}
        raise BenchError(str(error)) from None
    return {
        "modelled_us": round(plan.modelled_seconds * 1e6, 1),
        "launches": len(plan.launches),
        "extra_mib": round(plan.extra_bytes / 2**20, 1),
    }


class _FlashAttention(torch.overrides.TorchFunctionMode):
    """Without a GPU, PyTorch would choose the attention that stores its scores."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.nn.functional.scaled_dot_product_attention:
            return func(*args, **(kwargs or {}))
        batched = (x.reshape(-1, *x.shape[-3:]) for x in args)
        flash = torch.ops.aten._scaled_dot_product_flash_attention
        return flash(*batched, is_causal=kwargs["is_causal"])[0].reshape(args[0].shape)


def eager_mib(case: Case) -> float:
    """What `extra_mib` is for eager PyTorch, from the tensors that it would allocate."""

    def run(*arguments: torch.Tensor) -> torch.Tensor:
        with _FlashAttention():
            return case.function(*arguments)

    eager = torch.compiler.disable(run)

    def traced(*arguments: torch.Tensor) -> Any:
        return eager(*arguments)

    plan = luminal.plan(traced, *case.make_arguments("meta"), chip=CHIP.name)
    return round(plan.extra_bytes / 2**20, 1)
