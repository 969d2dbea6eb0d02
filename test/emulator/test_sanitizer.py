"""Races, unwritten memory and early uses of a copy: each faulty kernel has a correct twin."""

from ctypes import c_size_t, c_uint64

import numpy as np
import pytest
from emulator_driver import DriverError, kernel_with

SEEDS = (1, 2, 3, 4, 5)
BARRIER, WARP_BARRIER = "bar.sync 0;", "bar.warp.sync -1;"
# %r10 is the thread's word of shared memory, %r11 that of its neighbour in the warp, and %r12 that
# of a thread in the other warp. All are zero. %p1 holds in thread 0, and %p2 in the first warp.
IN_BLOCK = """mov.u32 %r9, dynamic; mad.lo.u32 %r10, %t, 4, %r9; st.shared.u32 [%r10], 0;
    xor.b32 %r11, %r10, 4; xor.b32 %r12, %r10, 128; add.u32 %r13, %t, 1;
    setp.eq.u32 %p1, %t, 0; setp.lt.u32 %p2, %t, 32; bar.sync 0;"""
WRITE, READ_OWN = "st.shared.u32 [%r10], %r13;", "ld.shared.u32 %r0, [%r10];"
READ_NEAR, READ_FAR = "ld.shared.u32 %r0, [%r11];", "ld.shared.u32 %r0, [%r12];"
READ_ONE, WRITE_ONE = "@%p2 ld.shared.u32 %r0, [dynamic];", "@%p0 st.shared.u32 [dynamic], 1;"
COPY = "cp.async.ca.shared.global [%r10], [%mine], 4;"
COMMIT, WAIT = "cp.async.commit_group;", "cp.async.wait_all;"
MATRIX = (
    "and.b32 %r1, %r10, -16; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0,%r1,%r2,%r3}, [%r1];"
)
SPIN = "L: ld.acquire.cta.shared.u32 %r0, [dynamic+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra L;"

