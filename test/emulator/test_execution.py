"""Control flow, synchronisation, the memory spaces, and the counters."""

import numpy as np
import pytest

LANE = np.arange(32)
POISON = 0xFFFFFFFF


def test_lanes_meet_after_a_branch_wherever_its_sides_are_placed(gpu):
    data = gpu.run("""
        setp.lt.u32 %p0, %t, 5; mov.b32 %r0, 0;
        @%p0 bra COLD;
      JOIN:
        activemask.b32 %r1; add.u32 %r0, %r0, %r1; st.u32 [%mine], %r0; ret;
      COLD:
        mov.b32 %r0, 8; bra JOIN;""")
    np.testing.assert_array_equal(data, np.where(LANE < 5, 7, 0xFFFFFFFF))
    assert gpu.counters()["warp_instructions"] == 3 + 3 + 2 + 4


def test_lanes_leave_a_loop_at_different_times(gpu):
    data = gpu.run("""
        mov.b32 %r0, 0; mov.b32 %r1, 0;
      LOOP:
        add.u32 %r0, %r0, %r1; add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra LOOP;
        shfl.sync.bfly.b32 %r0, %r0, 31, 31, -1; st.u32 [%mine], %r0;""")
    np.testing.assert_array_equal(data, np.cumsum(LANE)[::-1])
    assert gpu.counters()["warp_instructions"] == 3 + 2 + 4 * 32 + 3


def test_a_register_keeps_what_a_guarded_write_leaves(gpu):
    data = gpu.run("""
        mov.b32 %r0, 0;
      LOOP:
        setp.eq.u32 %p0, %r0, 0; @%p0 mov.b32 %r1, %t; st.u32 [%mine], %r1;
      OTHER:
        mov.b32 %r2, 77; mov.b32 %r3, %r2; mov.b32 %r4, %r3; add.u32 %r0, %r0, %r4;
        setp.eq.u32 %p1, %r0, 0; @%p1 bra OTHER; setp.lt.u32 %p1, %r0, 200; @%p1 bra LOOP;""")
    np.testing.assert_array_equal(data, LANE)


