"""Forward and backward passes together, and an optimiser's step."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import layers
import torch
from cases import TOLERANCES, Argument, Case, Group, indices, normal, weight
from torch import Tensor
from torch.nn import functional

from workloads.forward import F32, filters

TRAINING = Group()
# A backward pass of attention takes five matmuls to the forward pass's two.
ATTENTION_MATMULS = 7


def trained(*arguments: Argument) -> list[Argument]:
    return [replace(argument, needs_gradient=True) for argument in arguments]


@TRAINING.add(real=(32, 8, 8192), small=(4, 2, 135))
def causal_attention_and_gradients(heads: int, groups: int, length: int) -> Case:
    attention = partial(functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    arguments = trained(*(normal(1, count, length, 128) for count in (heads, groups, groups)))
    flops = ATTENTION_MATMULS * heads * length**2 * 128
    return Case(attention, arguments, flops, peer="attention_gradients")


@TRAINING.add(real=(16, 8192, 2048), small=(2, 135, 48))
def soft_capped_window_and_gradients(heads: int, length: int, width: int) -> Case:
    attention = partial(layers.window_attention, limit=50, width=width, dtype=torch.bfloat16)
    flops = ATTENTION_MATMULS * heads * width * (2 * length - width) * 128
    arguments, options = trained(*[normal(heads, length, 128)] * 3), {"limit": 50, "width": width}
    return Case(
        attention, arguments, flops, peer="window_attention_gradients", peer_options=options
    )


@TRAINING.add(real=(64, 12, 512), small=(2, 2, 75))
def attention_with_dropout_and_gradients(batch: int, heads: int, length: int) -> Case:
    attention = partial(functional.scaled_dot_product_attention, dropout_p=0.1)
    # One key in nine is padding.
    is_token = indices(9, batch, 1, 1, length, dtype=torch.bool)
    arguments = [*trained(*[normal(batch, heads, length, 64)] * 3), is_token]
    flops = 2 * ATTENTION_MATMULS * batch * heads * length**2 * 64
    return Case(attention, arguments, flops, is_noisy=True)


@TRAINING.add(real=(16384, 4096, 128256), small=(36, 64, 450))
def head_and_cross_entropy(tokens: int, width: int, vocabulary: int) -> Case:
    def loss(x: Tensor, head: Tensor, labels: Tensor) -> Tensor:
        logits = functional.linear(x, head)
        return functional.cross_entropy(logits.to(F32), labels)

    arguments = trained(normal(tokens, width), weight(vocabulary, width))
    return Case(loss, [*arguments, indices(vocabulary, tokens)], 6 * tokens * width * vocabulary)


@TRAINING.add(real=(32768, 4096), small=(65, 256))
def rms_norm_and_gradients(rows: int, width: int) -> Case:
    return Case(layers.rms_norm, trained(normal(rows, width), normal(width)))


@TRAINING.add(real=(8192, 4096, 14336), small=(65, 64, 112))
def swiglu_and_gradients(tokens: int, width: int, hidden: int) -> Case:
    def perceptron(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return functional.linear(layers.swiglu(x, gate, up), down)

    weights = [weight(hidden, width), weight(hidden, width), weight(width, hidden)]
    return Case(perceptron, trained(normal(tokens, width), *weights), 18 * tokens * width * hidden)


@TRAINING.add(real=(32768, 1024), small=(36, 128))
def dropout_add_norm_and_gradients(rows: int, width: int) -> Case:
    def join(residual: Tensor, branch: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return layers.layer_norm(residual + functional.dropout(branch, p=0.1), gain, bias)

    x, vector = normal(rows, width), normal(width)
    return Case(join, trained(x, x, vector, vector), is_noisy=True)


@TRAINING.add(real=(32768, 768, 50257), small=(70, 32, 45))
def embedding_and_gradient(tokens: int, width: int, vocabulary: int) -> Case:
    arguments = [indices(vocabulary, tokens), *trained(normal(vocabulary, width, dtype=F32))]
    return Case(functional.embedding, arguments, tolerance=TOLERANCES[F32], has_atomics=True)


@TRAINING.add(real=(256, 128, 56), small=(4, 16, 8))
def strided_conv_batch_norm_and_gradients(images: int, channels: int, side: int) -> Case:
    def downsample(x: Tensor, kernel: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        y = functional.conv2d(x, kernel, stride=2, padding=1)
        return torch.relu(functional.batch_norm(y, None, None, gain, bias, training=True))

    x, vector = normal(images, channels, side, side), normal(channels)
    arguments = trained(x, filters(channels, channels, 3), vector, vector)
    return Case(downsample, arguments, 3 * 2 * 9 * images * (channels * side // 2) ** 2)


def clipped_adamw(*tensors: Tensor) -> Tensor:
    """Takes the gradients, parameters, means and squares. Gives the gradients' norm."""
    count = len(tensors) // 4
    gradients, parameters, means, squares = (
        list(tensors[first : first + count]) for first in range(0, len(tensors), count)
    )
    norm: Tensor = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    clipped = list(torch._foreach_mul(gradients, torch.clamp(1 / (norm + 1e-6), max=1)))
    torch._foreach_mul_(parameters, 1 - 1e-3)
    torch._foreach_lerp_(means, clipped, 1 - 0.9)
    torch._foreach_mul_(squares, 0.95)
    torch._foreach_addcmul_(squares, clipped, clipped, value=1 - 0.95)
    deviations = list(torch._foreach_sqrt(squares))
    torch._foreach_add_(deviations, 1e-8)
    torch._foreach_addcdiv_(parameters, means, deviations, value=-1e-3)
    return norm


