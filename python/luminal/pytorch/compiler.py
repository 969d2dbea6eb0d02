"""The backend of `torch.compile`."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_leaves

from luminal.errors import Error
from luminal.executable import Executable
from luminal.module import CompileOptions, Module
from luminal.pytorch.importer import example
from luminal.pytorch.partition import partition
from luminal.pytorch.precision import Precision
from luminal.pytorch.runner import Runner
from luminal.pytorch.tracing import decompositions, without_device_kernels


@dataclass
class Compiled:
    module: Module
    executable: Executable
    seconds: float


_observers: list[list[Compiled]] = []


@contextlib.contextmanager
def observing() -> Iterator[list[Compiled]]:
    """For tests and benchmarks: collects the programs that the backend compiles."""
    _observers.append([])
    try:
        yield _observers[-1]
    finally:
        _observers.pop()


def _device_of(graph: torch.fx.Graph) -> str:
    tensors = tree_leaves([example(node) for node in graph.nodes])
    on_gpu = (t for t in tensors if isinstance(t, torch.Tensor) and t.is_cuda)
    return next((str(tensor.device) for tensor in on_gpu), "cpu")


def _compile(module: Module, device: str, options: CompileOptions) -> Executable:
    start = time.perf_counter()
    executable = module.compile(device, **options)
    for observer in _observers:
        observer.append(Compiled(module, executable, time.perf_counter() - start))
    return executable


def autograd_settings(
    options: dict[str, Any] | None,
    compile_module: Callable[[Module, str, CompileOptions], Any] = _compile,
) -> dict[str, Any]:
    """AOTAutograd's keyword arguments."""
    settings: Any = dict(options or {})
    known = ["device", "fallback", *CompileOptions.__annotations__]
    if unknown := sorted(settings.keys() - set(known)):
        raise Error(f"there is no option {unknown[0]!r}; expected one of {', '.join(known)}")
    chosen, may_fall_back = settings.pop("device", None), settings.pop("fallback", False)
    precision = Precision.of_pytorch()
    was_deterministic = torch.are_deterministic_algorithms_enabled()

    def compile_graph(traced: torch.fx.GraphModule, _: Sequence[Any]) -> Runner:
        own = _device_of(traced.graph)
        device = own if chosen is None or (chosen == "cuda" and own != "cpu") else chosen
        own_settings: Any = dict(settings)
        if "allow_tf32" not in settings:
            own_settings["allow_tf32"] = precision.apply(traced.graph)

        def build(module: Module) -> Any:
            return compile_module(module, device, own_settings)

        # A backward graph is compiled later. The CPU reference is always deterministic.
        is_deterministic = was_deterministic or torch.are_deterministic_algorithms_enabled()
        with unset_fake_temporarily():
            return Runner(traced, build, may_fall_back, is_deterministic and device != "cpu")

    return {
        "fw_compiler": compile_graph,
        "decompositions": decompositions(),
        "partition_fn": partition,
        "keep_inference_input_mutations": True,
    }


def backend(
    model: torch.fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. `mode` names settings of PyTorch's own compiler."""
    with without_device_kernels():
        return aot_autograd(**autograd_settings(options))(model, inputs)
