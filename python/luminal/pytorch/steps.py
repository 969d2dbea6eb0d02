"""Takes a graph apart into programs, and the little around them that is PyTorch's.

Without a fallback that is the seeds of noise, drawn first; results that are views of inputs or of
each other, which must share memory; `as_strided` of an input, which may reach the memory around it;
and assertions on sizes.
"""

import collections
import functools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Node

from luminal._graph import Tensor
from luminal.errors import Error
from luminal.executable import Executable
from luminal.module import Module
from luminal.pytorch.importer import base_of, describe, is_number
from luminal.pytorch.noise import make_noise, takes_seed, traced_noise
from luminal.pytorch.recording import Recording
from luminal.pytorch.segment import Segment
from luminal.pytorch.tracing import is_draw
from luminal.pytorch.wrapper import Wrapper

aten = torch.ops.aten


@dataclass(frozen=True)
class Settings:
    build: Callable[[Module], Executable]
    # Gives what `luminal-compile --emit=phases` does.
    split: Callable[[Module], bytes]
    may_fall_back: bool
    is_deterministic: bool
    has_eager_noise: bool


@dataclass
class Pass:
    """A whole graph, or its forward or its backward pass."""

    constants: dict[Node, Any]
    # A program, what writes a step of PyTorch's, or a phase whose program is not made yet.
    steps: list[Segment | Callable[[Wrapper], None] | int] = field(default_factory=list)
    # The nodes that PyTorch runs, and why for those that are not covered.
    eager: list[Node] = field(default_factory=list)
    uncovered: list[Error] = field(default_factory=list)
    # Seeds and masks, by their ports' keys.
    drawn: dict[Any, torch.Tensor] = field(default_factory=dict)


def reads_values(node: Node) -> bool:
    """Whether a number comes from a tensor's elements, as `item()` does, and not from sizes."""
    return bool(node.meta.get("unbacked_bindings")) or node.target in (
        aten._local_scalar_dense.default,
        aten.equal.default,
    )


def _offset_guards(node: Node) -> list[Callable[[Wrapper], None]]:
    """An offset counts from the start of an input's memory. Dynamo does not guard where that is."""
    places: dict[Any, int] = {aten.as_strided.default: 3, aten.as_strided_scatter.default: 4}
    place = places.get(node.target)
    if place is None or len(node.args) <= place or node.args[place] is None:
        return []
    updated = [
        copy.all_input_nodes[0] for copy in node.graph.nodes if copy.target is aten.copy_.default
    ]

    def guard(source: torch.Tensor) -> None:
        if (offset := source.storage_offset()) != 0:
            problem = f"it gives an offset, but an input is a slice that starts at {offset}"
            raise Error(describe(node, f"{problem}; pass a clone"))

    sources = {base_of(node.all_input_nodes[0]), *updated}
    return [
        functools.partial(Wrapper.check, function=guard, node=source)
        for source in sources
        if source.op == "placeholder" and not is_tangent(source)
    ]


def is_tangent(node: Node) -> bool:
    return node.op == "placeholder" and "tangents" in str(node.target)


def _bases_to_give(outputs: Iterable[Any]) -> list[Node]:
    """A view of an input, or of what another result is a view of, is taken after the program."""
    results = dict.fromkeys(output for output in outputs if isinstance(output, Node))
    shared = collections.Counter(map(base_of, results))

    def needed_for(node: Node) -> Node:
        base = base_of(node)
        is_shared = shared[base] > 1 or base.op != "call_function"
        return base if is_shared or base.target is aten.copy_.default else node

    return list(map(needed_for, results))


