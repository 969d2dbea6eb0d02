"""Reading ptxas's report and nvdisasm's listing."""

import luminal
import pytest
from machine_code import Loop, assemble, find_main_loop

HMMA, HGMMA = "HMMA.16816.F32.BF16 R4, R8, R12, R4", "HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4], R24"


def listing(*lines):
    """A number is a label, and a pair is a predicate and a jump to one."""

    def spell(line):
        if isinstance(line, int):
            return f".L_x_{line}:"
        text = f"{line[0]} BRA `(.L_x_{line[1]})" if isinstance(line, tuple) else line
        return f"        /*00a0*/   {text} ;"

    return "\n".join(map(spell, lines))


@pytest.mark.parametrize(
    ("lines", "loop"),
    [
        ([HMMA, 0, "FADD R0, R0, R1", ("@P0", 0), "EXIT"], None),
        ([0, HMMA, 1, HMMA, HMMA, ("@P0", 1), HMMA, ("@P1", 0)], Loop(3, 2 * 4096)),
        ([0, HMMA, ("@P0", 0), 1, HMMA, "NOP", HMMA, ("@P0", 1)], Loop(4, 2 * 4096)),
        ([0, ("@P1", 2), 1, HGMMA, ("@P0", 0), "EXIT", 2, ("@P1", 2), ("", 1)], Loop(3, 131072)),
    ],
    ids=["none", "innermost", "most work", "a wait out of line"],
)
def test_the_main_loop(lines, loop):
    assert find_main_loop(listing(*lines)) == loop


def kernel(name, body, limits=""):
    return f""".visible .entry {name}(.param .u64 data) {limits} {{
      .reg .b64 %data; .reg .f32 %f<64>;
      ld.param.u64 %data, [data]; {body} ret; }}"""


def test_spills_and_serialised_wgmma_are_seen(tmp_path):
    loads = "".join(f"ld.volatile.global.f32 %f{i}, [%data+{4 * i}];" for i in range(64))
    stores = "".join(f"st.volatile.global.f32 [%data], %f{i};" for i in range(64))
    product = (
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %data, %data,"
        " 1, 1, 1, 0, 0;"
    )
    # An accumulator is read while its product is in flight.
    meddling = (
        f"{loads} wgmma.fence.sync.aligned; {product} st.volatile.global.f32 [%data], %f0;"
        f"{product} wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {stores}"
    )
    ptx = ".version 8.0\n.target sm_90a\n.address_size 64\n" + "\n".join(
        [
            kernel("roomy", loads + stores),
            kernel("cramped", loads + stores, ".maxnreg 32"),
            kernel("meddling", meddling),
        ]
    )
    kernels, _ = assemble(ptx, "sm_90a", tmp_path / "kernels")
    assert kernels["roomy"].registers > 64 and kernels["cramped"].registers == 32
    assert [name for name, each in kernels.items() if each.spill_bytes] == ["cramped"]
    assert [name for name, each in kernels.items() if each.stack_bytes] == ["cramped"]
    assert [name for name, each in kernels.items() if each.serialised_wgmma] == ["meddling"]


def test_a_mask_on_rounded_accumulators_does_not_serialise_their_matmul(tmp_path):
    x, head = (
        luminal.input(name, (rows, 768), "bf16") for name, rows in (("x", 8192), ("w", 50257))
    )
    padded = luminal.pad(x @ head.T, (0, 0), (0, 47))
    ptx = luminal.build([x, head], padded)._compile({"chip": "sm_90a", "emit": "ptx"}).decode()
    (compiled,) = assemble(ptx, "sm_90a", tmp_path / "kernels")[0].values()
    assert "wgmma" in ptx and "cvt.rn.bf16.f32" not in ptx and not compiled.serialised_wgmma
