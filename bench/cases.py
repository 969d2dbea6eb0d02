"""How a benchmark is written: a function in plain PyTorch, and a description of its arguments."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch

# A result may be off by this much. A sum of thousands of terms loses a few bits of f32, and a
# narrow type is rounded a few times on the way.
TOLERANCES = {torch.float32: 3e-5, torch.float16: 2**-8, torch.bfloat16: 2**-5}


def is_uncovered(error: Exception) -> bool:
    """Whether the backend refused an op or a type that it has no lowering for."""
    return "To leave it to PyTorch" in str(error)


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.bfloat16
    # The deviation of normal numbers.
    scale: float = 1
    # With these bounds the numbers are uniform instead. The upper one is never drawn.
    bounds: tuple[float, float] | None = None
    needs_gradient: bool = False
    # The function writes it in place.
    is_updated: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def make(self, device: str) -> torch.Tensor:
        values = torch.empty(self.shape, device=device)
        if self.bounds is None:
            values.normal_(0, self.scale)
        elif self.dtype.is_floating_point:
            values.uniform_(*self.bounds)
        else:
            low, high = map(int, self.bounds)
            values = torch.randint(low, high, self.shape, device=device)
        return values.to(self.dtype).requires_grad_(self.needs_gradient)


def normal(*shape: int, **settings: Any) -> Argument:
    return Argument(shape, **settings)


def weight(*shape: int, **settings: Any) -> Argument:
    """It keeps the size of what it multiplies along its last axis."""
    return Argument(shape, scale=shape[-1] ** -0.5, **settings)


def indices(limit: int, *shape: int, low: int = 0, dtype: torch.dtype = torch.int64) -> Argument:
    return Argument(shape, dtype, bounds=(low, limit))


@dataclass(frozen=True)
class Case:
    """If an argument needs a gradient, the backward pass is part of the work."""

    function: Callable[..., torch.Tensor]
    arguments: Sequence[Argument]
    # The floating-point operations of its matmuls, without those that a mask makes needless.
    flops: int = 0
    # For `torch.compile(backend="luminal")`.
    options: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float = 0.02
    # It draws random numbers, so its values cannot be compared.
    is_noisy: bool = False
    # It adds floats with atomics, so its last bits may change from run to run.
    has_atomics: bool = False
    # Else it has graph breaks.
    is_one_graph: bool = True
    # What it must move, where that is not each argument and result once.
    least_bytes: int | None = None
    # The kind of kernel that libraries have for it, with its keywords.
    peer: str = ""
    peer_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def trains(self) -> bool:
        return any(argument.needs_gradient for argument in self.arguments)

    def make_arguments(self, device: str) -> list[torch.Tensor]:
        return [argument.make(device) for argument in self.arguments]


Made = TypeVar("Made", bound=Case, covariant=True)


@dataclass(frozen=True)
class Benchmark(Generic[Made]):
    """Makes a case at its real sizes, or at sizes small enough for the emulator."""

    make: Callable[..., Made]
    real_sizes: tuple[Any, ...]
    small_sizes: tuple[Any, ...]

    def real(self) -> Made:
        return self.make(*self.real_sizes)

    def small(self) -> Made:
        return self.make(*self.small_sizes)


class Group(dict[str, Benchmark[Case]]):
    def add(
        self, real: tuple[Any, ...], small: tuple[Any, ...]
    ) -> Callable[[Callable[..., Case]], Benchmark[Case]]:
        """Decorates a function from sizes to a case. Its name is the benchmark's."""
        return lambda make: self.setdefault(make.__name__, Benchmark(make, real, small))