class Planner:
    """Takes the passes of one graph in the order in which they run."""

    def __init__(self, traced: GraphModule, settings: Settings) -> None:
        self._settings = settings
        self._constants = {
            node: operator.attrgetter(node.target)(traced)
            for node in traced.graph.nodes
            if node.op == "get_attr"
        }
        self._recording = Recording(self._constants, settings.is_deterministic)
        self._recording.given |= dict.fromkeys(self._constants, 0)
        self._passes: list[Pass] = []
        self._seeds: dict[Node, Any] = {}

    def add_pass(
        self, nodes: Sequence[Node], outputs: Sequence[Any], saved: Container[Node] = ()
    ) -> Pass:
        """Autograd would keep the memory of the `saved` nodes, and so forbids changing it."""
        recording = self._recording
        self._passes.append(Pass(self._constants))
        recording.given |= {node: recording.phase for node in nodes if node.op == "placeholder"}
        calls = [node for node in nodes if node.op == "call_function"]
        if not self._settings.has_eager_noise:
            self._draw_seeds(list(filter(takes_seed, calls)))
        for node in calls:
            if not is_number(node) or reads_values(node):
                self._add(node)
        for node in _bases_to_give(outputs):
            recording.give(node, is_kept=base_of(node) in saved)
        self._end_phase()
        return self._passes[-1]

    def finish(self) -> None:
        segments = self._recording.finish(self._settings.split)
        for each in self._passes:
            steps = (segments.get(s) if isinstance(s, int) else s for s in each.steps)
            each.steps = list(filter(None, steps))

    def _end_phase(self) -> None:
        self._passes[-1].steps.append(self._recording.phase)
        self._recording.end_phase()

    def _draw_seeds(self, draws: list[Node]) -> None:
        """One launch draws all of a device's seeds from its generator."""
        by_device = collections.defaultdict(list)
        for node in draws:
            by_device[traced_noise(node).device].append(node)
        for device, nodes in by_device.items():
            key, count = (nodes[0], "seeds"), len(nodes)
            step = functools.partial(Wrapper.draw_seeds, key=key, count=count, device=device)
            seeds = self._draw(step, key, self._recording.blank([count], torch.int64, device))
            self._seeds |= {node: seeds[number] for number, node in enumerate(nodes)}

    def _draw(self, step: Callable[[Wrapper], None], key: Any, traced: torch.Tensor) -> Tensor:
        self._passes[-1].steps.append(step)
        self._passes[-1].drawn[key] = traced
        return self._recording.argument(key, traced)

    def _run_eagerly(self, node: Node, how: Any = Wrapper.run_eagerly) -> None:
        self._recording.given[node] = self._recording.phase
        self._passes[-1].eager.append(node)
        self._passes[-1].steps.append(functools.partial(how, node=node))

    def _add_noise(self, node: Node) -> None:
        recording, traced = self._recording, traced_noise(node)
        is_dropout = node.target is aten.native_dropout.default
        if node in self._seeds:
            with recording.importer.placed_at(node):
                noise = make_noise(node, self._seeds[node], recording.importer.sizes.shape(traced))
            if not is_dropout:
                recording.importer.values[node] = noise
                recording.nodes.add(node)
                return
        elif is_dropout:
            noise = self._draw(functools.partial(Wrapper.draw, node=node), (node, "mask"), traced)
        else:
            self._run_eagerly(node, Wrapper.draw)
            return
        recording.add(node, noise)

    def _add(self, node: Node) -> None:
        recording = self._recording
        if (
            node.target is aten._assert_scalar.default
            or (node.target is aten.as_strided.default and base_of(node).op != "call_function")
            or (node.target is operator.getitem and node.args[0] in recording.given)
        ):
            self._run_eagerly(node)
        elif is_draw(node.target):
            self._add_noise(node)
        elif node.target is aten.copy_.default:
            target, new = node.all_input_nodes[0], node.all_input_nodes[-1]
            recording.update(target, new)
            recording.importer.values[node] = recording.importer.value(new)
        elif getattr(node.target, "is_compiled_pass", False):
            self._fall_back(node)
        else:
            try:
                recording.add(node)
            except Error as error:
                self._passes[-1].uncovered.append(error)
                self._fall_back(node)
            else:
                self._passes[0].steps[:0] = _offset_guards(node)

    def _fall_back(self, node: Node) -> None:
        for operand in node.all_input_nodes:
            self._recording.give(operand, is_kept=True)
        self._end_phase()
        self._run_eagerly(node)
