"""Forward passes: convolutions, variants of attention, and reductions over awkward axes."""

import math
from functools import partial
from typing import Any

import torch
from cases import TOLERANCES, Argument, Case, Group, normal, weight
from torch import Tensor
from torch.nn import functional

FORWARD = Group()
F32 = torch.float32
EXACT = TOLERANCES[F32]
TF32: dict[str, Any] = {"options": {"allow_tf32": True}, "tolerance": 2e-3}


def filters(outputs: int, inputs: int, side: int, **settings: Any) -> Argument:
    return normal(outputs, inputs, side, side, scale=(inputs * side**2) ** -0.5, **settings)


def conv_relu(x: Tensor, kernel: Tensor) -> Tensor:
    return torch.relu(functional.conv2d(x, kernel, padding="same"))


@FORWARD.add(real=(64, 128, 56), small=(2, 16, 10))
def conv_nchw_tf32(images: int, channels: int, side: int) -> Case:
    x = normal(images, channels, side, side, dtype=F32)
    flops = 2 * 9 * images * (channels * side) ** 2
    return Case(conv_relu, [x, filters(channels, channels, 3, dtype=F32)], flops, **TF32)


@FORWARD.add(real=(128, 256, 14), small=(3, 16, 7))
def conv_nchw_bf16(images: int, channels: int, side: int) -> Case:
    arguments = [normal(images, channels, side, side), filters(channels, channels, 3)]
    return Case(conv_relu, arguments, 2 * 9 * images * (channels * side) ** 2)


@FORWARD.add(real=(32, 256, 64), small=(1, 16, 5))
def transposed_conv_stride_2(images: int, channels: int, side: int) -> Case:
    upsample = partial(functional.conv_transpose2d, stride=2, padding=1)
    arguments = [normal(images, channels, side, side), filters(channels, channels, 4)]
    return Case(upsample, arguments, 2 * 16 * images * (channels * side) ** 2)


@FORWARD.add(real=(128, 96, 56), small=(1, 8, 11))
def depthwise_conv_7x7(images: int, channels: int, side: int) -> Case:
    arguments = [normal(images, channels, side, side), filters(channels, 1, 7)]
    return Case(partial(functional.conv2d, padding=3, groups=channels), arguments)


@FORWARD.add(real=(8, 320, 128), small=(1, 32, 6))
def unet_block(images: int, channels: int, side: int) -> Case:
    def block(x: Tensor, gain: Tensor, bias: Tensor, kernel: Tensor) -> Tensor:
        activated = functional.silu(functional.group_norm(x, 32, gain, bias))
        return functional.conv2d(activated, kernel, padding=1) + x

    x, vector = normal(images, channels, side, side), normal(channels)
    arguments = [x, vector, vector, filters(channels, channels, 3)]
    return Case(block, arguments, 2 * 9 * images * (channels * side) ** 2)


@FORWARD.add(real=(16, 32, 128), small=(1, 3, 7))
def max_pool_3d(volumes: int, channels: int, side: int) -> Case:
    pool = partial(functional.max_pool3d, kernel_size=3, stride=2, padding=1)
    return Case(pool, [normal(volumes, channels, side, side, side, dtype=F32)], tolerance=0)


@FORWARD.add(real=(4096,), small=(80,))
def product_tf32(side: int) -> Case:
    arguments = [normal(side, side, dtype=F32), weight(side, side, dtype=F32)]
    return Case(functional.linear, arguments, 2 * side**3, **TF32)


@FORWARD.add(real=(4097, 50257, 771), small=(35, 77, 49))
def product_of_odd_sizes(m: int, n: int, k: int) -> Case:
    return Case(functional.linear, [normal(m, k), weight(n, k)], 2 * m * n * k)


@FORWARD.add(real=(4, 32, 4096), small=(1, 2, 135))
def attention_depth_64(batch: int, heads: int, length: int) -> Case:
    arguments = [normal(batch, heads, length, 64)] * 3
    flops = 4 * batch * heads * length**2 * 64
    return Case(functional.scaled_dot_product_attention, arguments, flops)


@FORWARD.add(real=(16, 8192), small=(1, 75))
def attention_depth_256(heads: int, length: int) -> Case:
    causal = partial(functional.scaled_dot_product_attention, is_causal=True)
    return Case(causal, [normal(1, heads, length, 256)] * 3, 2 * heads * length**2 * 256)


@FORWARD.add(real=(32, 8192), small=(2, 135))
def attention_with_an_added_causal_mask(heads: int, length: int) -> Case:
    def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mask = torch.triu(q.new_full((length, length), torch.finfo(q.dtype).min), diagonal=1)
        scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(128) + mask
        return torch.matmul(functional.softmax(scores, dim=-1, dtype=F32).to(v.dtype), v)

    return Case(attention, [normal(1, heads, length, 128)] * 3, 2 * heads * length**2 * 128)