def optimiser_state(shapes: list[tuple[int, ...]]) -> list[Argument]:
    return [Argument(shape, F32, bounds=(0.1, 1), is_updated=True) for shape in shapes]


@TRAINING.add(real=(48, 768), small=(2, 24))
def adamw_over_many_tensors(blocks: int, width: int) -> Case:
    shapes = [(width, 3 * width), (width,), (3 * width,)] * blocks
    gradients = [Argument(shape, F32) for shape in shapes]
    # The gradients are read twice, and the rest is read and written.
    moved = 8 * F32.itemsize * sum(map(math.prod, shapes))
    return Case(
        clipped_adamw,
        gradients + 3 * optimiser_state(shapes),
        tolerance=TOLERANCES[F32],
        least_bytes=moved,
    )


@TRAINING.add(real=(8, 1024, 12, 768, 50257), small=(2, 24, 1, 64, 99))
def gpt2_and_gradients(batch: int, length: int, blocks: int, width: int, vocabulary: int) -> Case:
    """GPT-2 124M under bf16 autocast, from the tokens to the gradients of its f32 weights."""
    norm = [Argument((width,), F32, bounds=(0.5, 1.5)), normal(width, dtype=F32, scale=0.1)]

    def dense(outputs: int, inputs: int) -> list[Argument]:
        return [weight(outputs, inputs, dtype=F32), normal(outputs, dtype=F32, scale=0.1)]

    attention = [*norm, *dense(3 * width, width), *dense(width, width)]
    block = [*attention, *norm, *dense(4 * width, width), *dense(width, 4 * width)]
    tables = [weight(vocabulary, width, dtype=F32), weight(length, width, dtype=F32)]
    arguments = [indices(vocabulary, batch, length + 1), *trained(*tables, *norm, *block * blocks)]
    each_token = 6 * width * (12 * width * blocks + vocabulary)
    flops = batch * length * (each_token + ATTENTION_MATMULS * blocks * length * width)
    loss = partial(layers.gpt2_loss, depth=min(64, width // 2))
    tolerance = TOLERANCES[torch.bfloat16]
    return Case(loss, arguments, flops, tolerance=tolerance, has_atomics=True)


def _leaves(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]


@TRAINING.add(real=gpt2_and_gradients.real_sizes, small=gpt2_and_gradients.small_sizes)
def gpt2_step(*sizes: int) -> Case:
    """The same, and then clipping and AdamW. Autograd runs between two compiled graphs."""
    passes = gpt2_and_gradients.make(*sizes)
    tokens, *weights = passes.arguments
    make_leaves = torch.compiler.disable(_leaves)

    def step(tokens: Tensor, *state: Tensor) -> Tensor:
        leaves = make_leaves(state[: len(weights)])
        with torch.enable_grad():
            loss = passes.function(tokens, *leaves)
        clipped_adamw(*torch.autograd.grad(loss, leaves), *state)
        return loss.detach()

    updated = [replace(each, needs_gradient=False, is_updated=True) for each in weights]
    arguments = [tokens, *updated, *2 * optimiser_state([each.shape for each in weights])]
    return replace(
        passes, function=step, arguments=arguments, is_one_graph=False, peer="training_step"
    )


@TRAINING.add(real=(8192, 32, 8, 128, 14336), small=(70, 4, 2, 32, 160))
def llama_layer_and_gradients(
    length: int, heads: int, groups: int, depth: int, hidden: int
) -> Case:
    """With the sizes of Llama 3 8B."""
    width, gain = heads * depth, Argument((heads * depth,), bounds=(0.5, 1.5))
    projections = [weight(count * depth, width) for count in (heads, groups, groups, heads)]
    dense = [weight(hidden, width), weight(hidden, width), weight(width, hidden)]
    weights = sum(math.prod(each.shape) for each in projections + dense)
    flops = length * (6 * weights + ATTENTION_MATMULS * length * width)
    arguments = trained(normal(length, width), gain, *projections, gain, *dense)
    layer = partial(layers.llama_layer, depth=depth)
    return Case(layer, arguments, flops, tolerance=TOLERANCES[torch.bfloat16])
