"""Reverse-mode differentiation of a graph, into more of the same graph."""

import math
from collections.abc import Mapping, Sequence

from luminal._graphs import Tensor, constant, iota


def differentiate(
    nodes: Sequence[Tensor], tangents: Mapping[Tensor, Tensor], through_maxima: bool = True
) -> dict[Tensor, Tensor]:
    """The gradient of each argument that has one. Each of `nodes` comes after its operands.

    Without `through_maxima` a maximum counts as a constant, as it does in JAX's softmax.
    """
    gradients = dict(tangents)
    for y in reversed(nodes):
        if y in gradients and y.operands and (through_maxima or y.op != "max_reduce"):
            for x, part in zip(y.operands, pull_back(y, gradients[y]), strict=False):
                if part is not None and x.dtype.is_float:
                    gradients[x] = gradients[x] + part if x in gradients else part
    return {x: gradients[x] for x in nodes if x.op == "argument" and x in gradients}


def pull_back(y: Tensor, g: Tensor) -> Sequence[Tensor | None]:
    """For the first operands of `y`. A divisor of `mod` and a pad's fill count as constants."""
    x, given = y.operands[0], y.attributes
    axis, axes = given.get("axis", 0), given.get("axes", ())
    kept = [each for each in range(x.rank) if each not in axes]
    match y.op:
        case "exp2":
            return [g * y * math.log(2)]
        case "log2":
            return [g / x * math.log2(math.e)]
        case "sin":
            return [g * (x + math.pi / 2).sin()]
        case "sqrt":
            return [g / y * 0.5]
        case "recip":
            return [-g * y * y]
        case "add":
            return [g, g]
        case "mul":
            return [g * y.operands[1], g * x]
        case "mod" | "contiguous":
            return [g]
        case "select":
            return [None, x.select(g, 0), x.select(0, g)]
        case "cast":
            return [g.cast(x.dtype)] if x.dtype.is_float and not given.get("bits") else []
        case "sum_reduce":
            return [g.expand(x.shape, kept)]
        case "max_reduce":
            return [(x < y.expand(x.shape, kept)).select(0, g.expand(x.shape, kept))]
        case "permute":
            return [g.permute(*map(axes.index, range(x.rank)))]
        case "expand":
            added = [each for each in range(y.rank) if each not in axes]
            return [g.sum(*added) if added else g]
        case "reshape":
            return [g.reshape(*x.shape)]
        case "pad":
            return [g.slice(given["low"], x.shape)]
        case "slice":
            for axis, (start, step) in enumerate(zip(given["starts"], given["steps"], strict=True)):
                if (start, step, g.shape[axis]) != (0, 1, x.shape[axis]):
                    places = iota([x.shape[axis]], 0).slice([start], [g.shape[axis]], [step])
                    g = add_rows(g, places, axis, x)
            return [g]
        case "window":
            order = [*range(axis + 1), x.rank, *range(axis + 1, x.rank)]
            places = iota([x.shape[axis]], 0).window(0, y.shape[-1], given["step"])
            return [add_rows(g.permute(*order), places, axis, x)]
        case "concat":
            lengths = [part.shape[axis] for part in y.operands]
            return [g.narrow(axis, sum(lengths[:n]), length) for n, length in enumerate(lengths)]
        case "gather":
            return [add_rows(g, y.operands[1], axis, x)]
        case "scatter":
            _, places, updates = y.operands
            zeros = constant(0, y.dtype).broadcast_to(updates.shape)
            rest = g if given["accumulate"] else g.scatter(places, zeros, axis)
            return [rest, None, g.gather(places, axis)]
    raise ValueError(f"{y.op} has no gradient")


def add_rows(rows: Tensor, places: Tensor, axis: int, like: Tensor) -> Tensor:
    shape = (*rows.shape[:axis], like.shape[axis], *rows.shape[axis + places.rank :])
    zeros = constant(0, rows.dtype).broadcast_to(shape)
    return zeros.scatter(places, rows, axis, accumulate=True)
