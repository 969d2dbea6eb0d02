"""One token through a model of Llama's architecture, for megakernels' tests."""

import math
from dataclasses import dataclass

from deep_model import Shapes, decode_layer, weights_of
from luminal._graphs import Program, Tensor, argument, bf16, f32, i32, iota, layers

SMALL = Shapes(width=256, depth=64, groups=2, hidden=512, vocabulary=1000, cache=640)


def argmax(x: Tensor) -> Tensor:
    """The first of the largest along the last axis."""
    is_less = x < x.max(-1, keep=True)
    return -is_less.select(-x.shape[-1], -iota(x.shape, -1)).max(-1)


@dataclass(frozen=True)
class Decoding:
    """The results are the logits, each layer's two caches in place, and the likeliest token."""

    shapes: Shapes
    layers: int
    position: int

    def program(self) -> Program:
        shapes = self.shapes
        token = argument((1,), i32, values=[shapes.vocabulary // 3])
        position = argument((1,), i32, values=[self.position])
        table = argument((shapes.vocabulary, shapes.width), bf16, scale=shapes.width**-0.5)
        gain = argument((shapes.width,), bf16)
        x, arguments, caches = table.gather(token), [token, position, table, gain], []
        for layer in range(self.layers):
            cache = (shapes.groups, shapes.cache, shapes.depth)
            old = [argument(cache, bf16, donated_to=1 + 2 * layer + which) for which in range(2)]
            # With small gains, a wrong layer would hardly show in the logits.
            weights = [w if w.rank > 1 else argument(w.shape, bf16) for w in weights_of(shapes)]
            x, *new = decode_layer(x, position, old, weights, shapes.depth)
            arguments += [*old, *weights]
            caches += new
        logits = layers.linear(layers.rms_norm(x, gain).cast(f32), table.cast(f32))
        return Program(arguments, [logits, *caches, argmax(logits)])

    @property
    def least_bytes(self) -> int:
        """The weights, and the caches as far as they are filled."""
        shapes = self.shapes
        cache = math.prod((2, shapes.groups, self.position + 1, shapes.depth, bf16.itemsize))
        layer = cache + sum(math.prod(w.shape) * bf16.itemsize for w in weights_of(shapes))
        return self.layers * layer + (shapes.vocabulary + 1) * shapes.width * bf16.itemsize