def test_a_register_outlives_its_last_mention_in_a_loop(gpu):
    data = gpu.run("""
        mov.b32 %r0, 0; mov.b32 %r1, 3; bra TEST;
      BODY:
        add.u32 %r0, %r0, %r2; mov.b32 %r3, 1000; add.u32 %r4, %r3, %r3; add.u32 %r5, %r4, %r3;
      TEST:
        mov.b32 %r2, 5; setp.lt.u32 %p0, %r0, %t; @%p0 bra BODY;
      AGAIN:
        add.u32 %r0, %r0, %r1; mov.b32 %r6, 50; add.u32 %r7, %r6, %r6; add.u32 %r8, %r7, %r6;
        setp.lt.u32 %p1, %r0, 40; @%p1 bra AGAIN;
        st.u32 [%mine], %r0;""")
    fives = -(-LANE // 5) * 5
    np.testing.assert_array_equal(data, fives - (fives - 40) // 3 * 3)


def test_short_lived_registers_keep_their_values(gpu):
    def stretch(number):
        steps = "".join(f"add.u32 %v{i + 1}, %v{i}, 1;" for i in range(200))
        return f"""bra L{number}; L{number}:
            {{ .reg .b32 %v<201>; mov.b32 %v0, %r0; {steps} mov.b32 %r0, %v200; }}"""

    # All blocks are resident, and registers whose lives do not overlap share a row.
    meet = """red.relaxed.gpu.add.u32 [%data + 1024], 1;
      WAIT: ld.relaxed.gpu.u32 %r1, [%data + 1024]; setp.lt.u32 %p0, %r1, 12800; @%p0 bra WAIT;"""
    body = f"mov.b32 %r0, %t; {''.join(map(stretch, range(200)))} {meet} st.u32 [%mine], %r0;"
    data = gpu.run(body, np.zeros(257, np.uint32), blocks=50, threads=256)
    np.testing.assert_array_equal(data[:256], np.arange(256) + 40_000)


def test_table_branch(gpu):
    data = gpu.run("""
        rem.u32 %r1, %t, 3; TABLE: .branchtargets A, B, C; brx.idx %r1, TABLE;
        A: mov.b32 %r0, 10; bra END; B: mov.b32 %r0, 11; bra END; C: mov.b32 %r0, 12;
        END: st.u32 [%mine], %r0;""")
    np.testing.assert_array_equal(data, 10 + LANE % 3)


def test_calls_locals_and_module_variables(gpu):
    prelude = """
        .const .u32 primes[] = {2, 3, 5, 7};
        .global .u32 tens[4] = {10, 20};
        .func (.param .b32 result) pick(.param .b64 table, .param .b32 index) {
          .reg .b32 %r<2>; .reg .b64 %d; .reg .pred %p;
          ld.param.b32 %r0, [index]; st.param.b32 [result], 100;
          setp.ge.u32 %p, %r0, 4; @%p ret;
          ld.param.b64 %d, [table]; mad.wide.u32 %d, %r0, 4, %d; ld.u32 %r1, [%d];
          st.param.b32 [result], %r1; ret;
        }"""
    add_entry = """{
        .param .b64 table; .param .b32 index; .param .b32 result;
        st.param.b64 [table], %d0; st.param.b32 [index], %t;
        call (result), pick, (table, index);
        ld.param.b32 %r1, [result]; add.u32 %r0, %r0, %r1; }"""
    data = gpu.run(
        f""".local .align 16 .u32 own[4]; st.local.v4.u32 [own], {{%t, %t, %t, %t}}; mov.b32 %r0, 0;
        cvta.const.u64 %d0, primes; {add_entry}
        cvta.global.u64 %d0, tens; {add_entry}
        cvta.local.u64 %d0, own; {add_entry}
        st.u32 [%mine], %r0;""",
        prelude=prelude,
    )
    assert data.tolist() == [12, 24, 7, 10] + [300] * 28


def test_static_and_dynamic_shared_memory_do_not_overlap(gpu):
    data = gpu.run(
        """st.shared.u32 [dynamic], 1; st.shared.u32 [fixed], 2; cvta.shared.u64 %d0, dynamic;
        ld.u32 %r0, [%d0]; ld.shared.u32 %r1, [fixed]; st.v2.u32 [%data], {%r0, %r1};""",
        prelude=".shared .u32 fixed[3];",
        threads=1,
        shared=4,
    )
    assert data[:2].tolist() == [1, 2]


def test_every_thread_of_a_ragged_3d_launch_runs_once(gpu):
    index = "mov.b32 %r0, 0;" + "".join(
        f"mov.u32 %r1, %n{name}.{axis}; mov.u32 %r2, %{name}.{axis}; mad.lo.u32 %r0, %r0, %r1, %r2;"
        for name in ("ctaid", "tid")
        for axis in "zyx"
    )
    body = index + "mad.wide.u32 %d0, %r0, 4, %data; red.add.u32 [%d0], 1;"
    data = gpu.run(body, np.zeros(24 * 105, np.uint32), blocks=(2, 3, 4), threads=(7, 5, 3))
    assert (data == 1).all()


def test_barrier_counts_the_threads_that_have_not_exited(gpu):
    data = gpu.run(
        """setp.ge.u32 %p0, %t, 70; @%p0 ret;
        setp.ge.u32 %p1, %t, 10; bar.red.popc.u32 %r0, 0, %p1; st.u32 [%mine], %r0;""",
        np.zeros(128, np.uint32),
        threads=128,
    )
    assert data.tolist() == [60] * 70 + [0] * 58


def test_named_barrier_joins_a_producer_and_a_consumer(gpu):
    data = gpu.run(
        """setp.ge.u32 %p0, %t, 64; @%p0 bra PRODUCE; setp.ge.u32 %p0, %t, 32; @%p0 ret;
        bar.sync 1, 64; ld.shared.u32 %r0, [dynamic]; st.u32 [%mine], %r0; ret;
        PRODUCE: st.shared.u32 [dynamic], 42; bar.arrive 1, 64;""",
        threads=96,
        shared=4,
    )
    assert (data == 42).all()


def test_threads_of_a_warp_take_turns_at_a_lock(gpu):
    data = gpu.run(
        """TRY: atom.acquire.cta.cas.b32 %r0, [%data], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra TRY;
        ld.u32 %r1, [%data+4]; add.u32 %r1, %r1, 1; st.u32 [%data+4], %r1;
        atom.release.cta.exch.b32 %r0, [%data], 0;""",
        threads=64,
    )
    assert data[1] == 64


def test_resident_blocks_can_wait_for_each_other(gpu):
    data = gpu.run(
        """red.release.gpu.add.u32 [%data], 1;
        WAIT: ld.acquire.gpu.u32 %r0, [%data]; setp.lt.u32 %p0, %r0, 40; @%p0 bra WAIT;
        red.add.u32 [%data+4], %r0;""",
        blocks=40,
        threads=1,
    )
    assert data[1] == 1600


def test_long_loop_is_not_a_deadlock(gpu):
    data = gpu.run("""mov.b32 %r0, 0;
        LOOP: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100000; @%p0 bra LOOP;
        st.u32 [%mine], %r0;""")
    assert (data == 100000).all()


def test_fresh_memory_is_poisoned(gpu, unsanitized):
    assert np.isnan(gpu.download(gpu.allocate(16), np.zeros(8, np.float16))).all()
    data = gpu.run(
        """ld.shared.u32 %r0, [dynamic]; st.shared.u32 [dynamic], 0; st.u32 [%data], %r0;""",
        blocks=2,
        shared=4,
    )
    assert data[0] == POISON


@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        ("", [POISON, POISON, POISON]),
        ("cp.async.wait_group 2;", [POISON, POISON, POISON]),
        ("cp.async.wait_group 1;", [1, POISON, POISON]),
        ("cp.async.wait_group 0;", [1, 2, POISON]),
        ("cp.async.wait_all;", [1, 2, 3]),
    ],
)
def test_async_copies_land_at_the_wait_that_covers_them(gpu, unsanitized, wait, expected):
    data = gpu.run(
        f"""st.shared.v4.u32 [dynamic], {{0, 0, 0, 0}};
        cp.async.ca.shared.global [dynamic], [%data], 4; cp.async.commit_group;
        cp.async.ca.shared.global [dynamic+4], [%data+4], 4; cp.async.commit_group;
        cp.async.ca.shared.global [dynamic+8], [%data+8], 4; {wait}
        ld.shared.v4.u32 {{%r0, %r1, %r2, %r3}}, [dynamic];
        st.v4.u32 [%data+16], {{%r0, %r1, %r2, %r3}};""",
        np.arange(1, 9, dtype=np.uint32),
        threads=1,
        shared=16,
    )
    assert data[4:7].tolist() == expected


