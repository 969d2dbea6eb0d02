"""Ops that make, convert or rearrange tensors."""

import itertools
from typing import Any

from luminal import _graph
from luminal._graph import Size, Tensor

from .table import Call, is_float, lowers, typed, with_axis

# The importer converts and broadcasts a result, which is all that these do.
lowers(
    """alias clone detach _to_copy lift_fresh lift_fresh_copy expand _conj
    prims::convert_element_type prims::device_put"""
)(lambda _, x, *__: x)
lowers("copy fill.Scalar fill.Tensor full full_like")(lambda _, __, value, *___: value)
lowers("scalar_tensor")(lambda _, value, *__: value)
lowers("empty.memory_format empty_strided empty_permuted new_empty_strided")(lambda *_: 0)
lowers("_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size")(lambda *_: None)
lowers("view _unsafe_view unsqueeze squeeze.dims prims::squeeze prims::view_of")(
    lambda call, x, *_: x.reshape(call.shape)
)
lowers("view.dtype")(lambda call, x, _: x.view(call.dtype))
lowers("permute")(lambda _, x, axes: x.transpose(axes))
lowers("flip prims::rev")(lambda _, x, axes: _graph.flip(x, axes) if x.ndim else x)
lowers("select.int")(lambda _, x, axis, position: _graph.pick(x, axis, position))


@lowers("arange.start_step")
def _arange(call: Call, start: Any, _end: Any, step: Any, *_: Any) -> Tensor:
    is_whole = not any(isinstance(number, float | Tensor) for number in (start, step))
    positions = _graph.arange(
        call.shape[0], "i64" if is_whole or not is_float(call.dtype) else "f64"
    )
    start, step = (
        int(n) if isinstance(n, float) and positions.dtype == "i64" else n for n in (start, step)
    )
    scaled: Tensor = positions * step
    return scaled if isinstance(start, int) and start == 0 else scaled + start


@lowers("prims::iota")
def _iota(call: Call, length: Any, start: Any, step: Any, *_: Any) -> Tensor:
    return _arange(call, start, None, step)


@lowers("prims::broadcast_in_dim")
def _broadcast_in_dim(call: Call, x: Tensor, _: Any, axes: list[int]) -> Tensor:
    sizes = dict(zip(axes, x.shape, strict=True))
    return x.reshape([sizes.get(axis, 1) for axis in range(len(call.shape))])


def _start(start: Any, size: Any) -> Any:
    """Where a slice starts. One that starts past the end is empty."""
    if start is None:
        return 0
    return _graph.larger_size(_graph.from_start(start, size), 0)


@lowers("slice.Tensor")
def _slice(call: Call, x: Tensor, axis: int, start: Any, _end: Any, step: int) -> Tensor:
    count = call.shape[axis]
    # PyTorch has worked out the count, and guards what it assumed.
    if isinstance(start, int) and start < 0 and step == 1 and _end is None:
        return _graph.narrow(x, axis, x.shape[axis] - count, count, 1)
    return _graph.narrow(x, axis, _start(start, x.shape[axis]), count, step)


@lowers("slice_scatter")
def _slice_scatter(
    _: Call, x: Tensor, values: Tensor, axis: int, start: Any, _end: Any, step: int
) -> Tensor:
    if values.shape[axis] == 0:
        return x
    return _graph.put_slice(x, values, axis, _start(start, x.shape[axis]), step)


@lowers("select_scatter")
def _select_scatter(_: Call, x: Tensor, values: Tensor, axis: int, position: Any) -> Tensor:
    rows = _graph.expand_dims(values, axis)
    return _graph.put_slice(x, rows, axis, _start(position, x.shape[axis]), 1)


@lowers("split_with_sizes")
def _split(_: Call, x: Tensor, sizes: list[Any], axis: int) -> list[Tensor]:
    starts = itertools.accumulate(sizes, initial=0)
    return [_graph.narrow(x, axis, at, size, 1) for at, size in zip(starts, sizes, strict=False)]


@lowers("cat")
def _cat(call: Call, parts: list[Tensor], axis: int) -> Any:
    # A tensor of shape (0,) may join any other.
    kept = [part for part in parts if part.shape != (0,)]
    return _graph.concatenate(typed(call.dtype, *kept), axis) if kept else 0


@lowers("constant_pad_nd")
def _pad(_: Call, x: Tensor, amounts: list[Any], value: Any) -> Tensor:
    rest = [0] * (x.ndim - len(amounts) // 2)
    return _graph.pad(x, rest + amounts[-2::-2], rest + amounts[::-2], value)


@lowers("repeat")
def _repeat(call: Call, x: Tensor, repeats: list[Any]) -> Tensor:
    x = x.reshape([1] * (len(repeats) - x.ndim) + list(x.shape))
    for axis, count in enumerate(repeats):
        x = _graph.tile(x, axis, count)
    return x.reshape(call.shape)


@lowers("unfold")
def _unfold(call: Call, x: Tensor, axis: int, size: int, step: int) -> Tensor:
    return _graph.window(with_axis(x), axis, size, step)[() if x.ndim else 0]


def _with_last(x: Tensor, *axes: int) -> list[int]:
    """An order that puts these axes last."""
    last = [axis % x.ndim for axis in axes]
    return [axis for axis in range(x.ndim) if axis not in last] + last


@lowers("diagonal")
def _take_diagonal(call: Call, x: Tensor, offset: int, *axes: int) -> Tensor:
    return _graph.diagonal(x.transpose(_with_last(x, *axes)), call.shape[-1], offset)


@lowers("diagonal_scatter")
def _put_diagonal(_: Call, x: Tensor, values: Tensor, offset: int, *axes: int) -> Tensor:
    order = _with_last(x, *axes)
    written = _graph.put_diagonal(x.transpose(order), values, offset)
    return written.transpose([order.index(axis) for axis in range(x.ndim)])


def _addresses(shape: list[Any], strides: list[Any], offset: int | Size) -> Tensor:
    addresses = _graph.full(shape, offset, "i64")
    for axis, stride in enumerate(strides):
        addresses = addresses + _graph.iota(shape, axis, "i64") * stride
    return addresses


@lowers("as_strided")
def _as_strided(
    call: Call, _x: Tensor, shape: list[Any], strides: list[Any], offset: Any
) -> Tensor:
    memory, own_offset, _ = call.storage()
    return _graph.take(
        memory,
        [_addresses(shape, strides, own_offset if offset is None else offset)],
        0,
        call.indexing(),
    )


@lowers("as_strided_scatter")
def _as_strided_scatter(
    call: Call, x: Tensor, values: Tensor, shape: list[Any], strides: list[Any], offset: Any
) -> Tensor:
    memory, own_offset, own_strides = call.storage()
    addresses = _addresses(shape, strides, own_offset if offset is None else offset)
    written = _graph.put(memory, [addresses], values, 0, False, call.indexing())
    return _graph.take(
        written,
        [_addresses(list(x.shape), own_strides, own_offset)],
        0,
        call.indexing(is_trusted=True),
    )


lowers("tril")(lambda _, x, offset: _graph.triangle(x, offset, False))
lowers("triu")(lambda _, x, offset: _graph.triangle(x, offset, True))
