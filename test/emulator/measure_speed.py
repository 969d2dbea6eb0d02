"""Prints the tables of speeds in docs/emulator.md."""

import os
import time
from ctypes import c_float, c_int, c_void_p

import numpy as np
import triton.language as tl
import triton_hopper_kernels
import triton_kernels as kernels
from emulator_driver import Driver, to_bf16
from luminal._graphs import f32
from triton_cases import launch, run
from triton_hopper_cases import descriptor_type, launch_with_descriptors


class TimedDriver(Driver):
    rate = gigaflops = 0.0

    def call(self, name, *arguments):
        start = time.thread_time()
        super().call(name, *arguments)
        if name == "cuLaunchKernel":
            seconds = time.thread_time() - start
            self.rate = self.counters()["warp_instructions"] / seconds / 1e6
            self.gigaflops = self.counters()["mma_flops"] / seconds / 1e9


def print_table(workloads, speed):
    print("\n| Triton kernel | With every check | `SANITIZE=0` |\n|---|---|---|")
    for name, workload in workloads.items():
        best = {"1": 0.0, "0": 0.0}
        for setting in [*best] * 3:
            os.environ["LUMINAL_EMULATOR_SANITIZE"] = setting
            workload()
            best[setting] = max(best[setting], speed())
        print(f"| {name} | {best['1']:.0f} | {best['0']:.0f} |")


def hopper_workloads(gpu):
    x = to_bf16(np.random.default_rng(0).standard_normal((4096, 4096), np.float32))
    heads, size = x[:128].reshape(1, 4096, 128), c_int(4096)
    matmul = kernels.compile_for(
        90,
        triton_hopper_kernels.matmul,
        [descriptor_type("bf16", box) for box in [(128, 64), (64, 256), (128, 256)]] + ["i32"] * 3,
        {"TRANSPOSES_A": False, "TRANSPOSES_B": False, "SPECIALISES": False},
        num_warps=8,
    )
    types = [descriptor_type("bf16", (1, 64, 128))] * 4 + ["i32", "fp32"]
    attention = kernels.compile_for(90, triton_hopper_kernels.attention, types, {})

    def run_first_block(compiled, arrays, scalars, blocks):
        gpu.choose_blocks([0])
        launch_with_descriptors(gpu, compiled, arrays, scalars, blocks)

    return {
        "Matmul, 4096³, bf16: one persistent block of 132": lambda: run_first_block(
            matmul, [x, x, x.copy()], [size] * 3, 132
        ),
        "Attention, 4096 by 128, bf16: one block": lambda: run_first_block(
            attention, [heads] * 3 + [heads.copy()], [size, c_float(0.125)], 64
        ),
    }


def main():
    gpu = TimedDriver()
    gpu.call("cuInit", 0)
    gpu.get(c_void_p, "cuCtxCreate_v2", 0, 0)
    x = np.random.default_rng(0).standard_normal((4096, 2048), np.float32)
    halves, out, size = to_bf16(x[:512]), np.empty_like(x), c_int(1024)
    matmul = kernels.compile_for(
        gpu.capability,
        kernels.matmul,
        ["*bf16", "*bf16", "*fp32", "i32", "i32", "i32"],
        {"TILE": 64, "STEP": 32, "TRANSPOSED": False, "ACCUMULATOR": tl.float32},
    )
    attention = kernels.compile_for(
        gpu.capability,
        kernels.causal_attention,
        ["*bf16"] * 3 + ["*fp32", "i32", "fp32"],
        {"TILE": 64, "WIDTH": 64},
    )
    workloads = {
        "Matmul, 1024³, bf16": lambda: launch(
            gpu, matmul, [halves, halves, out, size, size, size], (16, 16)
        ),
        "Attention, 8 heads of 1024, bf16": lambda: launch(
            gpu, attention, [halves, halves, halves, out, size, c_float(0.125)], (16, 8)
        ),
        "Softmax, 4096 by 2048, f32": lambda: run(
            gpu, kernels.softmax, [f32, f32], [x, out, 2048], 4096, BLOCK=2048
        ),
        "Transpose, 4096 by 2048, f32": lambda: run(
            gpu, kernels.transpose, [f32, f32], [x, out, 4096, 2048], (64, 32), TILE=64
        ),
    }
    print_table(workloads, lambda: gpu.rate)
    gpu.configure(90)
    print_table(hopper_workloads(gpu), lambda: gpu.gigaflops)


if __name__ == "__main__":
    main()
