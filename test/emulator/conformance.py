"""What the cases of Triton and nvcc share."""

import functools

import numpy as np
from luminal._graphs import bf16


class Cases(dict):
    """Functions of a driver, by name."""

    def add(self, argument_lists=((),)):
        """Decorates a function, which becomes one case for each list of further arguments."""

        def call(function, arguments, gpu):
            function(gpu, *arguments)

        def register(function):
            for arguments in argument_lists:
                words = [getattr(argument, "__name__", str(argument)) for argument in arguments]
                name = "-".join([function.__name__, *words])
                self[name] = functools.partial(call, function, arguments)
            return function

        return register


def draw(dtype, shape, limit=30, seed=0):
    """Small whole numbers, whose sums and products are exact."""
    return dtype.round(np.random.default_rng(seed).integers(-limit, limit + 1, shape))


def stored(values, dtype):
    """As the device holds them."""
    return dtype.to_bits(values) if dtype == bf16 else dtype.round(values)


def values_of(array, dtype):
    return dtype.from_bits(array) if dtype == bf16 else array
