"""Convolutions and pools, in the layouts and with the options that networks have."""

from luminal._graphs import Size, Tensor, bf16, f16, f32, i32

from .builder import Builder, along

CHANNELS = (1, 3, 8, 16, 16, 24, 32, 32, 64, 64)


def spread(x: Tensor, axis: int, step: int) -> Tensor:
    """With `step - 1` zeros between neighbours, as a transposed convolution reads its input."""
    if step == 1:
        return x
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    pairs = x.reshape(*before, size, 1, *after)
    pairs = pairs.pad([0] * pairs.rank, along(pairs.rank, axis + 1, step - 1))
    return pairs.reshape(*before, size * step, *after).narrow(axis, 0, (size - 1) * step + 1)


def patches_of(x: Tensor, taps: list[tuple[int, int, int, int, int]], fill: float = 0) -> Tensor:
    """`x` is (batch, channels, ...). Each further axis has a width, stride, dilation and border."""
    x = x.pad([0, 0, *(each[3] for each in taps)], [0, 0, *(each[4] for each in taps)], fill)
    for axis, (width, stride, dilation, _, _) in enumerate(taps, 2):
        x = x.window(axis, (width - 1) * dilation + 1, stride)
        if dilation > 1:
            x = x.slice(
                [0] * x.rank, (*x.shape[:-1], width), along(x.rank, x.rank - 1, dilation, 1)
            )
    return x


def convolved(patches: Tensor, filters: Tensor) -> Tensor:
    """`filters` is (out, in, ...)."""
    rank = filters.rank
    patches = patches.permute(0, *range(2, rank), 1, *range(rank, patches.rank))
    shape = (patches.shape[0], filters.shape[0], *patches.shape[1:])
    summed = range(rank, len(shape))
    left = patches.expand(shape, [0, *range(2, len(shape))])
    return (left * filters.expand(shape, [1, *summed])).sum(*summed)


def stored(build: Builder, shape: list[Size], like: Tensor | None = None) -> Tensor:
    """With its channels second or last in memory."""
    dtype = like.dtype if like is not None else build.pick([f16, f16, bf16, bf16, f32, f32, i32])
    if build.chance(0.5):
        return build.fresh(shape, dtype)
    last = build.fresh([shape[0], *shape[2:], shape[1]], dtype)
    return last.permute(0, last.rank - 1, *range(1, last.rank - 1))


def layer(build: Builder, x: Tensor) -> Tensor:
    kind, rank = build.pick(["full"] * 3 + ["transposed", "depthwise", "pool"]), x.rank
    taps, square = [], build.chance(0.6)
    for axis in range(2, rank):
        if not (square and taps):
            width = build.pick([1, 2, 3, 3, 3, 4, 5] if rank < 5 else [1, 2, 3])
            stride, dilation = build.pick([1, 1, 2, 2, 3]), build.pick([1, 1, 1, 1, 2])
            border = build.pick([0, width // 2, width // 2, width - 1]) * dilation
        if kind == "transposed" and build.count(x.shape) < 12_000:
            x = spread(x, axis, build.pick([2, 2, 3]))
        missing = (width - 1) * dilation + 1 - build.value(x.shape[axis]) - border
        high = max(missing, border - build.pick([0, 0, 0, 1]), 0)
        taps.append((width, 1 if kind == "transposed" else stride, dilation, border, high))
    widths, summed = [each[0] for each in taps], range(rank, 2 * rank - 2)
    if kind == "pool" and build.chance(0.6):
        return patches_of(x, taps, float("-inf") if x.dtype.is_float else -(2**31)).max(*summed)
    patches = patches_of(x, taps)
    if kind == "pool":
        return patches.sum(*summed)
    if kind == "depthwise":
        filters = build.fresh([x.shape[1], *widths], x.dtype)
        return (patches * filters.expand(patches.shape, [1, *summed])).sum(*summed)
    room = 4_000_000 // build.count(patches.shape)
    outputs = build.pick([each for each in CHANNELS if each <= max(room, 1)])
    return convolved(patches, stored(build, [outputs, x.shape[1], *widths], x))


def image_layers(build: Builder) -> Tensor:
    spatial = build.pick([1, 2, 2, 2, 2, 3])
    sides = {1: (7, 40, 64, 130), 2: (1, 4, 7, 8, 8, 12, 16), 3: (2, 4, 5)}[spatial]
    sizes: list[Size] = [build.perhaps_dynamic(build.between(1, 3)), build.pick(CHANNELS)]
    for _ in range(spatial):
        side = build.pick(sides)
        sizes.append(build.perhaps_dynamic(side) if build.chance(0.2) else side)
    x = stored(build, sizes)
    for _ in range(build.pick([1, 1, 2, 2, 3])):
        if build.count(x.shape) > 40_000:
            break
        x = layer(build, x)
        if build.chance(0.5):
            x = x + build.fresh(x.shape[1:2], x.dtype).expand(x.shape, [1])
            x = (x < 0).select(0, x)
    return x.permute(0, *range(2, x.rank), 1) if build.chance(0.4) else x