# A kernel with a `$`, what makes it correct, what makes it faulty, and the error.
BLOCK_HAZARDS = {
    "read after write": (WRITE + "$" + READ_FAR, BARRIER, "", "race: .* with no barrier"),
    "write after read": (READ_FAR + "$" + WRITE, BARRIER, "", "race: .* with no barrier"),
    "warp barrier for two warps": (WRITE + "$" + READ_FAR, BARRIER, WARP_BARRIER, "race"),
    "lanes of a warp": (WRITE + "$" + READ_NEAR, WARP_BARRIER, "", "with no bar.warp.sync"),
    "a shuffle orders nothing": (
        WRITE + "$" + READ_NEAR,
        WARP_BARRIER,
        "shfl.sync.idx.b32 %r0, %t, 0, 31, -1;",
        "race",
    ),
    "half a warp's barrier": (
        WRITE + "and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1; bar.warp.sync %r1;"
        "xor.b32 %r2, %r10, $; ld.shared.u32 %r0, [%r2];",
        32,
        64,
        "race",
    ),
    "the last of many readers writes": (
        "ld.shared.u32 %r0, [dynamic]; setp.eq.u32 %p0, %t, 63; $ @%p0 st.shared.u32 [dynamic], 1;",
        BARRIER,
        WARP_BARRIER,
        "race",
    ),
    **{
        f"lane {lane} writes what its warp {when}": (
            f"setp.eq.u32 %p0, %t, {lane};" + "$".join(accesses),
            WARP_BARRIER,
            "",
            "with no bar.warp.sync",
        )
        for lane in (0, 7, 31)
        for when, accesses in [
            ("has read", (READ_ONE, WRITE_ONE)),
            ("reads", (WRITE_ONE, READ_ONE)),
        ]
    },
    "only the outer lanes have met the writer": (
        "setp.eq.u32 %p0, %t, 0;" + WRITE_ONE + "shl.b32 %r1, 1, %t; and.b32 %r1, %r1, $;"
        "setp.ne.u32 %p0, %r1, 0; @%p0 bar.warp.sync $;" + READ_ONE,
        -1,
        "0x80000001",
        "race",
    ),
    "different values": ("st.shared.u32 [dynamic], $;", 7, "%t", "race: .* and a write"),
    "a value for each warp": (
        "shr.u32 %r1, %t, $; st.shared.v2.u32 [dynamic], {1, %r1};",
        6,
        5,
        "race",
    ),
    "a change after equal values": (
        "st.shared.u32 [dynamic], 7; $ @%p1 st.shared.u32 [dynamic], 8;",
        BARRIER,
        "",
        "race",
    ),
    "one byte of a vector": (
        "@%p1 st.shared.v2.u64 [dynamic], {1, 1}; @!%p2 ld.shared.u8 %r0, [dynamic+$];",
        16,
        15,
        "race",
    ),
    "atomics and a load": (
        "red.shared.add.u32 [dynamic], 1; $ setp.eq.u32 %p0, %t, 31;"
        "@%p0 ld.shared.u32 %r0, [dynamic];",
        BARRIER,
        "",
        "race",
    ),
    "ldmatrix after a store": (WRITE + "$" + MATRIX + WRITE, WARP_BARRIER, "", "race"),
    "named barrier": (
        "@%p2 bra P; bar.sync 1, 64;" + READ_FAR + "ret; P: $",
        WRITE + "bar.arrive 1, 64;",
        "bar.arrive 1, 64;" + WRITE,
        "race",
    ),
    "a barrier for each warp": (
        WRITE + "shr.u32 %r1, %t, 5; bar.sync %r1, 32; $",
        READ_NEAR,
        READ_FAR,
        "race",
    ),
    "flag in shared memory": (
        "@%p1 st.shared.u32 [dynamic], 9; @%p1 st.$.cta.shared.u32 [dynamic+4], 1;"
        + SPIN
        + "ld.shared.u32 %r0, [dynamic];",
        "release",
        "relaxed",
        "race",
    ),
    "global memory in a block": (
        "st.u32 [%mine], %r13; $ ld.u32 %r0, [%data];",
        BARRIER,
        WARP_BARRIER,
        "race: .* allocation",
    ),
    "unwritten shared memory": (
        "ld.shared.u32 %r0, [dynamic+$];",
        252,
        256,
        "uninitialised read: .* 256 of shared",
    ),
    "half-written word": (
        "st.shared.$ [dynamic+256], 1; bar.sync 0; ld.shared.u32 %r0, [dynamic+256];",
        "u32",
        "u16",
        "uninitialised read",
    ),
    "atomic on unwritten memory": ("red.shared.add.u32 [dynamic+$], 1;", 0, 256, "uninitialised"),
    "no wait": (COPY + "$" + READ_OWN, WAIT, COMMIT, "use before wait"),
    "a barrier is no wait": (COPY + "$" + BARRIER + READ_FAR, WAIT, "", "use before wait"),
    "wait for too few groups": (
        COPY + COMMIT + "cp.async.wait_group $;" + READ_OWN,
        0,
        1,
        "use before wait",
    ),
    "uncommitted copy": (
        COPY + "$ cp.async.wait_group 0;" + READ_OWN,
        COMMIT,
        "",
        "use before wait",
    ),
    "wait after the barrier": (
        COPY + "$" + READ_FAR,
        WAIT + BARRIER,
        BARRIER + WAIT,
        "race|use before wait",
    ),
    "refill while others read": (READ_FAR + "$" + COPY + WAIT, BARRIER, "", "race"),
    "store over a copy": (COPY + "$ st.shared.u32 [%r10], 999;", WAIT, "", "use before wait"),
    "copies of different values": (
        "cp.async.ca.shared.global [dynamic], [$], 4;" + WAIT + BARRIER + READ_FAR,
        "%data",
        "%mine",
        "use before wait",
    ),
    "source overwritten": (
        COPY + "$ st.u32 [%mine], 999;" + WAIT,
        WAIT,
        "",
        "source was overwritten",
    ),
    "read-only load": ("st.u32 [%mine], 1; ld.global$.u32 %r0, [%mine];", "", ".nc", "stale read"),
}

