"""Upstream's passes finish what the pipelines print, and mlir-runner runs it on the emulator."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, f16, f32, i32, layers
from program_runner import assert_close
from tool_runner import BUILD, EMULATED_GPU, ROOT

CACHE = (BUILD / "CMakeCache.txt").read_text()
LLVM = Path(re.findall(r"^LUMINAL_TBLGEN:\w+=(.*)$", CACHE, re.M)[0]).resolve().parents[1]
(COMMAND,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/host-functions.md").read_text(), re.S)
EXAMPLE = "examples/host/recurrence.mlir"


def run_command(command, **environment):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command.replace("build/", f"{BUILD}/")],
        cwd=ROOT,
        env=os.environ | environment | {"LLVM": str(LLVM)},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def read_numbers(done):
    assert done.returncode == 0, done.stderr
    return np.array(re.findall(r"[^\[\],\s]+", done.stdout.partition("data =")[2]), float)


def test_the_documented_example():
    state = 0.5
    for step in range(3):
        state = np.tanh(state * 64 * -0.02 + step)
    assert_close(read_numbers(run_command(COMMAND)), np.full(128, state), 1e-5)


def test_a_linked_program_exits_cleanly(tmp_path):
    """Its modules are unloaded by a global destructor, after the driver has shut down."""
    (tmp_path / "main.c").write_text("void example(void); int main(void) { example(); }")
    command = f"""{COMMAND[: COMMAND.rindex("|")]} | $LLVM/bin/mlir-translate --mlir-to-llvmir |
      sed 's/@main(/@example(/' > {tmp_path}/example.ll &&
      $LLVM/bin/clang -w {tmp_path}/example.ll {tmp_path}/main.c -o {tmp_path}/example \\
        -Lbuild/lib -L$LLVM/lib -lLuminalGpuWrappers -lmlir_runner_utils -lm &&
      LD_LIBRARY_PATH=build/lib/emulator:build/lib:$LLVM/lib {tmp_path}/example"""
    assert_close(read_numbers(run_command(command)), np.full(128, 0.6635128), 1e-5)


def test_upstream_alone_can_finish_the_gpu_dialect():
    start, end = (
        COMMAND.index("--nvvm-attach-target"),
        COMMAND.index(" |", COMMAND.index("--gpu-to-llvm")),
    )
    options = "cubin-chip=sm_80 cubin-features=+ptx80 cubin-format=isa"
    stock = f"--gpu-async-region --gpu-lower-to-nvvm-pipeline='{options}'"
    command = (
        COMMAND[:start].replace("--luminal-to-nvvm", "--luminal-to-gpu") + stock + COMMAND[end:]
    )
    assert_close(read_numbers(run_command(command)), np.full(128, 0.6635128), 1e-5)


def type_of(array, dtype):
    return "tensor<" + "".join(f"{size}x" for size in array.shape) + f"{dtype}>"


def caller_of(program, inputs):
    """A function that calls @graph, and prints its one result, which is in f32."""
    lines = ["func.func private @printMemrefF32(tensor<*xf32>)", "func.func @main() {"]
    for n, (tensor, array) in enumerate(zip(program.arguments, inputs, strict=True)):
        static = type_of(array, tensor.dtype)
        lines.append(f'%c{n} = arith.constant dense<"0x{array.tobytes().hex()}"> : {static}')
        lines.append(f"%a{n} = tensor.cast %c{n} : {static} to {tensor.type}")
    values = ", ".join(f"%a{n}" for n in range(len(inputs)))
    types, result = ", ".join(t.type for t in program.arguments), program.results[0].type
    lines.append(f"%r = call @graph({values}) : ({types}) -> {result}")
    lines.append(f"%shown = tensor.cast %r : {result} to tensor<*xf32>")
    return "\n".join([*lines, "call @printMemrefF32(%shown) : (tensor<*xf32>) -> ()", "return }"])


def check(folder, program, text=None, options="chip=sm_80", tolerance=1e-4, **sizes):
    inputs, source = program.random_inputs(**sizes), folder / "mixed.mlir"
    source.write_text((text or program.mlir("graph")) + "\n" + caller_of(program, inputs))
    chip = re.findall(r"chip=(\w+)", options)[0]
    command = COMMAND.replace(EXAMPLE, str(source)).replace("=chip=sm_80", f"='{options}'")
    done = run_command(command.replace("sm_80", chip), LUMINAL_EMULATOR_CAPABILITY=chip[3:5])
    (expected,) = program.evaluate(inputs)
    assert_close(read_numbers(done).reshape(expected.shape), expected, tolerance)
    return source


def test_tensor_maps_and_clusters_reach_the_driver(tmp_path):
    a, b = argument((512, 1024), f16), argument((1024, 512), f16)
    options = "chip=sm_90a sm-count=2"
    source = check(tmp_path, Program([a, b], [a.cast(f32) @ b.cast(f32)]), options=options)
    words = [BUILD / "bin/luminal-opt", source, f"--luminal-to-gpu={options}"]
    printed = subprocess.check_output(words, text=True)
    assert "call @luminalEncodeTensorMap" in printed
    assert "clusters in" in printed


def test_an_im2col_map_reaches_the_driver(tmp_path):
    x, filters = argument((2, 12, 12, 64), f16), argument((64, 3, 3, 64), f16)
    program = Program([x, filters], [layers.conv2d(x.cast(f32), filters.cast(f32), padding=1)])
    options = "chip=sm_90a sm-count=2"
    words = [BUILD / "bin/luminal-opt", check(tmp_path, program, options=options)]
    printed = subprocess.check_output([*words, f"--luminal-to-gpu={options}"], text=True)
    assert "call @luminalEncodeIm2colMap" in printed


def layer():
    """With run-time sizes, constants, a workspace, and a copy before its scatter."""
    x, cache, places = (
        argument((2, Symbol("n"), 16)),
        argument((2, 9, 16)),
        argument((1,), i32, values=[4]),
    )
    keys = cache.scatter(places, layers.rms_norm(x, x.max(0, 1)).sum(1).reshape(2, 1, 16), axis=1)
    mixed = layers.attention(x, keys, keys.divide_exactly(keys * keys + 1))
    return Program([x, cache, places], [mixed + layers.softmax(x)])


@pytest.mark.parametrize(("seed", "rows"), [(0, 5), (1, 33), (2, 1), (3, 7)])
def test_foreign_ops_anywhere_change_no_value(tmp_path, seed, rows):
    program, choice = layer(), random.Random(seed)

    def pass_through_foreign_op(match):
        name, rest, stated = match.groups()
        if choice.random() > 0.08 * seed or rest.startswith(("recip", "less_than")):
            return match[0]
        own = f"%own{name[1:]}"
        return f"{own} = luminal.{rest}{stated}\n{name} = tensor.cast {own} : {stated} to {stated}"

    text = re.sub(
        r"(%\w+) = luminal\.(.*)(tensor<[^<>]*>)$",
        pass_through_foreign_op,
        program.mlir("graph"),
        flags=re.M,
    )
    assert (text.count("%own") > 0) == (seed > 0)
    check(tmp_path, program, text, n=rows)


ON_THE_DEVICE = """
memref.global constant @numbers : memref<4xf32> = dense<[1.0, 4.0, 9.0, 16.0]>
func.func private @printMemrefF32(memref<*xf32>)
func.func @main() {
  %numbers = memref.get_global @numbers : memref<4xf32>
  %given = gpu.alloc() : memref<4xf32>
  gpu.memcpy %given, %numbers : memref<4xf32>, memref<4xf32>
  %x = bufferization.to_tensor %given restrict : memref<4xf32> to tensor<4xf32>
  %y = luminal.sqrt %x : tensor<4xf32>
  %result = bufferization.to_buffer %y read_only : tensor<4xf32> to memref<4xf32>
  %back = memref.alloc() : memref<4xf32>
  gpu.memcpy %back, %result : memref<4xf32>, memref<4xf32>
  gpu.dealloc %result : memref<4xf32>
  %shown = memref.cast %back : memref<4xf32> to memref<*xf32>
  call @printMemrefF32(%shown) : (memref<*xf32>) -> ()
  return
}"""


def test_tensors_may_stay_on_the_device(tmp_path):
    (source := tmp_path / "device.mlir").write_text(ON_THE_DEVICE)
    command = COMMAND.replace(EXAMPLE, str(source)).replace("=chip=sm_80", "=tensors=device")
    assert_close(read_numbers(run_command(command)), [1, 2, 3, 4], 1e-6)


def test_a_failed_check_ends_the_process_with_its_line(tmp_path):
    check = """%y = luminal.sqrt %x : tensor<4xf32>
      %small = luminal.less_than %y, %x : tensor<4xf32>
      luminal.check %small, "a root is not smaller" : tensor<4xi1>"""
    text = ON_THE_DEVICE.replace("%y = luminal.sqrt %x : tensor<4xf32>", check)
    (source := tmp_path / "device.mlir").write_text(text)
    done = run_command(
        COMMAND.replace(EXAMPLE, str(source)).replace("=chip=sm_80", "=tensors=device")
    )
    assert done.returncode == 1
    assert re.search(r"device.mlir:11: .*a root is not smaller", done.stderr)


WITHOUT_A_CONTEXT = """
import sys
from ctypes import *
driver, runtime = CDLL("libcuda.so.1"), CDLL(sys.argv[1])
context, memory = c_void_p(), c_uint64()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(byref(context), 0)
driver.cuCtxPushCurrent_v2(context)
driver.cuMemAlloc_v2(byref(memory), c_size_t(1 << 14))
driver.cuCtxPopCurrent_v2(byref(context))
lists = [(c_int64 * 2)(*pair) for pair in ((64, 64), (1, 64), (16, 16))]
print(runtime.luminalAwaitDefaultStream(memory))
print(runtime.luminalEncodeTensorMap(create_string_buffer(128), memory, 4, 2, *lists, 0))
print(driver.cuCtxGetCurrent(byref(context)), context.value)
"""


def test_the_runtime_s_calls_need_no_context_and_leave_none():
    """Upstream's wrappers make a context current only during their own calls."""
    command = [sys.executable, "-c", WITHOUT_A_CONTEXT, BUILD / "lib/libLuminalRuntime.so"]
    environment = os.environ | EMULATED_GPU | {"LUMINAL_EMULATOR_CAPABILITY": "90"}
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.split() == ["0", "0", "0", "None"]


