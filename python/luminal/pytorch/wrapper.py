"""Writes the Python function that one of AOTAutograd's graphs becomes.

It is straight-line code, so a call walks no graph and looks nothing up. Each value is dropped after
its last use, which frees what was saved for the backward pass.
"""

import functools
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.graph import CodeGen

from luminal.pytorch.importer import base_of, example, is_number
from luminal.pytorch.segment import Saved, Segment
from luminal.pytorch.symbols import SYMBOLIC, as_function, symbol_places

aten = torch.ops.aten


class _Boxed(CodeGen):
    """The function takes a list of the inputs, and clears it."""

    def gen_fn_def(self, free_vars: list[str], *_: Any, **__: Any) -> str:
        names = ", ".join(name for name in free_vars if name != "self")
        return f"def forward(self, given):\n    [{names}] = given\n    given.clear()"


def _own_copy(saved: torch.Tensor) -> torch.Tensor:
    """A saved tensor may be written over, unless another backward pass is to follow."""
    return saved.clone() if torch._C._autograd._get_current_graph_task_keep_graph() else saved


class Wrapper:
    """Takes the steps in the order in which they run."""

    def __init__(self, inputs: Sequence[Any], constants: Mapping[Node, Any]) -> None:
        """An input is a node, a port's key, or a symbolic number."""
        self._graph = Graph()
        self._graph.set_codegen(_Boxed())
        self._attributes: dict[str, Any] = {}
        # What stands for each traced node, port's key and expression that has a value by now.
        self._values: dict[Any, Any] = {}
        # For each symbol, a value and how to read the symbol from it.
        self._sources: dict[Any, tuple[Node, Callable[[Any], Any]]] = {}
        given = [(key, self._graph.placeholder(f"input_{n}")) for n, key in enumerate(inputs)]
        for key, value in given:
            if isinstance(key, SYMBOLIC):
                self._values[key.node.expr] = value
            elif isinstance(key, Node):
                self._define(key, value)
            else:
                self._values[key] = value
        self._values |= {node: self._attribute(value) for node, value in constants.items()}

    def check(self, function: Callable[[Any], None], node: Node) -> None:
        self._call(function, self._value(node))

    def run_eagerly(self, node: Node) -> None:
        op: Any = node.target
        args, kwargs = map_arg((node.args, node.kwargs), self._value)
        self._define(node, self._graph.call_function(op, args, kwargs))

    def draw(self, node: Node) -> None:
        """Runs a random op on empty tensors of its operands' layouts."""

        def blank(operand: Node) -> Any:
            traced = example(operand)
            if not isinstance(traced, torch.Tensor):
                return self._number(traced)
            layout = tuple(list(map(self._number, p)) for p in (traced.shape, traced.stride()))
            options: dict[str, Any] = {"dtype": traced.dtype, "device": traced.device}
            return self._graph.call_function(torch.empty_strided, layout, options)

        op: Any = node.target
        noise = self._graph.call_function(op, *map_arg((node.args, node.kwargs), blank))
        if op is aten.native_dropout.default:
            self._values[node, "mask"] = self._item(noise, 1)
        else:
            self._values[node] = noise

    def draw_seeds(self, key: Any, count: int, device: torch.device) -> None:
        limits = torch.iinfo(torch.int64)
        self._values[key] = self._graph.call_function(
            torch.randint, (limits.min, limits.max, [count]), {"device": device}
        )

    def launch(self, segment: Segment) -> None:
        arguments = []
        for port in segment.arguments:
            key, value = port.key, self._value(port.key)
            if isinstance(key, Saved) and key in segment.overwritten:
                value = self._call(_own_copy, value)
            elif isinstance(key, Node) and base_of(key) in segment.overwritten - {key}:
                value = self._call(segment.library.copy_in, value, port.order)
            arguments.append(value)
        arguments += map(self._expression, segment.carried)
        results = self._graph.call_method("launch", (self._attribute(segment), *arguments))
        for number, port in enumerate(segment.results):
            result = self._item(results, number)
            if not isinstance(port.key, Saved) and port.traced.device != segment.device:
                result = self._graph.call_method("to", (result, port.traced.device))
            self._values[port.key] = result

    def finish(self, outputs: Sequence[Any]) -> Callable[[list[Any]], Any]:
        def output(key: Any) -> Any:
            if isinstance(key, SYMBOLIC):
                return self._number(key)
            return self._value(key) if isinstance(key, Node | Saved | tuple) else key

        self._graph.output(list(map(output, outputs)))
        forward = type(GraphModule(self._attributes, self._graph)).forward
        # A module's attributes are slow to read.
        return functools.partial(forward, types.SimpleNamespace(**self._attributes))

    def _define(self, node: Node, value: Node) -> None:
        self._values[node] = value
        traced = example(node)
        for symbol, read in symbol_places(traced):
            if isinstance(traced, SYMBOLIC):
                self._values.setdefault(symbol, value)
            self._sources.setdefault(symbol, (value, read))

    def _value(self, key: Any) -> Any:
        """A view that no step has made is taken now."""
        if key not in self._values:
            if is_number(key):
                return self._number(example(key))
            if key.target is aten.copy_.default:
                return self._value(key.args[0])
            self.run_eagerly(key)
        return self._values[key]

    def _number(self, number: Any) -> Any:
        if not isinstance(number, SYMBOLIC):
            return number
        expression, kind = number.node.expr, number.node.pytype
        if not expression.free_symbols:
            return kind(expression)
        value = self._expression(expression)
        return value if expression.is_Symbol else self._graph.call_function(kind, (value,))

    def _expression(self, expression: Any) -> Any:
        if expression not in self._values:
            if expression.is_Symbol:
                source, read = self._sources[expression]
                self._values[expression] = self._call(read, source)
            else:
                function, symbols = as_function(expression)
                self._values[expression] = self._call(function, *map(self._expression, symbols))
        return self._values[expression]

    def _attribute(self, value: Any) -> Node:
        name = f"attribute_{len(self._attributes)}"
        self._attributes[name] = value
        return self._graph.get_attr(name)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Node:
        return self._graph.call_function(operator.call, (self._attribute(function), *arguments))

    def _item(self, values: Node, index: int) -> Node:
        return self._graph.call_function(operator.getitem, (values, index))
