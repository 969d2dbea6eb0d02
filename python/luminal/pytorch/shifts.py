"""A softmax does not depend on the maximum that it subtracts, so that maximum's gradient is 0.

Autograd finds it as a sum that cancels, and sends it to the scores that equal the maximum. Those
would have to be saved, since a last bit decides which they are.
"""

import operator
from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch.fx import Graph, Node

from luminal.pytorch.hints import is_backward
from luminal.pytorch.importer import arguments_of, example, is_number

aten = torch.ops.aten
# The forward ops that have each of autograd's sequence numbers.
_Numbered = dict[int | None, list[Node]]

_MAXIMA = {aten.amax, aten.max, aten.maximum, aten.clamp, aten.clamp_min}
_KEEP_ELEMENTS = {aten.alias, aten.detach, aten._to_copy, aten.clone}
_SOFTMAXES = {aten._softmax, aten._log_softmax, aten._safe_softmax}
_LINEAR = {
    *(aten.mul, aten.div, aten.neg, aten.view, aten.expand, aten.unsqueeze, aten.squeeze),
    *(aten.scatter, aten.where, aten.sum, *_KEEP_ELEMENTS),
}


def _kind(node: Node) -> object:
    return getattr(node.target, "overloadpacket", node.target)


def _shape(node: Node) -> list[str]:
    """As text, so that a comparison adds no guard."""
    return list(map(str, example(node).shape))


@dataclass(frozen=True)
class _Effect:
    """Adding d to the maximum adds `count` * d to a value, or multiplies it by e^(`count` * d)."""

    count: int
    is_factor: bool
    # Of d, as it lies against the value.
    shape: list[str]

    def is_constant_along(self, axes: list[int] | None) -> bool:
        return all(self.shape[axis] == "1" for axis in axes or range(len(self.shape)))


def _moved(node: Node, effect: _Effect) -> _Effect | None:
    """Through a view that keeps the rows, and their order."""
    old, new = _shape(node.all_input_nodes[0]), _shape(node)
    if _kind(node) is aten.expand:
        return replace(effect, shape=["1"] * (len(new) - len(old)) + effect.shape)
    if effect.shape == old:
        return replace(effect, shape=new)
    keeps_rows = effect.shape == [*old[:-1], "1"] and old[-1:] == new[-1:]
    return replace(effect, shape=[*new[:-1], "1"]) if keeps_rows else None


def _combined(node: Node, effects: list[_Effect | None]) -> _Effect | None:
    """Through an op of two operands."""
    known = [each for each in effects if each]
    first, kind = known[0], _kind(node)
    is_alike = all(replace(each, count=first.count) == first for each in known)
    if node.kwargs or not is_alike or len(first.shape) != len(_shape(node)):
        return None
    left, right = (each.count if each else 0 for each in effects)
    plus, minus = (aten.mul, aten.div) if first.is_factor else (aten.add, aten.sub)
    if kind in (plus, minus):
        return replace(first, count=left + right if kind is plus else left - right)
    return first if kind in (aten.add, aten.sub) and left == right else None


def _effect_on(node: Node, effects: dict[Node, _Effect]) -> _Effect | None:
    """None if it is unknown."""
    kind = _kind(node)
    operands = [effects.get(x) if isinstance(x, Node) else None for x in node.args]
    if kind in (aten.add, aten.sub, aten.mul, aten.div) and len(operands) == 2:
        return _combined(node, operands)
    if not operands or not (effect := operands[0]) or any(operands[1:]):
        return None
    if kind in _KEEP_ELEMENTS:
        return effect if example(node).is_floating_point() else None
    if kind in (aten.view, aten._unsafe_view, aten.unsqueeze, aten.squeeze, aten.expand):
        return _moved(node, effect)
    if kind is (aten.log if effect.is_factor else aten.exp):
        return replace(effect, is_factor=not effect.is_factor)
    if not effect.is_factor:
        is_lost = kind in _SOFTMAXES and effect.is_constant_along([arguments_of(node)["dim"]])
        return replace(effect, count=0) if is_lost else None
    if kind in (aten.mm, aten.bmm):
        return effect if effect.is_constant_along([-1]) else None
    if node.target is aten.sum.dim_IntList:
        given, rank = arguments_of(node), len(effect.shape)
        lost = [] if given["keepdim"] else [axis % rank for axis in given["dim"] or range(rank)]
        shape = [size for axis, size in enumerate(effect.shape) if axis not in lost]
        return replace(effect, shape=shape) if effect.is_constant_along(given["dim"]) else None
    return None


