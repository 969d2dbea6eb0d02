"""A softmax does not depend on the maximum that it subtracts, so that maximum's gradient is 0.

Autograd finds it as a sum that cancels, and sends it to the scores that equal the maximum. Those
would have to be saved, since a last bit decides which they are.
"""

from typing import Any

import torch
from torch.fx import Graph, Node

from luminal.pytorch.hints import is_backward
from luminal.pytorch.importer import arguments_of, example, is_number

aten = torch.ops.aten

_KEEP_ELEMENTS = (aten.alias.default, aten.detach.default, aten._to_copy.default)
_SOFTMAXES = (aten._softmax.default, aten._log_softmax.default)


def _forward_users(node: Node) -> list[Node]:
    users: list[Node] = []
    for user in node.users:
        if not is_backward(user) and not is_number(user):
            users += _forward_users(user) if user.target in _KEEP_ELEMENTS else [user]
    return users


def _source(value: Any) -> Any:
    while isinstance(value, Node) and value.target in _KEEP_ELEMENTS:
        value = value.args[0]
    return value


def _is_over_rows(total: Node, shift: Node) -> bool:
    """Whether the shift is the same all along the sum."""
    given, shape = arguments_of(total), example(total).shape
    return bool(given["keepdim"]) and str(shape) == str(example(shift).shape)


def _is_normalised(difference: Node) -> bool:
    """Whether it only goes into a softmax, or into e / e.sum() with e its exponential."""
    users, shift = _forward_users(difference), difference.args[1]
    if len(users) != 1 or not isinstance(shift, Node) or is_number(shift):
        return False
    if users[0].target in _SOFTMAXES:
        axis = arguments_of(users[0])["dim"]
        same_rank = example(shift).ndim == example(difference).ndim > 0
        return same_rank and str(example(shift).size(axis)) == "1"
    if users[0].target is not aten.exp.default:
        return False
    by_op = {user.target: user for user in _forward_users(users[0])}
    total, quotient = by_op.get(aten.sum.dim_IntList), by_op.get(aten.div.Tensor)
    return (
        total is not None
        and quotient is not None
        and len(_forward_users(users[0])) == 2
        and _forward_users(total) == [quotient]
        and list(map(_source, quotient.args)) == [users[0], total]
        and _is_over_rows(total, shift)
    )


def _drop(zero: Node) -> None:
    """A gradient's ops are linear, so all that follows is 0 too until something is added to it."""
    zeros, sums = {zero}, []
    for node in zero.graph.nodes:
        if zeros.isdisjoint(node.all_input_nodes) or is_number(node):
            continue
        if node.target is aten.add.Tensor and not zeros.issuperset(node.all_input_nodes):
            sums.append(node)
        elif node.target in _LINEAR and _is_linear_in(node, zeros):
            zeros.add(node)
        else:
            return
    for node in sums:
        kept = next(operand for operand in node.all_input_nodes if operand not in zeros)
        if not node.kwargs and str(example(kept)) == str(example(node)):
            node.replace_all_uses_with(kept)


_LINEAR = {
    *(aten.mul.Tensor, aten.div.Tensor, aten.view.default, aten.expand.default),
    *(aten.unsqueeze.default, aten.squeeze.dims, aten.squeeze.dim, aten.scatter.src),
    *_KEEP_ELEMENTS,
}


def _is_linear_in(node: Node, zeros: set[Node]) -> bool:
    if node.target is aten.scatter.src:
        blank = node.all_input_nodes[0]
        return blank.target is aten.full.default and bool(blank.args[1] == 0)
    return node.target is aten.mul.Tensor or node.args[0] in zeros


def drop_gradients_of_shifts(joint: Graph) -> None:
    shifts = {
        node.meta.get("seq_nr")
        for node in joint.find_nodes(op="call_function", target=aten.sub.Tensor)
        if not is_backward(node) and _is_normalised(node)
    } - {None}
    for node in joint.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        # The gradient of the subtracted operand is the negated one.
        negated = node.all_input_nodes[0].target is aten.neg.default
        if negated and is_backward(node) and node.meta.get("seq_nr") in shifts:
            _drop(node)
