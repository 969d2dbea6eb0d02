"""The GPU under test. With the emulator as the driver, a run is a rehearsal at small sizes."""

from dataclasses import dataclass
from typing import Any

import torch
from cases import Benchmark, Case
from luminal._driver import Gpu


@dataclass(frozen=True)
class Machine:
    gpu: Gpu
    commit: str

    @property
    def device(self) -> str:
        """Of PyTorch's tensors. PyTorch cannot use the emulator."""
        return "cpu" if self.gpu.emulated else "cuda"

    @property
    def card(self) -> str:
        return self.gpu.name

    @property
    def chip(self) -> str:
        return f"sm_{self.gpu.capability}{'a' * (self.gpu.capability == 90)}"

    def case_of(self, benchmark: Benchmark[Case]) -> Case:
        return benchmark.small() if self.gpu.emulated else benchmark.real()

    def options(self, **options: Any) -> dict[str, Any]:
        target = {"chip": self.chip, "sm_count": self.gpu.multiprocessors}
        return {"allow_tf32": False} | target | options

    def compile(
        self, function: Any, dynamic: bool = False, fullgraph: bool = True, **options: Any
    ) -> Any:
        """As a user would."""
        if self.gpu.emulated:
            options = self.options(**options, device="emulator")
        return torch.compile(
            function, backend="luminal", fullgraph=fullgraph, dynamic=dynamic, options=options
        )
