"""Seeded random contents for a kernel's inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from luminal._driver import Array

# A longer buffer repeats. The period is a prime, so that no stride lines up with it.
PERIOD = 262139


@dataclass(frozen=True)
class Data:
    """Floats are normal, or from 0.5 to 1.5 if positive, times the scale."""

    scale: float
    positive: bool
    # Where integers start that are not indices. A length of 0 would leave a kernel no work.
    least_count: int

    def draw(self, element_type: str, count: int, indexes: bool, seed: int) -> Array:
        """At most `count` elements, as the device holds them."""
        rng, short = np.random.default_rng(seed), min(count, PERIOD)
        if element_type == "bool":
            return rng.integers(0, 2, short).astype(np.bool_)
        if element_type == "int8":
            return (rng.permutation(short) + (0 if indexes else 1)).astype(np.int8)
        if element_type.startswith("int"):
            # Among equal indices, a scatter may take any.
            values = (
                rng.permutation(count) if indexes else rng.permutation(short) + self.least_count
            )
            return values.astype(element_type)
        floats = self.scale * (rng.random(short) + 0.5 if self.positive else rng.normal(size=short))
        if element_type == "bfloat16":
            return (floats.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return floats.astype(element_type)


# Tried in turn, until the reference's results tell something: roots and logarithms want positive
# values, and long sums under an exponential or in f16 want small ones.
DATA = (
    Data(0.5, False, 4096),
    Data(1, True, 4096),
    Data(0.5, False, 64),
    Data(2**-5, False, 64),
    Data(2**-5, True, 1),
    Data(1, True, 0),
    Data(8, False, 0),
)
