"""What loading, launching and describing a tensor refuse on sm_90, and small instructions."""

from ctypes import c_int

import numpy as np
import pytest
from emulator_driver import DriverError, kernel_with

ALLOWS_LARGE_CLUSTERS = 14
PRODUCT = "wgmma.mma_async.sync.aligned.$.f32.f16.f16 {%r0,%r1,%r2,%r3}, %d0, %d0, 1, 1, 1, 0, 0;"
DECREASE = "setmaxnreg.dec.sync.aligned.u32 $;"


def load(gpu, body="", target="sm_90a", directives=""):
    return gpu.load(kernel_with(body, target=target, directives=f" {directives}"))


@pytest.mark.parametrize(
    ("body", "lacking", "having"),
    [
        ("wgmma.fence.sync.aligned;", "sm_90", "sm_90a"),
        (DECREASE.replace("$", "24"), "sm_90", "sm_90a"),
        *(
            (body, "sm_89", "sm_90")
            for body in [
                "cp.async.bulk.commit_group;",
                "mbarrier.try_wait.parity.shared.b64 %p0, [dynamic], 0;",
                "mbarrier.arrive.expect_tx.shared.b64 _, [dynamic], 16;",
                "stmatrix.sync.aligned.m8n8.x1.shared.b16 [dynamic], {%t};",
                "elect.sync _|%p0, -1;",
                "fence.proxy.async;",
                "fence.acq_rel.cluster;",
                "prefetch.tensormap [%data];",
                "barrier.cluster.arrive;",
                "ld.shared::cluster.u32 %r0, [%t];",
                "mapa.u64 %d0, %d0, 0;",
                "mov.u32 %r0, %clusterid.x;",
            ]
        ),
    ],
)
def test_instruction_needs_its_target(hopper, body, lacking, having):
    load(hopper, body, having, ".maxnreg 32")
    with pytest.raises(DriverError, match=rf"INVALID_PTX: PTX line 9: .*needs \.target {having}"):
        load(hopper, body, lacking, ".maxnreg 32")


@pytest.mark.parametrize(
    ("body", "correct", "faulty", "message"),
    [
        (PRODUCT, "m64n8k16", "m64n8k8", "the shape must be m64nNk16"),
        (PRODUCT, "m64n8k16", "m64n12k16", "a multiple of 8"),
        (PRODUCT, "m64n8k16", "m64n16k16", "expected 8 elements but found 4"),
        (PRODUCT.replace("$", "m64n8k16").replace("0;", "$;"), 1, 2, "expected 0 or 1"),
        (DECREASE, 24, 16, "from 24 to 256"),
        (DECREASE, 256, 264, "from 24 to 256"),
        (DECREASE, 40, 44, "a multiple of 8"),
        ("mbarrier.arrive.shared::cluster.b64 $, [%t];", "_", "%d0", "does not know this form"),
        ("ld.u32 %r0, [%data$];", "", ", {0}", "takes no coordinates"),
        ("cp.async.bulk.prefetch.tensor.2d.L2.global [%d0, {0$}];", ", 0", "", "2 coordinates"),
    ],
)
def test_malformed_instruction(hopper, body, correct, faulty, message):
    load(hopper, body.replace("$", str(correct)), directives=".maxnreg 32")
    with pytest.raises(DriverError, match=f"INVALID_PTX: .*{message}"):
        load(hopper, body.replace("$", str(faulty)), directives=".maxnreg 32")


def test_setmaxnreg_needs_a_known_count_at_entry(hopper):
    body = DECREASE.replace("$", "24")
    load(hopper, body, directives=".reqntid 128 .minnctapersm 1")
    with pytest.raises(DriverError, match="ptxas ignores setmaxnreg"):
        load(hopper, body, directives=".reqntid 128")


def test_clusters_need_sm_90(gpu):
    with pytest.raises(DriverError, match=r"clusters need \.target sm_90"):
        load(gpu, target="sm_80", directives=".reqnctapercluster 2")
    with pytest.raises(DriverError, match=r"INVALID_CLUSTER_SIZE: .* at most 1 blocks"):
        gpu.run("", blocks=2, cluster=2)


