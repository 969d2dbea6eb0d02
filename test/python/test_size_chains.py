"""The sizes of long chains of slices along a named size stay small, and stay right."""

import itertools
from collections.abc import Callable
from typing import Any

import luminal
import numpy as np
import pytest

# Each takes a tensor or an array, and another run-time size.
Step = Callable[[Any, Any], Any]
STEPS: dict[str, Step] = {
    "crop": lambda y, k: y[1:-1],
    "head": lambda y, k: y[:90],
    "tail": lambda y, k: y[-90:],
    "both ends from the other": lambda y, k: y[-95:92],
    "reversed crop": lambda y, k: y[-2:0:-1],
    "every other": lambda y, k: y[1::2],
    "named bounds": lambda y, k: y[k:-k],
    "bounds of either sign": lambda y, k: y[k - 2 : 100 - k],
    "its own size": lambda y, k: y[y.shape[0] // 40 : y.shape[0] - y.shape[0] % 3],
}
STEPS["all in turn"] = lambda y, k: y[1:-1][:90][::-1][k:][-80:][: y.shape[0] - 1]


def repeat(step: Step, count: int, y: Any, k: Any) -> Any:
    for _ in range(count):
        y = step(y, k)
    return y


def inputs() -> list[luminal.Tensor]:
    return [luminal.input("x", ["n"], "i32"), luminal.input("other", ["k"], "i32")]


def test_crops_add_up() -> None:
    x, _ = inputs()
    assert repeat(STEPS["crop"], 1000, x, None).shape == x[2000:].shape == x[:-2000].shape
    assert str(x[1:-1][1:-1].shape[0]) == "max(0, n - 4)"


@pytest.mark.parametrize("name", STEPS)
def test_a_chain_grows_linearly(name: str) -> None:
    def measure(count: int) -> int:
        x, other = inputs()
        y, again = (repeat(STEPS[name], count, x, other.shape[0]) for _ in range(2))
        assert y.shape == again.shape and len(str(y.shape[0])) < 2000
        return len(str(luminal.build([x, other], y)))

    assert measure(200) < 5 * measure(50)


@pytest.mark.parametrize("device", ["cpu", "emulator"])
@pytest.mark.parametrize("name", STEPS)
def test_a_chain_takes_what_numpy_takes(name: str, device: str) -> None:
    counts = (3, 20)
    x, other = inputs()
    results = [repeat(STEPS[name], count, x, other.shape[0]) + 1 for count in counts]
    executable = luminal.build([x, other], results).compile(device)
    for n, k in itertools.product((0, 1, 7, 41, 150), (0, 1, 3)):
        values = np.arange(n, dtype=np.int32)
        got = executable.run([values, np.zeros(k, np.int32)])
        want = [repeat(STEPS[name], count, values, k) + 1 for count in counts]
        assert [each.numpy().tolist() for each in got] == [each.tolist() for each in want]


def test_the_deepest_size_is_emitted_and_a_deeper_one_is_refused() -> None:
    x, _ = inputs()
    size = repeat(lambda size, _: size // 2, 10_000, x.shape[0], None)
    assert str(luminal.build(x, luminal.arange(size))).count("floordivsi") == 10_000
    with pytest.raises(luminal.Error, match="a size nests more than 10000 divisions and maxima"):
        size // 2
