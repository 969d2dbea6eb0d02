"""Ops that read or write where a tensor says."""

from typing import Any

from luminal import _graph
from luminal._graph import Combination, Tensor

from .table import Call, lowers, promoted, wide, with_axis

lowers("embedding")(lambda call, table, ids, *_: _graph.take(table, [ids], 0, call.indexing()))
lowers("index.Tensor")(lambda call, x, at: _graph.index(x, at, call.indexing(wraps=True)))
# PyTorch's decompositions use this for positions that they have worked out themselves.
lowers("_unsafe_index.Tensor")(
    lambda call, x, at: _graph.index(x, at, call.indexing(wraps=True, is_trusted=True))
)


@lowers("_assert_async _assert_async.msg")
def _assert(call: Call, holds: Tensor, message: str = "an assertion failed") -> None:
    call.checks.append(_graph.checked(holds, holds, message))


@lowers("index_select")
def _index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    taken = _graph.take(with_axis(x), [with_axis(indices)], axis, call.indexing())
    return taken.reshape(call.shape)


# PyTorch spells these two as `index_put`, which would let a negative index count from the end.
@lowers("index_copy")
def _index_copy(
    call: Call, x: Tensor, axis: int, indices: Tensor, rows: Tensor, adds: bool = False
) -> Tensor:
    written = _graph.put(with_axis(x), [with_axis(indices)], rows, axis, adds, call.indexing())
    return written.reshape(x.shape)


@lowers("index_add")
def _index_add(call: Call, x: Tensor, axis: int, at: Tensor, rows: Tensor, alpha: Any) -> Tensor:
    if not isinstance(alpha, int | float) or alpha != 1:
        rows = rows * Tensor(alpha).astype(wide(call.dtype))
    return _index_copy(call, x, axis, at, rows, True)


@lowers("index_put")
def _index_put(
    call: Call, x: Tensor, indices: list[Tensor | None], values: Tensor, adds: bool
) -> Tensor:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    # x[mask] = value has a shape that does not depend on the mask.
    if len(given) == 1 and given[0][1].dtype == "i1" and all(size == 1 for size in values.shape):
        (axis, mask), value = given[0], values.reshape([])
        mask = mask.reshape(*mask.shape, *[1] * (x.ndim - axis - mask.ndim))
        return _graph.where(mask, x + value if adds else value, x)
    return _graph.index_put(x, indices, values, adds, call.indexing(wraps=True))


@lowers("gather")
def _gather(call: Call, x: Tensor, axis: int, indices: Tensor, _: bool) -> Any:
    if 0 in indices.shape:
        return 0
    return _graph.take_along_axis(with_axis(x), with_axis(indices), axis, call.indexing()).reshape(
        call.shape
    )


def _within(values: Any, indices: Tensor) -> Any:
    """A scatter may be given more values than indices."""
    if isinstance(values, Tensor) and values.ndim:
        for axis, size in enumerate(indices.shape):
            values = _graph.narrow(values, axis, 0, size, 1)
    return values


@lowers("scatter.src scatter.value")
def _scatter(
    call: Call, x: Tensor, axis: int, indices: Tensor, values: Any, adds: bool = False
) -> Tensor:
    if 0 in indices.shape:
        return x
    indices = with_axis(indices)
    return _graph.put_along_axis(
        with_axis(x), indices, _within(values, indices), axis, adds, call.indexing()
    ).reshape(x.shape)


lowers("scatter_add")(lambda call, x, axis, at, values: _scatter(call, x, axis, at, values, True))


_COMBINATIONS = {
    "add": Combination.SUM,
    "sum": Combination.SUM,
    "mean": Combination.MEAN,
    "multiply": Combination.PRODUCT,
    "prod": Combination.PRODUCT,
    "amax": Combination.MAX,
    "amin": Combination.MIN,
}


@lowers("scatter.reduce scatter.value_reduce scatter_reduce.two")
def _scatter_reduce(
    call: Call, x: Tensor, axis: int, indices: Tensor, values: Any, how: str, keeps_own: bool = True
) -> Tensor:
    if 0 in indices.shape:
        return x
    indices = with_axis(indices)
    return _graph.combine_along(
        with_axis(x),
        indices,
        _within(values, indices),
        axis,
        _COMBINATIONS[how],
        keeps_own,
        call.indexing(),
    ).reshape(x.shape)


@lowers("masked_scatter")
def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if 0 in call.shape:
        return x
    return _graph.put_in_turn(x, mask, source)


@lowers("searchsorted.Tensor searchsorted.Scalar")
def _searchsorted(
    call: Call, rows: Tensor, values: Any, _: bool, right: bool, side: Any, sorter: Any
) -> Tensor:
    if sorter is not None:
        rows = _graph.take_along_axis(rows, sorter, -1, call.indexing())
    # With one more axis, a value of rank 0 counts for the common type.
    rows, column = promoted(rows, Tensor(values)[..., None])
    return _graph.search_sorted(rows, column[..., 0], right or side == "right")
