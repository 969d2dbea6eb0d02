"""The backend of `torch.compile`."""

import contextlib
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as functorch_config
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_leaves

from luminal._devices import Gpu, choose_device
from luminal.errors import Error
from luminal.executable import Executable
from luminal.module import CompileOptions, Module, check_options
from luminal.pytorch.importer import example
from luminal.pytorch.partition import CompiledPass, partition
from luminal.pytorch.precision import Precision
from luminal.pytorch.runner import Runner, compile_whole
from luminal.pytorch.steps import Settings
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


def _split(module: Module, device: str, options: Mapping[str, Any], budget: float) -> bytes:
    chip = options.get("chip")
    if "chip" not in options and isinstance(
        target := choose_device(device, "cpu", "emulator"), Gpu
    ):
        chip = target.chip
    flags = {"chip": chip, "allow_tf32": options["allow_tf32"], "memory_budget": budget}
    return module._compile({"emit": "phases", **flags})


def _memory_budget(joint: torch.fx.Graph) -> float:
    """PyTorch's setting, or that of the graph's first node that has its own."""
    own = (node.meta.get("memory_budget") for node in joint.nodes)
    budget = next((b for b in own if b is not None), functorch_config.activation_memory_budget)
    if not 0 <= budget <= 1:
        raise Error(f"activation_memory_budget is {budget}; expected a number from 0 to 1")
    return float(budget)


def passes_in(traced: torch.fx.GraphModule) -> list[CompiledPass]:
    return [node.target for node in traced.graph.nodes if isinstance(node.target, CompiledPass)]


def autograd_settings(
    options: dict[str, Any] | None,
    compile_module: Callable[[Module, str, CompileOptions], Any] = _compile,
) -> dict[str, Any]:
    """AOTAutograd's keyword arguments."""
    given: Any = dict(options or {})
    known = ["device", "fallback", "fallback_random", *CompileOptions.__annotations__]
    if unknown := sorted(given.keys() - set(known)):
        raise Error(f"there is no option {unknown[0]!r}; expected one of {', '.join(known)}")
    chosen, may_fall_back = given.pop("device", None), given.pop("fallback", False)
    has_eager_noise = given.pop("fallback_random", False)
    check_options(given)
    precision = Precision.of_pytorch()
    is_deterministic = torch.are_deterministic_algorithms_enabled()

    def settings_for(graph: torch.fx.Graph, budget: float = 1) -> Settings:
        own = _device_of(graph)
        device = own if chosen is None or (chosen == "cuda" and own != "cpu") else chosen
        flags: Any = (
            given if "allow_tf32" in given else given | {"allow_tf32": precision.apply(graph)}
        )
        return Settings(
            lambda module: compile_module(module, device, flags),
            lambda module: _split(module, device, flags, budget),
            may_fall_back,
            # The CPU reference is always deterministic.
            is_deterministic and device != "cpu",
            has_eager_noise,
        )

    def cut(joint: torch.fx.GraphModule, _: Any, *, num_fwd_outputs: int, **__: Any) -> Any:
        with unset_fake_temporarily():
            settings = settings_for(joint.graph, _memory_budget(joint.graph))
            return partition(joint, num_fwd_outputs, settings)

    def compile_graph(traced: torch.fx.GraphModule, _: Sequence[Any]) -> Runner:
        with unset_fake_temporarily():
            runners = [each.runner for each in passes_in(traced)]
            calls = [n for n in traced.graph.nodes if n.op == "call_function"]
            # Hooks on saved tensors may have added ops around a pass.
            if runners and sum(node.target is not operator.getitem for node in calls) == 1:
                return runners[0]
            return compile_whole(traced, settings_for(traced.graph))

    return {
        "fw_compiler": compile_graph,
        "decompositions": decompositions(),
        "partition_fn": cut,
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
