"""The host memory that the emulator takes for work that would be gigabytes if held naively."""

import sys
from ctypes import c_size_t, c_uint64
from pathlib import Path

from emulated_gpu import EmulatedGpu
from growth import cost_of
from toolchain import CHIPS


def _launch(gpu: EmulatedGpu, body: str, address: int, blocks: int) -> None:
    ptx = f""".version 8.0
        .target sm_80
        .address_size 64
        .visible .entry k(.param .u64 data) {{
          .reg .pred %p; .reg .b32 %r; .reg .b64 %data; ld.param.u64 %data, [data]; {body} ret;
        }}"""
    gpu.launch_kernel(gpu.load(ptx, "k"), [blocks], [256], [c_uint64(address)])


def _registers(gpu: EmulatedGpu) -> None:
    """All blocks are resident, and a row for each of 40,000 registers would take 2 GB."""
    steps = "".join(f"add.u32 %v{i + 1}, %v{i}, 1;" for i in range(200))
    stretch = f"{{ .reg .b32 %v<201>; mov.b32 %v0, %r; {steps} mov.b32 %r, %v200; }}"
    body = "mov.b32 %r, %tid.x;" + "".join(f"bra L{n}; L{n}: {stretch}" for n in range(200))
    meet = """red.relaxed.gpu.add.u32 [%data + 4], %r; red.relaxed.gpu.add.u32 [%data], 1;
        WAIT: ld.relaxed.gpu.u32 %r, [%data]; setp.lt.u32 %p, %r, 12800; @%p bra WAIT;"""
    _launch(gpu, body + meet, gpu.allocate(8, 0), blocks=50)


def _buffers(gpu: EmulatedGpu) -> None:
    """Fills 16 GiB, copies it, and runs two blocks on the copy."""
    size = 16 << 30
    source, target = gpu.allocate(size, 40), gpu.allocate(size, 0)
    gpu.call("cuMemcpyDtoD_v2", c_uint64(target), c_uint64(source), c_size_t(size))
    gpu.choose_blocks([1, -1])
    body = """mov.u32 %r, %ctaid.x; mad.wide.u32 %data, %r, 1024, %data;
        mov.u32 %r, %tid.x; mad.wide.u32 %data, %r, 4, %data;
        ld.u32 %r, [%data]; add.u32 %r, %r, 1; st.u32 [%data], %r;"""
    _launch(gpu, body, target, blocks=size // 1024)


_WORK = {"nothing": lambda gpu: None, "registers": _registers, "buffers": _buffers}


def measure(build: Path) -> dict[str, float]:
    """Each kind of work's peak MiB, beyond those of an idle emulator."""
    peaks = {name: cost_of(sys.executable, __file__, name, build).peak_bytes for name in _WORK}
    idle = peaks.pop("nothing")
    return {name: (peak - idle) / 2**20 for name, peak in peaks.items()}


if __name__ == "__main__":
    with EmulatedGpu(Path(sys.argv[2]), CHIPS["sm_80"], [], sanitize=True) as emulated:
        _WORK[sys.argv[1]](emulated)