# %r10 is the block, and %p1 holds in block 0. The first word is a flag or counter, zero at first.
IN_GRID = "mov.u32 %r10, %ctaid.x; setp.eq.u32 %p1, %r10, 0; add.u32 %r13, %r10, 100;"


def message(send="st.release.gpu.u32 [%data], 1;", poll="ld.acquire.gpu", after_poll=""):
    return f"""@%p1 st.u32 [%data+4], 42; @!%p1 bra L; {send} ret;
        L: {poll}.u32 %r0, [%data]; setp.eq.u32 %p0, %r0, 0; @%p0 bra L; {after_poll}
        ld.u32 %r0, [%data+4];"""


RELAXED_SEND = "st.relaxed.gpu.u32 [%data], 1;"
LAST_BLOCK_READS = """mad.wide.u32 %d0, %r10, 4, %data; st.u32 [%d0+16], %r13;
    atom.$.add.u32 %r0, [%data], 1; setp.eq.u32 %p0, %r0, 3;
    @%p0 ld.v4.u32 {%r0, %r1, %r2, %r3}, [%data+16];"""
ACROSS = "race: .* of block .* with no release and acquire"
GRID_HAZARDS = {
    "equal stores": ("st.u32 [%data], $;", 5, "%r13", ACROSS),
    "either store may win": (
        "st$.u32 [%data], %r13;",
        ".relaxed.gpu",
        "",
        "must be st.relaxed.gpu",
    ),
    "volatile stores": ("st.$.u8 [%data], %r13;", "volatile", "weak", ACROSS),
    "atomics of a block's scope": ("red.$.add.u32 [%data], 1;", "gpu", "cta", ACROSS),
    "load beside atomics": (
        "red.add.u32 [%data], 1; ld$.u32 %r0, [%data];",
        ".relaxed.gpu",
        "",
        ACROSS,
    ),
    "first guess of a swap": (
        "ld.u32 %r0, [%data+$]; atom.cas.b32 %r1, [%data], %r0, 1; red.add.u32 [%data+4], 1;",
        0,
        4,
        ACROSS,
    ),
    "overwriting what others read": (
        "ld.u32 %r0, [%data]; @%p1 st.u32 [%data+$], 1;",
        4,
        0,
        ACROSS,
    ),
    "no release": (message(send="st.$.gpu.u32 [%data], 1;"), "release", "relaxed", ACROSS),
    "no acquire": (message(poll="ld.$.gpu"), "acquire", "relaxed", ACROSS),
    "plain poll": (message(poll="ld$"), ".acquire.gpu", "", ACROSS),
    "fence to release": (message(send="$" + RELAXED_SEND), "fence.release.gpu;", "", ACROSS),
    "fence of a block's scope": (message(send="membar.$;" + RELAXED_SEND), "gl", "cta", ACROSS),
    "fence of the wrong kind": (
        message(send="fence.$.gpu;" + RELAXED_SEND),
        "sc",
        "acquire",
        ACROSS,
    ),
    "store after the fence": (
        message(send="membar.gl; st.u32 [%data+$], 7;" + RELAXED_SEND),
        8,
        4,
        ACROSS,
    ),
    "fence to acquire": (
        message(poll="ld.volatile", after_poll="$"),
        "fence.acq_rel.gpu;",
        "",
        ACROSS,
    ),
    "last block reads": (LAST_BLOCK_READS, "acq_rel.gpu", "release.gpu", ACROSS),
}


def check_twins(gpu, start, hazard, seed, **launch):
    body, correct, faulty, expected = hazard
    gpu.set_seed(seed)
    gpu.run(start + body.replace("$", str(correct)), np.arange(64, dtype=np.uint32), **launch)
    with pytest.raises(DriverError, match=f"LAUNCH_FAILED: kernel k, block .*({expected})"):
        gpu.run(start + body.replace("$", str(faulty)), np.arange(64, dtype=np.uint32), **launch)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", BLOCK_HAZARDS)
def test_hazard_in_a_block(gpu, name, seed):
    check_twins(gpu, IN_BLOCK, BLOCK_HAZARDS[name], seed, threads=64, shared=512)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", GRID_HAZARDS)
