"""Cuts a training step into its forward and backward graphs.

PyTorch's partitioner lets the backward graph recompute cheap values. Two programs may fuse and
round those differently, which is harmless until a last bit decides something: `x == x.amax()` may
then hold nowhere. Such decisions are made in the forward graph, and saved.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.compile_utils import fx_graph_cse
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from luminal.pytorch.importer import example, is_view

aten = torch.ops.aten

# Functions of floats that jump, beyond those whose result is an integer or a mask.
_STEPS = {
    *(aten.floor, aten.ceil, aten.round, aten.trunc, aten.sign, aten.copysign),
    *(aten.floor_divide, aten.remainder, aten.fmod),
}
# Each element of the result is one of an operand's, at most negated.
_EXACT = {
    *(aten.clone, aten._unsafe_view, aten.cat, aten.flip, aten.gather, aten.index),
    *(aten.abs, aten.neg, aten.relu, aten.clamp, aten.maximum, aten.minimum, aten.where),
    *(aten.amax, aten.amin, aten.full, aten.full_like, aten.scalar_tensor),
}


def _tensors(node: Node) -> list[torch.Tensor]:
    return [value for value in tree_leaves(example(node)) if isinstance(value, torch.Tensor)]


def _packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def _decides(node: Node) -> bool:
    # No rounding turns a number into NaN, and only the very largest into an infinity.
    is_infinite = any(isinstance(value, float) and math.isinf(value) for value in node.args)
    if is_infinite or _packet(node) in (aten.isnan, aten.isinf) or node.target is operator.getitem:
        return False
    rounds = _packet(node) in _STEPS or node.kwargs.get("rounding_mode") is not None
    return rounds or any(not tensor.is_floating_point() for tensor in _tensors(node))


def _is_exact(node: Node) -> bool:
    if (
        _packet(node) is aten._to_copy
        or node.target is torch.ops.prims.convert_element_type.default
    ):
        return bool(example(node).itemsize > example(node.all_input_nodes[0]).itemsize)
    return is_view(node) or _packet(node) in _EXACT


def _unsafe_decisions(backward: GraphModule) -> set[str]:
    """The names of the nodes that decide by a value which this graph has recomputed."""
    from_gradients: set[Node] = set()
    recomputed: set[Node] = set()
    unsafe = set()
    for node in backward.graph.nodes:
        operands = node.all_input_nodes
        if node.op == "placeholder" and "tangents" in str(node.target):
            from_gradients.add(node)
        elif node.op != "call_function":
            continue
        elif not from_gradients.isdisjoint(operands):
            from_gradients.add(node)
        elif not recomputed.isdisjoint(operands) and _decides(node):
            unsafe.add(node.name)
        elif any(tensor.is_floating_point() for tensor in _tensors(node)) and (
            not _is_exact(node) or not recomputed.isdisjoint(operands)
        ):
            recomputed.add(node)
    return unsafe


def _splice_outputs(module: GraphModule, place: slice, nodes: list[Node]) -> None:
    output: Any = module.graph.output_node()
    outputs = list(output.args[0])
    outputs[place] = nodes
    output.args = (outputs,)
    if "desc" in output.meta:
        output.meta["desc"] = descriptions = list(output.meta["desc"])
        descriptions[place] = [None] * len(nodes)
    module.graph.eliminate_dead_code()
    module.recompile()


def _save(node: Node) -> list[Node]:
    """Forbids recomputing the node, even under a checkpoint. Gives its tensors' nodes."""
    parts = [user for user in node.users if user.target is operator.getitem]
    for each in (node, *parts):
        each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return parts or [node]


def partition(
    joint: GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **settings: Any
) -> tuple[GraphModule, GraphModule]:
    # Where a gradient's formula repeats a forward op, both must be one value.
    joint.graph = fx_graph_cse(joint.graph)
    saved: set[str] = set()
    end = num_fwd_outputs
    while True:
        forward, backward = min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=end, **settings
        )
        if not (unsafe := _unsafe_decisions(backward) - saved):
            break
        saved |= unsafe
        # The partitioner only keeps in the forward graph what a forward output needs.
        parts = [part for node in joint.graph.nodes if node.name in unsafe for part in _save(node)]
        _splice_outputs(joint, slice(end, end), parts)
        end += len(parts)
    if saved:
        _splice_outputs(forward, slice(num_fwd_outputs, end), [])
        _splice_outputs(joint, slice(num_fwd_outputs, end), [])
    return forward, backward