@FORWARD.add(real=(512, 8, 384), small=(2, 2, 40))
def gated_attention_with_pair_bias(rows: int, heads: int, length: int) -> Case:
    """As in protein folding."""

    def attention(
        q: Tensor, k: Tensor, v: Tensor, gate: Tensor, pair_bias: Tensor, key_bias: Tensor
    ) -> Tensor:
        scores = q @ k.transpose(2, 3) / math.sqrt(32) + pair_bias + key_bias
        return torch.sigmoid(gate) * (scores.softmax(3) @ v)

    biases = [normal(heads, length, length), normal(rows, 1, 1, length)]
    arguments = [normal(rows, heads, length, 32)] * 4 + biases
    return Case(attention, arguments, 4 * rows * heads * length**2 * 32)


@FORWARD.add(real=(32, 4096), small=(2, 135))
def differential_attention(heads: int, length: int) -> Case:
    def attention(q: Tensor, k: Tensor, noise_q: Tensor, noise_k: Tensor, v: Tensor) -> Tensor:
        signal = torch.softmax(q @ k.transpose(1, 2) / 8, 2)
        noise = torch.softmax(noise_q @ noise_k.transpose(1, 2) / 8, 2)
        return (signal - 0.4 * noise) @ v

    arguments = [normal(heads, length, 64)] * 4 + [normal(heads, length, 128)]
    return Case(attention, arguments, 2 * 2 * heads * length**2 * (64 + 128))


@FORWARD.add(real=(4, 32, 8192), small=(1, 2, 140))
def linear_attention_with_decay(batch: int, heads: int, length: int) -> Case:
    """A state-space layer, spelled with every pair of positions. The FLOPs are for chunks of 64."""

    def layer(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> Tensor:
        decayed = torch.cumsum(log_decay, 2)
        position = torch.arange(length, device=q.device)
        between = decayed.unsqueeze(3) - decayed.unsqueeze(2)
        share = between.masked_fill(position > position[:, None], -math.inf).exp()
        return (q.float() @ k.float().transpose(2, 3) * share) @ v.float()

    log_decay = Argument((batch, heads, length), F32, bounds=(-0.08, 0))
    arguments = [normal(batch, heads, length, 64, scale=0.3)] * 3 + [log_decay]
    flops = 8 * batch * heads * length * 64 * 64
    return Case(layer, arguments, flops, {"allow_tf32": True})


@FORWARD.add(real=(1 << 20, 4096, 128), small=(190, 75, 32))
def nearest_centre(points: int, centres: int, width: int) -> Case:
    def assign(x: Tensor, centre: Tensor) -> Tensor:
        x, centre = x.float(), centre.float()
        return torch.argmin((centre * centre).sum(1) - 2 * x @ centre.t(), dim=1)

    arguments = [normal(points, width), normal(centres, width)]
    return Case(assign, arguments, 2 * points * centres * width)


@FORWARD.add(real=(128, 4096, 1023), small=(2, 280, 19))
def argmax_of_a_middle_axis(*shape: int) -> Case:
    return Case(partial(torch.argmax, dim=1), [normal(*shape, dtype=F32)], tolerance=0)


@FORWARD.add(real=(4096, 262144), small=(2, 4500))
def softmax_of_long_rows(rows: int, width: int) -> Case:
    return Case(partial(torch.softmax, dim=1), [normal(rows, width)])


@FORWARD.add(real=(8192, 32768), small=(3, 4500))
def running_sum(rows: int, width: int) -> Case:
    return Case(partial(torch.cumsum, dim=1), [normal(rows, width, dtype=F32)], tolerance=EXACT)


@FORWARD.add(real=(1 << 28,), small=(2_200_000,))
def running_sum_of_one_row(width: int) -> Case:
    return Case(partial(torch.cumsum, dim=0), [normal(width, dtype=F32)], tolerance=EXACT)


@FORWARD.add(real=(64, 28, 12), small=(1, 6, 4))
def densely_connected_convolutions(images: int, side: int, layers: int) -> Case:
    """Each layer reads the channels of all layers before it."""

    def block(x: Tensor, *kernels: Tensor) -> Tensor:
        features = [x]
        for kernel in kernels:
            features.append(conv_relu(torch.cat(features, 1), kernel))
        return torch.cat(features, 1)

    widths = [128 + 64 * layer for layer in range(layers)]
    arguments = [normal(images, 128, side, side), *(filters(64, width, 3) for width in widths)]
    return Case(block, arguments, 2 * images * side**2 * 9 * 64 * sum(widths))
