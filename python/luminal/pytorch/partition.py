"""Cuts a training step into its forward and its backward pass.

The compiler sees both as one program, and chooses what to save. AOTAutograd gets two graphs, each
of which is one call of a `CompiledPass`.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental._backward_state import BackwardState
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_leaves

from luminal.pytorch.hints import is_backward
from luminal.pytorch.importer import TRAINING, base_of, example, is_number
from luminal.pytorch.runner import Runner, refuse_uncovered
from luminal.pytorch.segment import Segment
from luminal.pytorch.shifts import drop_gradients_of_shifts
from luminal.pytorch.steps import Pass, Planner, Settings, is_tangent
from luminal.pytorch.symbols import SYMBOLIC


class CompiledPass:
    """It compiles when first asked, so a backward pass that never runs costs little."""

    is_compiled_pass = True

    def __init__(self, name: str, *plan: Any) -> None:
        self.__name__, self._plan = name, plan

    @functools.cached_property
    def runner(self) -> Runner:
        return Runner(*self._plan)

    def __call__(self, *inputs: Any) -> Any:
        return self.runner(list(inputs))


def _comes_later(node: Node) -> bool:
    return is_tangent(node) or isinstance(example(node), BackwardState)


def _find_forward(graph: Graph, outputs: Sequence[Any]) -> set[Node]:
    later: set[Node] = set()
    for node in graph.nodes:
        if _comes_later(node) or not later.isdisjoint(node.all_input_nodes):
            later.add(node)
    forward = {node for node in graph.nodes if node not in later and not is_backward(node)}
    forward |= {output for output in outputs if isinstance(output, Node)}
    for node in reversed(graph.nodes):
        if node in forward and node.op != "output":
            forward.update(node.all_input_nodes)
    return forward


def _segments(steps: Pass) -> list[Segment]:
    return [step for step in steps.steps if isinstance(step, Segment)]


def _find_saved(
    inputs: Iterable[Node], forward: Pass, backward: Pass, gradients: Sequence[Any]
) -> tuple[dict[Any, Any], set[Any]]:
    """The tensors that the backward pass reads, each by its key, and the symbols that it needs."""
    there = {node: example(node) for node in (*inputs, *forward.eager)} | forward.drawn
    there |= {p.key: p.traced for s in _segments(forward) for p in s.results}
    own = {port.key for segment in _segments(backward) for port in segment.results}
    saved: dict[Any, Any] = {}
    symbols = {symbol for segment in _segments(backward) for symbol in segment.carried}

    def read(key: Any) -> None:
        if isinstance(key, Node) and is_number(key):
            symbols.update(free_symbols(example(key)))
        elif key in there:
            saved[key] = there[key]
        elif isinstance(key, Node) and key not in own:
            # PyTorch runs it, or takes it as a view.
            own.add(key)
            for operand in key.all_input_nodes:
                read(operand)

    for segment in _segments(backward):
        for port in segment.arguments:
            read(port.key)
    for node in (*backward.eager, *(each for each in gradients if isinstance(each, Node))):
        read(node)
    return saved, symbols


def _find_sizes(nodes: Iterable[Node], symbols: set[Any]) -> list[Any]:
    """Those of the symbols that these nodes know, as PyTorch's numbers."""
    found: dict[Any, Any] = {}
    for value in tree_leaves(list(map(example, nodes))):
        numbers = (*value.shape, *value.stride()) if isinstance(value, torch.Tensor) else (value,)
        found |= {n.node.expr: n for n in numbers if isinstance(n, SYMBOLIC)}
    return [number for expression, number in found.items() if expression in symbols]


def _as_graph(call: CompiledPass, inputs: list[Any], outputs: list[Any], root: Any) -> GraphModule:
    """Each input and output is a node, or else what a new one gave when it was traced."""
    graph = Graph()

    def like(new: Node, old: Any) -> Node:
        new.meta = dict(old.meta) if isinstance(old, Node) else {"val": old}
        return new

    names = (str(e.target) if isinstance(e, Node) else f"saved_{n}" for n, e in enumerate(inputs))
    given = tuple(like(graph.placeholder(n), e) for n, e in zip(names, inputs, strict=True))
    results = graph.call_function(call, given)
    graph.output(
        [
            each
            if each is None
            else like(graph.call_function(operator.getitem, (results, n)), each)
            for n, each in enumerate(outputs)
        ]
    )
    return GraphModule(root, graph)


def partition(
    joint: GraphModule, count: int, settings: Settings
) -> tuple[GraphModule, GraphModule]:
    """The first `count` outputs are the forward pass's."""
    graph = joint.graph
    drop_gradients_of_shifts(graph)
    graph.eliminate_dead_code()
    for node in graph.nodes:
        node.meta[TRAINING] = True
    outputs: Any = tree_leaves(graph.output_node().args)
    results, gradients = outputs[:count], outputs[count:]
    is_forward = _find_forward(graph, results).__contains__
    first = list(filter(is_forward, graph.nodes))
    second = [node for node in graph.nodes if not is_forward(node) and node.op != "output"]
    used = {
        base_of(each) for node in second if not is_number(node) for each in node.all_input_nodes
    }

    planner = Planner(joint, settings)
    forward = planner.add_pass(first, results, used)
    refuse_uncovered(forward, settings)
    backward = planner.add_pass(second, gradients)
    planner.finish()

    inputs, tangents = ([n for n in nodes if n.op == "placeholder"] for nodes in (first, second))
    saved, symbols = _find_saved(inputs, forward, backward, gradients)
    sizes = _find_sizes([*inputs, *forward.eager], symbols)
    tangents.sort(key=lambda node: not is_tangent(node))
    calls = (
        CompiledPass("forward_pass", forward, inputs, [*results, *saved, *sizes], settings),
        CompiledPass("backward_pass", backward, [*sizes, *saved, *tangents], gradients, settings),
    )
    return (
        _as_graph(calls[0], inputs, [*results, *saved.values(), *sizes], joint),
        _as_graph(calls[1], [*sizes, *saved.values(), *tangents], gradients, joint),
    )
