"""The seeded order of blocks and warps, chosen blocks, and buffers larger than the host."""

from ctypes import c_size_t, c_uint64

import numpy as np
import pytest
from emulator_driver import DriverError, kernel_with

# Each warp appends its number to a list that follows a counter.
SIGN_IN = """and.b32 %r0, %t, 31; setp.ne.u32 %p0, %r0, 0; @%p0 ret;
    mov.u32 %r1, %ctaid.y; mov.u32 %r2, %nctaid.x; mov.u32 %r3, %ctaid.x;
    mad.lo.u32 %r1, %r1, %r2, %r3;
    shr.u32 %r2, %t, 5; add.u32 %r1, %r1, %r2;
    atom.add.u32 %r0, [%data], 1; mad.wide.u32 %d0, %r0, 4, %data; st.u32 [%d0+4], %r1;"""


def arrivals(gpu, **launch):
    data = gpu.run(SIGN_IN, np.zeros(64, np.uint32), **launch)
    return data[1 : 1 + data[0]].tolist()


@pytest.mark.parametrize(
    "launch", [{"blocks": (7, 3)}, {"threads": 21 * 32}], ids=["blocks", "warps"]
)
def test_the_seed_decides_the_order(gpu, monkeypatch, launch):
    orders = {}
    for seed in range(1, 9):
        gpu.set_seed(seed)
        orders[seed] = arrivals(gpu, **launch)
        assert sorted(orders[seed]) == list(range(21)) != orders[seed]
    assert len(set(map(tuple, orders.values()))) == len(orders)

    monkeypatch.setenv("LUMINAL_EMULATOR_SEED", "5")
    assert arrivals(gpu, **launch) == orders[8]
    gpu.set_seed(0)
    assert arrivals(gpu, **launch) == orders[5]


def test_either_of_two_warps_may_be_first(gpu):
    orders = set()
    for seed in range(1, 9):
        gpu.set_seed(seed)
        orders.add(tuple(arrivals(gpu, threads=64)))
    assert orders == {(0, 1), (1, 0)}


def test_chosen_blocks(gpu, monkeypatch):
    monkeypatch.setenv("LUMINAL_EMULATOR_BLOCKS", "3,-1,3,20,21,-22")
    assert sorted(arrivals(gpu, blocks=(7, 3))) == [3, 20]
    gpu.choose_blocks([0, -2])
    assert sorted(arrivals(gpu, blocks=2**31 - 1)) == [0, 2**31 - 3]
    gpu.choose_blocks([5])
    assert arrivals(gpu, blocks=5) == []


@pytest.mark.parametrize(
    ("name", "value"), [("BLOCKS", "1,"), ("BLOCKS", "first"), ("SEED", "-1"), ("SANITIZE", "no")]
)
def test_bad_setting(gpu, monkeypatch, name, value):
    monkeypatch.setenv(f"LUMINAL_EMULATOR_{name}", value)
    with pytest.raises(DriverError, match=f"INVALID_VALUE: LUMINAL_EMULATOR_{name} .*'{value}'"):
        gpu.run("")


def test_huge_buffers_keep_their_values_and_their_poison(gpu):
    count = 2**32 + 512
    source, target, fresh = (gpu.allocate(4 * count) for _ in range(3))
    gpu.call("cuMemsetD32_v2", source, 40, c_size_t(count))
    gpu.call("cuMemcpyDtoD_v2", target, source, c_size_t(4 * count))
    body = """mov.u32 %r0, %ctaid.x; mad.wide.u32 %d0, %r0, 1024, %mine;
        ld.u32 %r1, [%d0]; add.u32 %r1, %r1, %r0; st.u32 [%d0], %r1;"""
    function = gpu.load(kernel_with(body))
    gpu.choose_blocks([1, -1])
    gpu.launch(function, [target], blocks=count // 256, threads=256)

    tail = gpu.download(c_uint64(target.value + 4 * (count - 512)), np.zeros(512, np.uint32))
    assert tail.tolist() == [40] * 256 + [40 + count // 256 - 1] * 256
    with pytest.raises(DriverError, match="uninitialised read"):
        gpu.launch(function, [fresh], blocks=count // 256, threads=256)


def test_copies_and_fills_at_any_offset_agree_with_numpy(gpu):
    size, random = 300_000, np.random.default_rng(0)
    models = [np.full(size, 0xFF, np.uint8) for _ in range(2)]
    buffers = [gpu.allocate(size).value for _ in models]
    for step in range(200):
        side, length = random.integers(2), int(random.integers(1, size // 2))
        to, start = (int(n) for n in random.integers(0, size // 2, 2))
        word = random.integers(0, 256, 4, np.uint8)
        if step % 4 == 0:
            to, values = to & ~3, np.tile(word, length // 4)
            pointer, value = c_uint64(buffers[side] + to), int(word.view(np.int32)[0])
            gpu.call("cuMemsetD32_v2", pointer, value, c_size_t(length // 4))
        elif step % 4 == 1:
            values = np.resize(word[: random.integers(1, 5)], length)
            gpu.call(
                "cuMemcpyHtoD_v2", c_uint64(buffers[side] + to), values.ctypes, c_size_t(length)
            )
        else:
            values = models[1 - side][start : start + length]
            pointers = c_uint64(buffers[side] + to), c_uint64(buffers[1 - side] + start)
            gpu.call("cuMemcpyDtoD_v2", *pointers, c_size_t(length))
        models[side][to : to + len(values)] = values
        got = gpu.download(c_uint64(buffers[side] + start), np.zeros(size - start, np.uint8))
        np.testing.assert_array_equal(got, models[side][start:])


def test_overlapping_copy_is_refused(gpu):
    buffer = gpu.allocate(16)
    gpu.call("cuMemcpyDtoD_v2", c_uint64(buffer.value + 8), buffer, c_size_t(8))
    with pytest.raises(DriverError, match="overlap"):
        gpu.call("cuMemcpyDtoD_v2", c_uint64(buffer.value + 7), buffer, c_size_t(8))
