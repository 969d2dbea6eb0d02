"""A size is an int, or an expression over symbols that the arguments' shapes give values to."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

# The keys are the names of `arith` ops.
OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "floordivsi": operator.floordiv,
}


class Dynamic:
    """A size that is known only at run time, and is a `?` in a type."""

    def __add__(self, other: Size) -> Size:
        return self if other == 0 else Formula("addi", self, other)

    def __sub__(self, other: Size) -> Size:
        return self if other == 0 else Formula("subi", self, other)

    def __rsub__(self, other: Size) -> Size:
        return Formula("subi", other, self)

    def __mul__(self, other: Size) -> Size:
        return self if other == 1 else Formula("muli", self, other)

    def __floordiv__(self, other: Size) -> Size:
        return self if other == 1 else Formula("floordivsi", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Size = int | Dynamic
Shape = tuple[Size, ...]


@dataclass(frozen=True)
class Symbol(Dynamic):
    """It must be a size of some argument. The first such axis gives its value."""

    name: str


@dataclass(frozen=True)
class Formula(Dynamic):
    operation: str
    left: Size
    right: Size


def resolve(size: Size, symbols: Mapping[str, int]) -> int:
    if isinstance(size, Formula):
        return OPERATIONS[size.operation](resolve(size.left, symbols), resolve(size.right, symbols))
    if isinstance(size, Symbol):
        return symbols[size.name]
    assert not isinstance(size, Dynamic)
    return size


def spell(size: Size) -> str:
    return "?" if isinstance(size, Dynamic) else str(size)