@pytest.mark.parametrize(
    ("directives", "correct", "faulty", "message"),
    [
        (".reqnctapercluster 2", (4, None), (3, None), r"must divide the grid, \(3, 1, 1\)"),
        (".reqnctapercluster 2", (4, 2), (4, 4), r"\.reqnctapercluster asks for \(2, 1, 1\)"),
        (".explicitcluster", (2, 2), (2, None), "must give the cluster's shape"),
        (".maxclusterrank 2", (4, 2), (4, 4), "at most 2 blocks"),
        ("", ((2, 4), (1, 2)), ((2, 3), (1, 2)), "must divide the grid"),
        ("", (2, 1), (2, 0), "must divide the grid"),
        ("", (16, 8), (16, 16), "at most 8 blocks"),
    ],
)
def test_cluster_shape(hopper, directives, correct, faulty, message):
    function, data = load(hopper, directives=directives), np.zeros(32, np.uint32)
    hopper.launch(function, [data], correct[0], cluster=correct[1])
    with pytest.raises(DriverError, match=f"INVALID_CLUSTER_SIZE: kernel k: .*{message}"):
        hopper.launch(function, [data], faulty[0], cluster=faulty[1])


def test_sixteen_blocks_after_opting_in(hopper):
    function = load(hopper, "mov.u32 %r0, %cluster_ctarank; red.add.u32 [%mine], %r0;")
    hopper.call("cuFuncSetAttribute", function, ALLOWS_LARGE_CLUSTERS, 1)
    assert hopper.get(c_int, "cuFuncGetAttribute", ALLOWS_LARGE_CLUSTERS, function).value == 1
    data = np.zeros(32, np.uint32)
    hopper.launch(function, [data], 16, cluster=16)
    np.testing.assert_array_equal(data, sum(range(16)))


@pytest.mark.parametrize(
    ("name", "correct", "faulty", "message"),
    [
        ("misalignment", 64, 32, "multiple of 64 bytes in the host's memory"),
        ("type", 7, 16, "tensorDataType is 16"),
        ("type", 11, 12, "NOT_SUPPORTED"),
        ("rank", 1, 0, "tensorRank is 0"),
        ("rank", 2, 6, "tensorRank is 6"),
        ("address", 16, 8, "globalAddress is 8 but must be a multiple of 16"),
        ("sizes", [1, 1], [1, 0], r"globalDim\[1\] is 0"),
        ("sizes", [2**32, 1], [2**32 + 1, 1], r"globalDim\[0\]"),
        ("strides", [144], [136], r"globalStrides\[0\] is 136 but must be a multiple of 16"),
        ("strides", [2**40 - 16], [2**40], r"globalStrides\[0\]"),
        ("steps", [1, 8], [1, 9], r"elementStrides\[1\] is 9"),
        ("steps", [1, 1], [0, 1], r"elementStrides\[0\] is 0"),
        ("interleave", 0, 1, "NOT_SUPPORTED"),
        ("promotion", 3, 4, "l2Promotion is 4"),
        ("fill", 0, 1, "oobFill is 1"),
        ("box", (256, 8), (257, 8), r"boxDim\[1\] is 257"),
        ("box", (1, 4), (0, 4), r"boxDim\[1\] is 0"),
        ("box", (8, 4), (8, 6), "in bytes is 24 but must be a multiple of 16"),
        ("swizzle", 64, 32, "with this swizzle, is 64 but must be from 16 to 32"),
    ],
)
def test_tensor_map_limits(hopper, name, correct, faulty, message):
    valid = {"address": hopper.allocate(8192), "shape": (64, 32), "box": (8, 16)}
    hopper.tensor_map(**valid | {name: correct})
    with pytest.raises(DriverError, match=message):
        hopper.tensor_map(**valid | {name: faulty})


def test_tensor_maps_need_sm_90(gpu):
    with pytest.raises(DriverError, match=r"NOT_SUPPORTED: .* compute capability 90"):
        gpu.tensor_map(gpu.allocate(64), (16,), (4,))


def fetch_box(gpu, tensor_map, corner):
    """The 32 words that a load leaves in shared memory. The map is in global memory."""
    body = f"""ld.param.u64 %d0, [map]; elect.sync _|%p1, -1;
        @%p1 mbarrier.init.shared.b64 [dynamic+128], 1; bar.sync 0;
        @%p1 mbarrier.arrive.expect_tx.shared.b64 _, [dynamic+128], 128;
        @%p1 cp.async.bulk.tensor.2d.shared::cta.global.tile.mbarrier::complete_tx::bytes
            [dynamic], [%d0, {{{corner}}}], [dynamic+128];
        L: mbarrier.try_wait.parity.shared.b64 %p0, [dynamic+128], 0, 1000; @!%p0 bra L;
        mov.u32 %r0, dynamic; mad.lo.u32 %r0, %t, 4, %r0; ld.shared.u32 %r0, [%r0];
        st.u32 [%mine], %r0;"""
    function = gpu.load(kernel_with(body, target="sm_90", parameters=", .param .u64 map"))
    box = np.zeros((4, 8), np.float32)
    gpu.launch(function, [box, np.array(tensor_map)], shared=136)
    return box