def test_a_failure_of_the_driver_ends_the_process_with_its_cause():
    done = run_command(COMMAND.replace("sm_80", "sm_90a"), LUMINAL_EMULATOR_CAPABILITY="80")
    assert done.returncode == 1
    assert "luminal: error: cuModuleLoadDataEx failed with CUDA_ERROR_INVALID_PTX" in done.stderr
    assert "data =" not in done.stdout


def test_ptx_names_the_users_lines_and_their_files_stay_text(tools):
    hostile = r"model \"é\"\0A.loc 9.py"
    text = f"""func.func @main(%x: tensor<8x64xf32>) -> tensor<8xf32> {{
      %e = luminal.exp2 %x : tensor<8x64xf32> loc(callsite("{hostile}":11:2 at "outer.py":1:1))
      %s = luminal.sum_reduce %e axes [1] : tensor<8x64xf32> -> tensor<8xf32> loc("b.py":22:3)
      %y = luminal.add %s, %s : tensor<8xf32> loc("b.py":33:4)
      return %y : tensor<8xf32> }}"""
    tools.call("luminal-compile", tools.write(text), "--emit=ptx", "-o", "kernels.ptx")
    ptx = (tools.folder / "kernels.ptx").read_text()
    files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', ptx))

    def place_of(instruction):
        file, line = re.findall(r"\.loc\s+(\d+) (\d+)", ptx[: ptx.index(instruction)])[-1]
        return files[file], int(line)

    assert place_of("ex2.approx") == ("model ?????.loc 9.py", 11)
    assert place_of("shfl.sync") == ("b.py", 22)
    assert place_of("st.global") == ("b.py", 33)
    (got,) = tools.run(tools.compile(text), np.zeros((8, 64), np.float32))
    assert (got == 128).all()
