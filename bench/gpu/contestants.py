"""Who races Luminal in each benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from programs import Kernel
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpu.machine import Machine
from gpu.stopwatch import Stopwatch
from gpu.values import Function, Inputs

SDPA_BACK_ENDS = {
    "SDPA flash": SDPBackend.FLASH_ATTENTION,
    "SDPA cuDNN": SDPBackend.CUDNN_ATTENTION,
    "SDPA efficient": SDPBackend.EFFICIENT_ATTENTION,
}
LIBRARIES = {"gemm": "cuBLAS", "conv": "cuDNN"}
OURS, EAGER, COPY = "Luminal", "PyTorch eager", "copy"
SELF_TUNING = "torch.compile max-autotune"

# Makes a contestant, which takes the case's arguments. Its first call may compile and tune.
Recipe = Callable[[], Function]


def flex_window_attention(q: Tensor, limit: float, width: int) -> Function:
    """The window as torch.compile can fuse it."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def is_live(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query - key < width)

    def cap(score: Tensor, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (score / limit).tanh() * limit

    mask = create_block_mask(is_live, None, None, q.shape[1], q.shape[1], device=q.device)
    return lambda q, k, v: flex_attention(q[None], k[None], v[None], cap, mask, enable_gqa=True)[0]


@dataclass
class Contestants:
    machine: Machine
    inputs: Inputs
    stopwatch: Stopwatch
    # The host could not launch its kernels as fast as they run, so users would take CUDA graphs.
    is_launch_bound: bool
    triton_configs: dict[str, dict[str, Any]] = field(default_factory=dict)

    def sdpa(self, back_end: SDPBackend) -> Function:
        def attend(*arguments: Tensor) -> Tensor:
            with sdpa_kernel(back_end):
                return self.inputs.case.function(*arguments)

        return attend

    def copy(self) -> Function:
        """Of the largest argument. It shows the bandwidth that a kernel can reach."""
        source = max(self.inputs.arguments, key=lambda x: x.nbytes)
        target = torch.empty_like(source)
        return lambda *_: target.copy_(source)

    def inductor(self, mode: str) -> Function:
        # A choice that was tuned while other processes had the GPU must not be kept.
        torch._inductor.config.autotune_local_cache = False
        case, arguments = self.inputs.case, self.inputs.arguments
        function = case.function
        if case.peer.startswith("window_attention"):
            function = flex_window_attention(arguments[0], **case.peer_options)
        if self.is_launch_bound:
            # Otherwise each replay of a graph would begin with a copy of them.
            for argument in arguments:
                torch._dynamo.mark_static_address(argument)
        return torch.compile(function, mode=mode, dynamic=False)

    def triton(self, case: Kernel, name: str, kind: str) -> Function:
        import triton_peers

        from gpu.tuned_triton import TuningLauncher

        launcher = TuningLauncher(kind, self.machine.gpu.multiprocessors, self.stopwatch)
        self.triton_configs[name] = launcher.chosen
        return partial(getattr(triton_peers, case.peer), launcher, **case.peer_options)

    def libraries(self) -> dict[str, Recipe]:
        case = self.inputs.case
        recipes: dict[str, Recipe] = {LIBRARIES.get(case.peer, EAGER): lambda: case.function}
        if case.peer in ("attention", "attention_gradients"):
            recipes |= {name: partial(self.sdpa, each) for name, each in SDPA_BACK_ENDS.items()}
        if (isinstance(case, Kernel) and case.without_weights) or "megakernel" in case.options:
            recipes[COPY] = self.copy
        return recipes

    def compilers(self) -> dict[str, Recipe]:
        """The slowest to compile comes last, as time may run out."""
        case, gpu = self.inputs.case, self.machine.gpu
        recipes: dict[str, Recipe] = {"torch.compile": partial(self.inductor, "default")}
        if isinstance(case, Kernel):
            for kind in case.hopper_kinds if gpu.capability // 10 == 9 else ["ampere"]:
                name = "Triton with TMA" if kind == "tma" else "Triton"
                recipes[name] = partial(self.triton, case, name, kind)
        if self.is_launch_bound:
            recipes["torch.compile reduce-overhead"] = partial(self.inductor, "reduce-overhead")
        mode = "max-autotune" if self.is_launch_bound else "max-autotune-no-cudagraphs"
        return recipes | {SELF_TUNING: partial(self.inductor, mode)}
