"""Compiles the Triton peers without a GPU, and launches their PTX on the emulator."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from ctypes import c_int32, c_int64, c_uint32, c_uint64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
import triton_peers
from emulated_gpu import Buffer, EmulatedGpu
from luminal._graphs import DType, bf16, f16, f32
from programs import Kernel
from toolchain import PTXAS, Chip, cpu_seconds
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_peers.tuning import Config

TYPE_NAMES = {f32: "fp32", f16: "fp16", bf16: "bf16"}
# The numbers of cuda.h.
TENSOR_MAP_TYPES = {f16: 6, f32: 7, bf16: 9}
MAX_DYNAMIC_SHARED_SIZE_BYTES, L2_PROMOTION_128B = 8, 2

# Triton would take a newer ptxas from sm_90 on, and write PTX that the other one refuses.
os.environ["TRITON_PTXAS_PATH"] = os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = str(PTXAS)


@dataclass(frozen=True)
class Descriptor:
    buffer: Buffer
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]

    def parameters(self, layout: dict[str, Any]) -> list[Any]:
        """The tensor map, the sizes and the strides. Triton chose the box and the swizzle."""
        rank, dtype = len(self.shape), self.buffer.dtype
        room = ctypes.create_string_buffer(128 + 64)
        tensor_map = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 64)
        self.buffer.gpu.call(
            "cuTensorMapEncodeTiled",
            tensor_map,
            TENSOR_MAP_TYPES[dtype],
            rank,
            c_uint64(self.buffer.address),
            (c_uint64 * rank)(*self.shape[::-1]),
            (c_uint64 * rank)(*(stride * dtype.itemsize for stride in self.strides[-2::-1])),
            (c_uint32 * rank)(*layout["block_size"][::-1]),
            (c_uint32 * rank)(*[1] * rank),
            0,
            layout["swizzle"],
            L2_PROMOTION_128B,
            0,
        )
        return [tensor_map, *map(c_int32, self.shape), *map(c_int64, self.strides)]


def spell_type(tensor: Buffer | Descriptor) -> str:
    if isinstance(tensor, Buffer):
        return "*" + TYPE_NAMES[tensor.dtype]
    return f"tensordesc<{TYPE_NAMES[tensor.buffer.dtype]}{list(tensor.box)}>"


def compile_kernel(kernel: Any, types: list[str], capability: int, **constants: Any) -> Any:
    """As a launch on aligned tensors would compile it."""
    options = {name: constants.pop(name) for name in list(constants) if name.startswith("num_")}
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if "*" in name}
    source = ASTSource(kernel, signature, constants, aligned)
    options["enable_fp_fusion"] = True
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


def start_cold(cache: Path, chip: Chip) -> None:
    """Empties Triton's cache, and spends what only a process's first compilation costs."""
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    kernel = triton_peers.product_kernels.add_splits
    compile_kernel(kernel, ["*fp32"] * 2, chip.capability, SIZE=1, SPLITS=1, BLOCK=1)


class EmulatedLauncher:
    float32 = f32

    def __init__(self, gpu: EmulatedGpu, kind: str, choice: int = 0) -> None:
        self.gpu, self.kind, self.choice = gpu, kind, choice
        self.multiprocessors = gpu.chip.multiprocessors
        # As in luminal-run's report, with each kernel's name made unique.
        self.launches: list[dict[str, Any]] = []
        self.compiled: dict[str, Any] = {}
        self.compile_seconds = 0.0

    def run(self, case: Kernel, inputs: Sequence[Buffer]) -> Buffer:
        result: Buffer = getattr(triton_peers, case.peer)(self, *inputs, **case.peer_options)
        return result

    def run_best(self, key: str, configs: Sequence[Config], run: Callable[[Config], None]) -> None:
        run(configs[self.choice % len(configs)])

    def empty(self, shape: Sequence[int], dtype: DType) -> Buffer:
        return self.gpu.buffer(shape, dtype)

    def describe(
        self, tensor: Buffer, shape: Sequence[int], strides: Sequence[int], box: Sequence[int]
    ) -> Descriptor:
        return Descriptor(tensor, shape, strides, box)

    def launch(self, kernel: Any, grid: Sequence[int], *tensors: Any, **constants: Any) -> None:
        gpu, start = self.gpu, cpu_seconds()
        types = list(map(spell_type, tensors))
        compiled = compile_kernel(kernel, types, gpu.chip.capability, **constants)
        self.compile_seconds += cpu_seconds() - start
        metadata, function = compiled.metadata, gpu.load(compiled.asm["ptx"], compiled.name)
        gpu.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, metadata.shared)

        values: list[Any] = []
        layouts = iter(getattr(metadata, "tensordesc_meta", None) or [])
        for tensor in tensors:
            is_plain = isinstance(tensor, Buffer)
            values += [c_uint64(tensor.address)] if is_plain else tensor.parameters(next(layouts))
        unused_scratch = [c_uint64(0), c_uint64(0)]
        values += unused_scratch
        gpu.launch_kernel(function, grid, [32 * metadata.num_warps], values, metadata.shared)
        self.compiled[compiled.hash] = compiled
        self.launches.append({"kernel": compiled.hash, "grid": math.prod(grid), **gpu.counters()})
