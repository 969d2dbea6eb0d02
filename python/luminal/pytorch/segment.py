"""One program, with the tensors that it takes and gives."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._C._dynamo import guards

from luminal import _runtime
from luminal.executable import Executable
from luminal.module import Module
from luminal.pytorch.importer import memory_order


@dataclass(frozen=True)
class Saved:
    """Names a tensor that one program leaves for a later one, and that no node stands for."""

    slot: int


@dataclass
class Port:
    """An argument or result. The program has its axes in memory's order, so none is copied."""

    key: Any
    traced: torch.Tensor
    order: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.order = memory_order(self.traced)


class _Library:
    """What a launcher asks of PyTorch, for a program on one device."""

    tensor_type = torch.Tensor
    byte_type = torch.int8

    def __init__(self, device: torch.device) -> None:
        self._device = device
        # Inductor's way, at a third of `torch.empty`'s time. A GPU must be the current one.
        self.empty_strided = getattr(guards, f"_empty_strided_{device.type}")

    def copy_in(self, tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
        copy = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=self._device)
        # The driver has read pageable memory when it returns, so the host need not wait.
        is_staged = copy.is_cuda and tensor.is_cpu and not tensor.is_pinned()
        return copy.copy_(tensor.detach(), non_blocking=is_staged)

    def copy_back(self, tensor: torch.Tensor, copy: torch.Tensor) -> None:
        tensor.detach().copy_(copy)


@dataclass
class Segment:
    module: Module
    arguments: list[Port]
    # The symbols whose values follow the arguments in a call, each with its number of parts.
    carried: dict[Any, int]
    results: list[Port]
    # The keys of the arguments that it writes over.
    overwritten: set[Any]

    def compile(self, build: Callable[[Module], Executable]) -> None:
        self.executable = build(self.module)
        device = self.executable.device
        self.device = torch.device(device if device.startswith("cuda") else "cpu")
        self.library = _Library(self.device)

    @functools.cached_property
    def launch(self) -> Callable[..., list[torch.Tensor]]:
        """Takes the arguments, then the carried numbers, and gives the results.

        AOTAutograd raises the versions of the inputs that it updates.
        """
        run = _runtime.make_launcher(
            self.executable._runner,
            self.library,
            [port.order for port in self.arguments],
            [(port.order, port.traced.dtype) for port in self.results],
        )
        gpu = self.device.index

        def run_on_gpu(*values: object) -> list[torch.Tensor]:
            with torch.cuda._DeviceGuard(gpu):
                return run(*values)

        return run_on_gpu if self.device.type == "cuda" else run
