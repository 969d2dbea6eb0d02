"""A run of nodes that becomes one program."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from luminal import _graph
from luminal._graph import Size, Tensor
from luminal.executable import Executable
from luminal.module import Module
from luminal.pytorch.importer import Importer, base_of, example, inverse, memory_order
from luminal.pytorch.lowerings import name_of
from luminal.pytorch.symbols import as_sizes

# The real value of every node that has run, and of every symbol.
Values = dict[Any, Any]


@dataclass
class _Port:
    """An argument or result. The program has its axes in memory's order, so none is copied."""

    key: Any
    tensor: Tensor
    # None for the row-major order.
    order: list[int] | None
    # Numbers, and expressions of symbols.
    shape: list[Any]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, key: Any, tensor: Tensor, traced: torch.Tensor) -> "_Port":
        order = memory_order(traced)
        shape = [n.node.expr if isinstance(n, torch.SymInt) else n for n in traced.shape]
        return cls(
            key,
            tensor,
            None if order == sorted(order) else order,
            shape,
            traced.dtype,
            traced.device,
        )

    def allocate(self, values: Values, device: torch.device) -> torch.Tensor:
        shape = [n if isinstance(n, int) else as_sizes(n, values.__getitem__) for n in self.shape]
        if self.order:
            return torch.empty_permuted(shape, self.order, dtype=self.dtype, device=device)
        return torch.empty(shape, dtype=self.dtype, device=device)

    def for_program(self, tensor: torch.Tensor) -> torch.Tensor:
        """The same memory. The program takes and gives a uint8 as an i8."""
        if tensor.requires_grad:
            tensor = tensor.detach()
        if self.order:
            tensor = tensor.permute(self.order)
        return tensor.view(torch.int8) if self.dtype == torch.uint8 else tensor


def _stored_type(traced: torch.Tensor) -> str:
    return "i8" if traced.dtype == torch.uint8 else name_of(traced.dtype)


def _as_stored(tensor: Tensor, traced: torch.Tensor) -> Tensor:
    return tensor.astype(_stored_type(traced)).transpose(memory_order(traced))


class Segment:
    def __init__(self, constants: Values, is_deterministic: bool) -> None:
        self._constants = constants
        self.importer = Importer(self._bring_in, is_deterministic)
        self.nodes: list[Node] = []
        self._arguments: dict[Any, _Port] = {}
        self._results: list[_Port] = []
        self._updates: dict[Node, Tensor] = {}
        self._carried: list[Any] = []

    def add(self, node: Node, *extra: Tensor) -> None:
        self.importer.add(node, *extra)
        self.nodes.append(node)

    def update(self, argument: Node, new: Node) -> None:
        """Has the program write `new` over an argument."""
        old = self.importer.value(argument)
        written = _graph.broadcast_to(Tensor(self.importer.value(new)).astype(old.dtype), old.shape)
        self._updates[argument] = _as_stored(written, example(argument))

    def argument(self, key: Any, traced: torch.Tensor) -> Tensor:
        order, shape = memory_order(traced), self.importer.sizes.shape(traced)
        tensor = _graph.input("", [shape[axis] for axis in order], _stored_type(traced))
        self._arguments[key] = _Port.of(key, tensor, traced)
        if traced.dtype == torch.uint8:
            tensor = tensor.astype("i32") % 256
        return tensor.transpose(inverse(order))

    def _bring_in(self, node: Node) -> Tensor:
        constant = self._constants.get(node)
        if isinstance(constant, torch.Tensor):
            return self.argument(node, constant)
        return self.argument(node, example(node))

    def finish(self, needed: Container[Node], build: Callable[[Module], Executable]) -> bool:
        """Compiles what gives the needed nodes, and says whether there is anything to run."""
        self._results = [
            _Port.of(node, _as_stored(self.importer.value(node), traced), traced)
            for node in self.nodes
            if node in needed and isinstance(traced := example(node), torch.Tensor)
        ]
        if not (self._results or self._updates or self.importer.checks):
            return False
        inputs = [port.tensor for port in self._arguments.values()]
        # A symbol that is no argument's size comes as the sizes of an empty tensor.
        bare = {size for tensor in inputs for size in tensor.shape}
        for symbol, names in self.importer.sizes.names.items():
            if len(names) > 1 or Size(names[0]) not in bare:
                self._carried.append((symbol, len(names)))
                inputs.append(_graph.input("", [*names, 0], "i8"))
        results = [port.tensor for port in self._results] + list(self._updates.values())
        numbers = {key: number for number, key in enumerate(self._arguments)}
        donations = {numbers[key]: len(self._results) + n for n, key in enumerate(self._updates)}
        self._updated = [numbers[key] for key in self._updates]
        self._aliases = [
            number
            for key, number in numbers.items()
            if isinstance(key, Node) and key not in self._updates and base_of(key) in self._updates
        ]
        text = _graph.print_program(inputs, results, donations, [], self.importer.checks)
        self._executable = build(Module._trusted(text, "<torch.compile>"))
        device = self._executable.device
        self._device = torch.device(device if device.startswith("cuda") else "cpu")
        return True

    def __call__(self, values: Values) -> None:
        given = [port.for_program(values[port.key]) for port in self._arguments.values()]
        arguments = [tensor.to(self._device).contiguous() for tensor in given]
        for number in self._aliases:
            arguments[number] = arguments[number].clone()
        for symbol, parts in self._carried:
            sizes = (max(values[symbol], 0), max(-values[symbol], 0))[:parts]
            arguments.append(torch.empty(*sizes, 0, dtype=torch.int8, device=self._device))

        results = [port.allocate(values, self._device) for port in self._results]
        out = list(map(_Port.for_program, self._results, results))
        # AOTAutograd raises the versions of the inputs that a graph updates.
        self._executable._run(arguments, None, out)
        for number in self._updated:
            if arguments[number] is not given[number]:
                given[number].copy_(arguments[number])
        for port, result in zip(self._results, results, strict=True):
            values[port.key] = result.to(port.device)
