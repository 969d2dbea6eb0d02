"""What the compiler must know of a node to choose what is saved for the backward pass."""

import math
import operator

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

aten = torch.ops.aten

# Functions of floats that jump, beyond those whose result is an integer or a mask.
_STEPS = {
    *(aten.floor, aten.ceil, aten.round, aten.trunc, aten.sign, aten.copysign),
    *(aten.floor_divide, aten.remainder, aten.fmod),
}
# No rounding turns a number into NaN, and only the very largest into an infinity. A dropout's mask
# does not depend on its operand.
_HARMLESS = {aten.isnan, aten.isinf, aten.native_dropout}


def _tensors(*nodes: Node) -> list[torch.Tensor]:
    values = tree_leaves([node.meta.get("val") for node in nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def _decides(node: Node) -> bool:
    """Whether an operand's last bit may change the result by much."""
    packet = getattr(node.target, "overloadpacket", None)
    is_infinite = any(isinstance(value, float) and math.isinf(value) for value in node.args)
    if is_infinite or packet in _HARMLESS or node.target is operator.getitem:
        return False
    jumps = packet in _STEPS or node.kwargs.get("rounding_mode") is not None
    jumps = jumps or not all(tensor.is_floating_point() for tensor in _tensors(node))
    return jumps and any(tensor.is_floating_point() for tensor in _tensors(*node.all_input_nodes))


def _is_checkpointed(node: Node) -> bool:
    policies = (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)
    return node.meta.get("recompute") in policies


def is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def _leaves_checkpoint(node: Node) -> bool:
    """What a checkpoint gives is the next one's input, and so may be saved."""
    region = node.meta.get("ac_graph_id")
    return any(
        _leaves_checkpoint(user)
        if user.target is operator.getitem
        else user.op != "output"
        and not is_backward(user)
        and user.meta.get("ac_graph_id") != region
        for user in node.users
    )


def hints_for(node: Node) -> list[str]:
    holds = {
        "decides": _decides(node),
        "recompute": _is_checkpointed(node) and not _leaves_checkpoint(node),
        "save": node.meta.get("recompute") == CheckpointPolicy.MUST_SAVE,
    }
    return [hint for hint, is_true in holds.items() if is_true]