@pytest.mark.parametrize(
    ("source", "expected", "loaded"),
    [
        ("[%data+16], 16, 6", [0xAAAAAAAA, 0xAAAA, 0, 0], 6),
        ("[%data+4096], 16, 0", [0] * 4, 0),
        ("[%data+4096], 16, %p0", [0] * 4, 0),
    ],
)
def test_async_copy_reads_only_its_source_size(gpu, source, expected, loaded):
    data = gpu.run(
        f"""mov.pred %p0, 1; cp.async.cg.shared.global [dynamic], {source}; cp.async.wait_all;
        ld.shared.v4.u32 {{%r0, %r1, %r2, %r3}}, [dynamic];
        st.v4.u32 [%data], {{%r0, %r1, %r2, %r3}};""",
        np.full(6, 0xAAAAAAAA, np.uint32),
        threads=1,
        shared=16,
    )
    assert data[:4].tolist() == expected
    assert gpu.counters()["global_load_bytes"] == loaded


def test_counters_are_exact(gpu, unsanitized):
    gpu.run(
        """setp.lt.u32 %p0, %t, 5; @%p0 ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%data];
        st.u16 [%mine], 1; @%p0 red.global.add.u64 [%data], 1;
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
            {%r0, %r1, %r2, %r3}, {%t, %t, %t, %t}, {%t, %t}, {%r0, %r1, %r2, %r3};""",
        np.zeros(64, np.uint32),
        blocks=3,
        threads=64,
    )
    assert gpu.counters() == {
        "warp_instructions": 3 * 2 * (3 + 5 + 1),
        "mma_flops": 3 * 2 * (2 * 16 * 8 * 16),
        "global_load_bytes": 3 * 5 * (16 + 8),
        "global_store_bytes": 3 * (64 * 2 + 5 * 8),
        "bank_conflicts": 0,
    }


WORD, PAIR = "ld.shared.b32 %r0, [%r9]", "st.shared.b64 [%r9], %data"
QUAD = "ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9]"
MATRICES = "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}, [%r9]"


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [
        ("ld.shared.u8 %r0, [%r9]", 1, 0),
        (WORD, 0, 0),
        (WORD, 4, 0),
        (WORD, 8, 1),
        (WORD, 128, 31),
        (WORD, 132, 0),
        (PAIR, 8, 0),
        (PAIR, 16, 2),
        (QUAD, 16, 0),
        (QUAD, 64, 4 * 3),
        (MATRICES, 128, 2 * 7),
        (MATRICES, 144, 0),
        ("cp.async.cg.shared.global [%r9], [%data], 16", 32, 4),
    ],
)
def test_bank_conflicts(gpu, unsanitized, access, stride, conflicts):
    gpu.run(f"mov.u32 %r9, dynamic; mad.lo.u32 %r9, %t, {stride}, %r9; {access};", shared=8192)
    assert gpu.counters()["bank_conflicts"] == conflicts


def test_a_loop_that_sleeps_and_counts_is_not_a_deadlock(gpu):
    body = """mov.u32 %r0, 0;
      again: nanosleep.u32 20; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 300; @%p0 bra again;
      st.u32 [%mine], %r0;"""
    assert (gpu.run(body) == 300).all()
