"""Convolutions and pools: their values in each layout, and the work that they leave out."""

import luminal
import pytest
import torch
import torch.nn.functional as F
from comparing import counted, luminal_compile, meta, relative_error, run_on_emulator


def convolution(rank):
    return getattr(F, f"conv{rank}d")


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def ptx_of(compiled):
    return compiled[-1].module._compile({"chip": "sm_90a", "sm_count": 2, "emit": "ptx"}).decode()


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize(
    ("image", "taps", "options"),
    [
        ((3, 64, 13, 11), (3, 3), {"padding": 1}),
        ((2, 128, 16, 17), (3, 2), {"stride": 2, "padding": (1, 0)}),
        ((2, 64, 12, 12), (3, 3), {"dilation": 2, "padding": 2}),
        ((4, 64, 100), (5,), {"padding": 2}),
        ((2, 64, 5, 6, 7), (3, 3, 3), {"padding": 1}),
    ],
)
def test_windows_come_by_tma(compiled, layout, image, taps, options):
    x, filters = layout(torch.randn(image).half()), torch.randn(128, image[1], *taps).half() / 16
    run_on_emulator(lambda x, w: convolution(len(taps))(x, w, **options), [x, filters], bound=2e-3)
    # So small an image is not worth a copy with its channels last.
    assert ".im2col" in ptx_of(compiled) or layout is torch.clone


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_block_of_layers(chip, dynamic):
    def block(x, first, depthwise, grouped):
        y = F.conv2d(F.conv2d(x, first, padding=1).relu(), depthwise, padding=2, groups=64)
        return F.max_pool2d(F.conv2d(y, grouped, groups=2) + x, 3, 2, 1)

    shapes = (3, 64, 14, 14), (64, 64, 3, 3), (64, 1, 5, 5), (64, 32, 1, 1)
    x, *weights = (torch.randn(shape).bfloat16() / 8 for shape in shapes)
    if dynamic:
        torch._dynamo.mark_dynamic(x, 0)
    run_on_emulator(block, [x, *weights], chip)


@pytest.mark.parametrize(("width", "stride"), [(4, 2), (3, 2), (3, 3), (2, (2, 1)), (5, 3)])
def test_a_transposed_convolution_multiplies_no_zeros(compiled, width, stride):
    x, filters = torch.randn(2, 64, 16, 16).half(), torch.randn(64, 64, width, width).half() / 16
    run_on_emulator(lambda x, w: F.conv_transpose2d(x, w, stride=stride), [x, filters], "sm_80")
    assert 1 <= counted(compiled, "mma_flops") / (2 * x.numel() * filters[0].numel()) < 1.7


def test_the_gradient_of_a_strided_convolution():
    def layer(x, filters):
        return F.conv2d(x, filters, stride=2, padding=1).square().sum()

    given = [torch.randn(shape, requires_grad=True) for shape in ((2, 16, 9, 12), (24, 16, 3, 3))]
    got = torch.autograd.grad(luminal_compile(layer, "emulator", sm_count=2)(*given), given)
    for ours, eagers in zip(got, torch.autograd.grad(layer(*given), given), strict=True):
        assert relative_error(ours, eagers) < 1e-5


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w: F.conv2d(x, w, padding=3, groups=16),
        lambda x, w: F.max_pool2d(x, 7, 1, 3),
        lambda x, w: F.avg_pool2d(x, 7, 1, 3),
    ],
)
def test_neighbours_share_their_windows(compiled, layout, layer):
    x = layout(torch.randn(4, 16, 32, 32))
    run_on_emulator(layer, [x, torch.randn(16, 1, 7, 7)])
    assert counted(compiled, "global_load_bytes") < 49 * x.nbytes / 2


@pytest.mark.parametrize("size", [(10, 24), (10, 6), (7, 9)])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_neighbours(compiled, size, mode):
    def grow(x):
        return F.interpolate(x, size, mode=mode)

    x = channels_last(torch.randn(2, 3, 5, 6))
    got = luminal_compile(grow)(x)
    assert torch.equal(got, grow(x)) and got.stride() == grow(x).stride()
    assert ("gather" in str(compiled[-1].module)) == (size == (7, 9))


def test_rows_of_odd_length_are_repacked(compiled):
    x, weights = torch.randn(1024, 515).bfloat16(), torch.randn(1001, 515).bfloat16()
    run_on_emulator(F.linear, [x, weights])
    assert "cp.async.bulk.tensor" in ptx_of(compiled)


def test_a_pool_of_a_product_is_never_stored(compiled):
    def pooled(x, weights):
        return F.max_pool1d(F.linear(x, weights).mT, 4)

    run_on_emulator(pooled, [torch.randn(2, 1024, 64).half(), torch.randn(256, 64).half()])
    assert compiled[-1].executable.report["workspace_bytes"] == 0
    for function in (pooled, lambda x, w: F.linear(x, w).amax(1), lambda x, w: (x @ w.T).argmin(2)):
        plan = luminal.plan(function, meta(64, 4096, 256), meta(1024, 256))
        assert plan.extra_bytes < 64 * 4096 * 1024 * 2 / 3


def dense_block(x, *filters):
    parts = [x]
    for each in filters:
        parts.append(F.conv2d(torch.cat(parts, 1).relu(), each, padding=each.size(2) // 2))
    return torch.cat(parts, 1)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("taps", [1, 3])
def test_a_growing_concatenation_is_never_copied(compiled, taps, dynamic):
    filters = [torch.randn(16, 32 + 16 * step, taps, taps).half() / 16 for step in range(7)]
    x = torch.randn(3, 32, 10, 10).half()
    if dynamic:
        torch._dynamo.mark_dynamic(x, 0)
    run_on_emulator(dense_block, [x, *filters], bound=4e-3, megakernel="off")
    assert compiled[-1].executable.report["copies"] == []


def test_a_growing_concatenation_stays_near_its_floor():
    filters = [meta(32, 256 + 32 * step, 1, 1) for step in range(24)]
    plan = luminal.plan(dense_block, meta(64, 256, 28, 28), *filters, chip="sm_90a")
    assert plan.modelled_seconds < 1.5 * sum(launch.floor_seconds for launch in plan.launches)


def test_images_in_reverse_order():
    """A tensor map has no negative stride."""
    x, filters = (channels_last(torch.randn(n, 64, m, m).bfloat16()) for n, m in ((3, 12), (64, 3)))
    run_on_emulator(lambda x, filters: F.conv2d(x.flip(0), filters, padding=1), [x, filters])
