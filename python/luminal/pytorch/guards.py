"""What an exported program assumes of its sizes, as conditions that each run checks."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node
from torch.utils._pytree import tree_unflatten

from luminal import _graph
from luminal._graph import Requirement, Size, Tensor
from luminal.errors import Error
from luminal.pytorch.importer import Importer, example, users_line
from luminal.pytorch.symbols import SYMBOLIC

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Not: torch.sym_not,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "max": lambda *values: functools.reduce(torch.sym_max, values),
    "min": lambda *values: functools.reduce(torch.sym_min, values),
    "float": torch.sym_float,
    "int": torch.sym_int,
    "sqrt": torch.sym_sqrt,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}


def _read(code: ast.expr, inputs: dict[str, Any]) -> Any:
    """A guard's Python as a traced number. To run it would decide its `and` and `or`."""

    def read(part: ast.expr) -> Any:
        return _read(part, inputs)

    match code:
        case ast.Constant(value):
            return value
        case ast.Name("L"):
            return inputs
        case ast.Subscript(whole, key):
            return read(whole)[read(key)]
        case ast.Call(ast.Attribute(tensor, "size" | "stride" | "storage_offset" as method), []):
            return getattr(read(tensor), method)()
        case ast.Attribute(whole, name) if not name.startswith("_"):
            return getattr(read(whole), name)
        case ast.Call(function, arguments):
            name = re.sub(r"^(math\.|torch\._?sym_)", "", ast.unparse(function))
            return _FUNCTIONS[name](*map(read, arguments))
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](read(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _OPERATORS[type(op)](read(left), read(right))
        case ast.BoolOp(op, parts):
            return functools.reduce(_OPERATORS[type(op)], map(read, parts))
    raise KeyError(ast.unparse(code))


def _inputs_by_name(program: ExportedProgram, examples: list[Any]) -> dict[str, Any]:
    """As guards name them. The signature calls the members of `*rest` rest_0, rest_1 and so on."""
    positional, keywords = tree_unflatten(examples, program.call_spec.in_spec)
    signature: Any = program.module_call_graph[0].signature
    named = dict(zip(signature.forward_arg_names or [], positional, strict=False)) | keywords
    inputs: dict[str, Any] = {"flat_args": examples, "args": positional, "kwargs": keywords}
    for name, value in named.items():
        stem, _, number = name.rpartition("_")
        if number.isdigit() and stem not in inputs:
            inputs[stem] = {}
        if number.isdigit() and isinstance(inputs[stem], dict):
            inputs[stem][int(number)] = value
    return {**inputs, **named}


def _combine(margins: list[Any], takes_least: bool) -> Any:
    if any(isinstance(margin, Tensor) for margin in margins):
        return functools.reduce(_graph.minimum if takes_least else _graph.maximum, margins)
    return functools.reduce(_graph.smaller_size if takes_least else _graph.larger_size, margins)


def _margin(condition: Any, convert: Callable[[Any], Any]) -> Any:
    """An integer that is negative exactly where the condition fails."""
    if condition in (sympy.true, sympy.false):
        return 0 if condition else -1
    if isinstance(condition, sympy.Not):
        return -1 - _margin(condition.args[0], convert)
    if isinstance(condition, sympy.And | sympy.Or):
        margins = [_margin(part, convert) for part in condition.args]
        return _combine(margins, isinstance(condition, sympy.And))
    if not isinstance(condition, sympy.Rel):
        raise Error(f"a program cannot compute {condition} from its sizes")

    def at_least(a: Any, b: Any) -> Any:
        if isinstance(a, Size | int) and isinstance(b, Size | int):
            return a - b
        return _graph.where(Tensor(a).astype("f64") >= Tensor(b).astype("f64"), 0, -1)

    a, b = map(convert, condition.args)
    above, below = at_least(a, b), at_least(b, a)
    equal = _combine([above, below], True)
    ways = {">=": above, "<=": below, "==": equal}
    opposite = {"<": ">=", ">": "<=", "!=": "=="}
    return (
        ways[condition.rel_op]
        if condition.rel_op in ways
        else -1 - ways[opposite[condition.rel_op]]
    )


class Guards:
    """`program` is what was exported, and `decomposed` what is imported of it."""

    def __init__(
        self, program: ExportedProgram, decomposed: ExportedProgram, importer: Importer
    ) -> None:
        self.requirements: list[Requirement] = []
        self._importer = importer
        self._seen: set[Any] = set()
        placeholders = decomposed.graph.find_nodes(op="placeholder")
        specs = zip(decomposed.graph_signature.input_specs, placeholders, strict=True)
        inputs = [node for spec, node in specs if spec.kind == InputKind.USER_INPUT]
        self._names = {
            size.node.expr: sympy.Symbol(f"{node.name}.shape[{axis}]")
            for node in reversed(inputs)
            for axis, size in enumerate(getattr(example(node), "shape", ()))
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
        }
        self._shape_env: Any = next(
            (
                size.node.shape_env
                for node in inputs
                for size in getattr(example(node), "shape", ())
                if isinstance(size, torch.SymInt)
            ),
            None,
        )
        if self._shape_env is None:
            return
        for symbol, span in decomposed.range_constraints.items():
            if symbol in importer.sizes.names:
                self._add_range(symbol, span)
        for node in decomposed.graph.find_nodes(
            op="call_function", target=torch.ops.aten._assert_scalar.default
        ):
            condition = node.args[0]
            self._add(example(condition) if isinstance(condition, Node) else condition, node)
        for guard in self._shape_env.guards:
            self._add(guard.expr)
        # Of a program that was saved and loaded, only this text is left.
        for code in getattr(program, "_guards_code", ()):
            try:
                named = _inputs_by_name(decomposed, list(map(example, inputs)))
                self._add(_read(ast.parse(code, mode="eval").body, named))
            except (LookupError, AttributeError, SyntaxError, TypeError):
                raise Error(f"cannot check the exported program's guard {code}") from None

    def _add_range(self, symbol: sympy.Symbol, span: Any) -> None:
        size = self._convert(symbol)
        # As PyTorch does, this lets a size be 0 or 1 though it was traced as at least 2.
        if span.lower > 2:
            self._require(
                size - int(span.lower), f"the size {symbol} must be at least {span.lower}"
            )
        if span.upper < 2**63 - 1:
            self._require(int(span.upper) - size, f"the size {symbol} must be at most {span.upper}")

    def _convert(self, expression: Any) -> Any:
        return self._importer.sizes.convert_expression(expression, self._shape_env)

    def _add(self, condition: Any, node: Node | None = None) -> None:
        if isinstance(condition, SYMBOLIC):
            condition = condition.node.expr
        condition = self._shape_env.replace(sympy.sympify(condition, strict=True))
        if condition in self._seen:
            return
        self._seen.add(condition)
        message = f"the model was exported for sizes with {condition.xreplace(self._names)}"
        try:
            self._require(_margin(condition, self._convert), message, node)
        except Error as error:
            raise Error(f"cannot check that {message}: {error}") from None

    def _require(self, margin: Any, message: str, node: Node | None = None) -> None:
        file, line, _ = (node and users_line(node)) or ("", 0, "")
        if isinstance(margin, Tensor):
            self._importer.checks.append(_graph.checked(margin, margin >= 0, message))
        elif not isinstance(margin, int) or margin < 0:
            self.requirements.append(Requirement(margin, message, file, line))
