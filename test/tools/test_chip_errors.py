"""Kernels that ask for what their chip lacks are an error, however far they are lowered."""

import re

import pytest
from luminal._graphs import Program, argument, f16, layers
from tool_runner import Tools

TILE_PASSES = ["tile", "tensor-cores", "lay-out", "pipeline", "prefetch", "allocate-shared"]


def product_for(tools: Tools, chip: str, *passes: str) -> str:
    x, w = argument((256, 256), f16), argument((256, 256), f16)
    path = tools.write(Program([x, w], [layers.linear(x, w)]).mlir())
    search = f"--luminal-search=chip={chip} sm-count=1 search=greedy"
    tools.call("luminal-opt", path, search, *passes, "-o", "kernels.mlir")
    return (tools.folder / "kernels.mlir").read_text()


def refusal(tools: Tools, text: str, chip: str) -> str:
    path = tools.write(re.sub(r'luminal.chip = "\w+"', f'luminal.chip = "{chip}"', text))
    emit = "--emit=metal" if chip == "apple" else "--emit=bundle"
    return tools.call("luminal-compile", path, emit, status=1)


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize(
    ("planned", "chip", "lack"),
    [
        ("sm_90a", "sm_80", "wgmma"),
        ("sm_90a", "sm_90", "wgmma"),
        ("sm_90a", "apple", "wgmma"),
        ("apple", "sm_80", "simdgroup"),
        ("sm_80", "apple", "mma.sync"),
    ],
)
def test_another_chips_schedule(
    tools: Tools, planned: str, chip: str, lack: str, is_tiled: bool
) -> None:
    text = product_for(tools, planned, *(f"--luminal-{name}" for name in TILE_PASSES * is_tiled))
    line = text[: text.index("luminal_tile.kernel ")].count("\n") + 1
    error = rf"program.mlir:{line}:\d+: error: .*{chip} has no {lack}"
    assert re.match(error, refusal(tools, text, chip))


def test_fragments_on_a_chip_that_has_only_opaque_ones(tools: Tools) -> None:
    text = re.sub(r"stages \d", "stages 1", product_for(tools, "sm_80"))
    assert "apple has no mma.sync" in refusal(tools, text, "apple")


def test_f64_in_a_kernel_for_metal(tools: Tools) -> None:
    text = product_for(tools, "apple").replace("f16", "f64")
    assert "apple has no f64" in refusal(tools, text, "apple")


def test_more_stages_than_shared_memory_holds(tools: Tools) -> None:
    text = re.sub(r"stages \d", "stages 8", product_for(tools, "sm_80"))
    assert "bytes of shared memory, but sm_86 has 101376" in refusal(tools, text, "sm_86")


def test_instructions_that_llvm_cannot_select(tools: Tools) -> None:
    passes = [*(f"--luminal-{name}" for name in TILE_PASSES), "--convert-luminal-to-gpu"]
    text = re.sub(r"shared\(\d+\)", "shared(1024)", product_for(tools, "sm_90a", *passes))
    error = "program.mlir: error: this module's kernels cannot be compiled for sm_80: Cannot select"
    assert refusal(tools, text, "sm_80").startswith(error)