def test_hazard_between_blocks(gpu, name, seed):
    check_twins(gpu, IN_GRID, GRID_HAZARDS[name], seed, blocks=4, threads=1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("side", ["sender", "receiver"])
def test_one_thread_releases_or_acquires_for_its_block_after_a_barrier(gpu, side, seed):
    barriers = {"sender": BARRIER, "receiver": BARRIER, side: "$"}
    body = f"""setp.eq.u32 %p2, %t, 0; @!%p1 bra RECEIVE;
        @!%p2 st.u32 [%mine], 7; {barriers["sender"]} @%p2 st.release.gpu.u32 [%data], 1; ret;
        RECEIVE: @!%p2 bra READ;
        L: ld.acquire.gpu.u32 %r0, [%data]; setp.eq.u32 %p0, %r0, 0; @%p0 bra L;
        READ: {barriers["receiver"]} @!%p2 ld.u32 %r0, [%mine];"""
    check_twins(gpu, IN_GRID, (body, BARRIER, WARP_BARRIER, ACROSS), seed, blocks=3, threads=64)


def test_race_names_both_accesses(gpu):
    body = "setp.eq.u32 %p0, %t, 3; @%p0 st.u32 [%data+8], 1;\nld.u16 %h0, [%data+10];"
    with pytest.raises(DriverError) as caught:
        gpu.run(body)
    assert str(caught.value) == (
        "CUDA_ERROR_LAUNCH_FAILED: kernel k, block (0, 0, 0), thread (0, 0, 0), PTX line 10 "
        "(ld.u16 %h0, [%data+10];): race: 2-byte load at offset 10 of an allocation of 128 bytes, "
        "and a write by thread (3, 0, 0) at PTX line 9, with no bar.warp.sync between them"
    )


def test_shared_memory_is_unwritten_for_each_block(gpu):
    body = """atom.add.u32 %r0, [%data], 1; setp.eq.u32 %p0, %r0, 0;
        @%p0 st.shared.u32 [dynamic], 1; ld.shared.u32 %r0, [dynamic];"""
    gpu.run(body, blocks=1, threads=1, shared=4)
    with pytest.raises(DriverError, match="uninitialised read"):
        gpu.run(body, blocks=2, threads=1, shared=4)


@pytest.mark.parametrize("writer", ["host", "fill", "kernel", "copy"])
def test_global_memory_is_unwritten_until_something_writes_it(gpu, writer):
    buffer = gpu.allocate(16)
    if writer == "host":
        gpu.call("cuMemcpyHtoD_v2", buffer, b"sixish", c_size_t(6))
    elif writer == "kernel":
        store = "mad.wide.u32 %d0, %t, 1, %data; st.u8 [%d0], %t;"
        gpu.launch(gpu.load(kernel_with(store)), [buffer], threads=6)
    else:
        gpu.call("cuMemsetD16_v2", buffer, 1, c_size_t(3))
    if writer == "copy":
        source, buffer = buffer, gpu.upload(np.zeros(16, np.uint8))
        gpu.call("cuMemcpyDtoD_v2", buffer, source, c_size_t(16))

    gpu.launch(gpu.load(kernel_with("ld.u32 %r0, [%data]; ld.u16 %h0, [%data+4];")), [buffer])
    with pytest.raises(DriverError, match="uninitialised read: 4-byte load at offset 4 of an"):
        gpu.launch(gpu.load(kernel_with("ld.u32 %r0, [%data+4];")), [buffer])


def test_launches_are_ordered(gpu):
    function = gpu.load(
        kernel_with("ld.u32 %r0, [%mine]; add.u32 %r0, %r0, 1; st.u32 [%mine], %r0;")
    )
    buffer = gpu.upload(np.zeros(33, np.uint32))
    gpu.launch(function, [buffer])
    gpu.launch(function, [c_uint64(buffer.value + 4)])
    assert gpu.download(buffer, np.zeros(33, np.uint32)).tolist() == [1] + [2] * 31 + [1]