def _is_detach(node: Node) -> bool:
    return aten.detach.default in (node.target, node.meta.get("original_aten"))


def _forward_users(node: Node) -> set[Node]:
    """Without those that only save it."""
    users = (user for user in node.users if not is_backward(user) and not is_number(user))
    return {user for user in users if not _is_detach(user) or _forward_users(user)}


def _has_true_gradient(node: Node, numbered: _Numbered) -> bool:
    """Not if it is detached, under `no_grad`, or in a function that may have its own gradient."""
    for _, source in node.meta.get("source_fn_stack", []):
        module = getattr(source, "__module__", None) or "torch"
        if source == "autograd.Function" or module.split(".")[0] not in ("torch", "_operator"):
            return False
    return numbered[node.meta.get("seq_nr")][:1] == [node]


def _changes_nothing(maximum: Node, places: dict[Node, int], numbered: _Numbered) -> bool:
    effects, pending = dict[Node, _Effect](), set[Node]()
    node, effect = maximum, _Effect(1, False, _shape(maximum)) if _shape(maximum) else None
    while effect:
        if effect.count:
            effects[node] = effect
            pending |= _forward_users(node)
        if not pending:
            return True
        pending.remove(node := min(pending, key=places.__getitem__))
        effect = _effect_on(node, effects) if _has_true_gradient(node, numbered) else None
    return False


def _is_zero(node: Node, zeros: set[Node]) -> bool:
    def holds(value: object) -> bool:
        if not isinstance(value, Node) or value in zeros:
            return value in zeros or value == 0
        fills: dict[object, int] = {aten.full: 1, aten.full_like: 1, aten.scalar_tensor: 0}
        return _kind(value) in fills and bool(value.args[fills[_kind(value)]] == 0)

    if _kind(node) in (aten.where, aten.scatter):
        return all(map(holds, node.args[1:] if _kind(node) is aten.where else node.args[::3]))
    return _kind(node) in _LINEAR and (_kind(node) is aten.mul or node.args[0] in zeros)


def _drop(zero: Node) -> None:
    """A gradient's ops are linear, so all that follows is 0 too until something is added to it."""
    zeros, sums = {zero}, []
    for node in zero.graph.nodes:
        if zeros.isdisjoint(node.all_input_nodes) or is_number(node):
            continue
        if node.target is not aten.add.Tensor:
            if _is_zero(node, zeros):
                zeros.add(node)
        elif zeros.issuperset(node.all_input_nodes):
            zeros.add(node)
        else:
            sums.append(node)
    for node in sums:
        kept = next(operand for operand in node.all_input_nodes if operand not in zeros)
        if not node.kwargs and str(example(kept)) == str(example(node)):
            node.replace_all_uses_with(kept)


def _lone_maximum(ops: list[Node]) -> Node | None:
    """Its values, if these ops are one maximum and no more."""
    if not ops or _kind(ops[0]) not in _MAXIMA:
        return None
    if any(node.target is not operator.getitem or node.args[0] is not ops[0] for node in ops[1:]):
        return None
    results = [node for node in ops if isinstance(example(node), torch.Tensor)]
    return next((node for node in results if example(node).is_floating_point()), None)


def drop_gradients_of_shifts(joint: Graph) -> None:
    # An op shares its number with the ops of its gradient. But so do the other parts of a composite
    # op or of a custom function, and later ops that have no gradient.
    numbered: _Numbered = defaultdict(list)
    places = {node: place for place, node in enumerate(joint.nodes)}
    gradients: set[Node] = set()
    for node in joint.nodes:
        is_tangent = node.op == "placeholder" and node.name.startswith("tangents")
        if is_tangent or not gradients.isdisjoint(node.all_input_nodes):
            gradients.add(node)
        elif node.op == "call_function" and not (
            is_backward(node) or is_number(node) or _is_detach(node)
        ):
            numbered[node.meta.get("seq_nr")].append(node)
    for node in sorted(gradients, key=places.__getitem__):
        numbers = {user.meta.get("seq_nr") for user in node.users}
        # An addition may only gather gradients, under the number of whichever op came last.
        if len(numbers) != 1 or any(user.target is aten.add.Tensor for user in node.users):
            continue
        if (number := numbers.pop()) in (None, node.meta.get("seq_nr")):
            continue
        maximum = _lone_maximum(numbered[number])
        if (
            maximum
            and _shape(maximum) == _shape(node)
            and _changes_nothing(maximum, places, numbered)
        ):
            _drop(node)