def test_a_box_of_tf32_rounds_to_the_nearest_even(hopper):
    ulp = 2.0**-10
    given = [1 + ulp / 2, 1 + 3 * ulp / 2, 1 + 0.6 * ulp, -2 + ulp / 4, 1.25, np.inf, np.nan, 0]
    rounded = [1, 1 + 2 * ulp, 1 + ulp, -2, 1.25, np.inf, np.nan, 0]
    tensor_map = hopper.tensor_map(hopper.upload(np.float32([given] * 4)), (4, 8), (4, 8), type=11)
    np.testing.assert_array_equal(fetch_box(hopper, tensor_map, "0, 0"), [rounded] * 4)


def test_a_box_with_steps_and_nan_outside(hopper):
    x = np.arange(96, dtype=np.float32).reshape(8, 12)
    tensor_map = hopper.tensor_map(hopper.upload(x), x.shape, (10, 8), type=7, steps=[1, 3], fill=1)
    expected = np.pad(x, (0, 4), constant_values=np.nan)[1:11:3, 8:16]
    np.testing.assert_array_equal(fetch_box(hopper, tensor_map, "8, 1"), expected)
    assert hopper.counters()["global_load_bytes"] == 3 * 16


@pytest.mark.parametrize(
    ("allocate", "swizzle", "message"),
    [
        (lambda gpu: gpu.upload(np.zeros(24, np.float32)), 0, "out of bounds: a bulk copy"),
        (lambda gpu: gpu.allocate(128), 0, "uninitialised read"),
        (lambda gpu: gpu.upload(np.zeros(32, np.float32)), 64, "narrower than its swizzle"),
    ],
)
def test_a_box_that_cannot_be_read(hopper, allocate, swizzle, message):
    tensor_map = hopper.tensor_map(allocate(hopper), (4, 8), (4, 8), swizzle=swizzle)
    with pytest.raises(DriverError, match=message):
        fetch_box(hopper, tensor_map, "0, 0")


def test_a_damaged_tensor_map(hopper):
    tensor_map = hopper.tensor_map(hopper.upload(np.zeros(32, np.float32)), (4, 8), (4, 8))
    tensor_map[88] ^= 1
    with pytest.raises(DriverError, match="did not make this tensor map"):
        fetch_box(hopper, tensor_map, "0, 0")


def test_a_wait_that_nothing_ends_gives_false(gpu):
    """One bit for each test: before the arrivals, then after them by state and by each parity."""
    tests = [
        ".shared.b64 %p0, [dynamic], %d0",
        *(f".parity.shared.b64 %p0, [dynamic], {n}" for n in (0, 1)),
    ]
    record = "mbarrier.test_wait{}; selp.u32 %r1, 1, 0, %p0; mad.lo.u32 %r0, %r0, 2, %r1;"
    body = (
        "mov.u32 %r0, 1; setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [dynamic], 32;"
        + "bar.sync 0;"
        + record.format(tests[1])
        + "mbarrier.arrive.shared.b64 %d0, [dynamic];"
        + "".join(map(record.format, tests))
        + "st.u32 [%mine], %r0;"
    )
    np.testing.assert_array_equal(gpu.run(body, shared=8), 0b1_0_110)


def test_one_member_is_elected(hopper):
    body = """and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1; elect.sync %r0|%p0, %r1;
        @%p0 add.u32 %r0, %r0, 100; st.u32 [%mine], %r0;"""
    data = np.zeros((2, 16), np.uint32)
    hopper.launch(load(hopper, body), [data])
    np.testing.assert_array_equal(data, [[100] + [0] * 15, [116] + [16] * 15])


@pytest.mark.parametrize("modifier", ["", ".trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_stmatrix_undoes_ldmatrix(hopper, count, modifier):
    shape = f"sync.aligned.m8n8.x{count}{modifier}.shared.b16"
    fragments = "{" + ", ".join(f"%r{i}" for i in range(count)) + "}"
    body = f"""mov.u32 %r8, dynamic; mad.lo.u32 %r8, %t, 16, %r8; mad.wide.u32 %d0, %t, 16, %data;
        ld.v2.u64 {{%d1, %d2}}, [%d0]; st.shared.v2.u64 [%r8], {{%d1, %d2}};
        st.shared.v2.u64 [%r8+512], {{0, 0}}; bar.sync 0;
        ldmatrix.{shape} {fragments}, [%r8]; stmatrix.{shape} [%r8+512], {fragments};
        ld.shared.v2.u64 {{%d1, %d2}}, [%r8+512]; st.v2.u64 [%d0], {{%d1, %d2}};"""
    data = np.arange(1, 257, dtype=np.uint16)
    expected = np.where(data <= 64 * count, data, 0)
    hopper.launch(load(hopper, body), [data], shared=1024)
    np.testing.assert_array_equal(data, expected)
