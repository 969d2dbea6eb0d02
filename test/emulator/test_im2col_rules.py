"""The rules of TMA's im2col mode. Each case is one change to a copy that is right."""

import pytest
from emulator_driver import DriverError
from triton_hopper_cases import run_load_pixels

RIGHT = {"sides": (6, 9), "borders": (1, 1), "strides": (1, 1), "tap": (2, 1), "first": (0, -1, 7)}


def test_the_twin_runs(hopper):
    assert run_load_pixels(hopper, **RIGHT)[1].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"first": (0, -2, 7)}, "first pixel is at -2, outside the bounding box from -1 to 4"),
        ({"first": (0, -1, 8)}, "first pixel is at 8"),
        ({"tap": (256, 1)}, "offset is 256 but must be below 256"),
        ({"corners": None, "box": (1, 4, 8, 64)}, "not of the im2col mode"),
        ({"corners": ([-1, 6], [-1, -1])}, "bounding box is empty"),
        ({"corners": ([-129, -1], [-1, -1])}, r"LowerCorner\[0\] is -129"),
        ({"box": (1025, 64)}, "pixelsPerColumn"),
    ],
)
def test_a_fault(hopper, change, message):
    with pytest.raises(DriverError, match=message):
        run_load_pixels(hopper, **RIGHT | change)
