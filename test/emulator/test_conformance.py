"""PTX from Triton and nvcc runs on real GPUs, so here it must give NumPy's answers and no alarm."""

import re

import numpy as np
import nvcc_cases
import pytest
import triton_cases
from emulator_driver import DriverError
from triton_cases import run_matmul


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", triton_cases.CASES)
def test_triton(gpu, name, seed):
    gpu.set_seed(seed)
    triton_cases.CASES[name](gpu)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", nvcc_cases.CASES)
def test_nvcc(gpu, name, seed):
    gpu.set_seed(seed)
    nvcc_cases.CASES[name](gpu)


def test_nvcc_s_assert(gpu):
    nvcc_cases.run(gpu, "allPositive", np.arange(1, 33, dtype=np.int32))
    message = r"CUDA_ERROR_ASSERT.*nvcc_kernels.cu:\d+: .*allPositive.*failed: x\[threadIdx.x\] > 0"
    with pytest.raises(DriverError, match=message):
        nvcc_cases.run(gpu, "allPositive", np.arange(32, dtype=np.int32))


@pytest.mark.parametrize(("kind", "half"), [("fp16", "k8"), ("bf16", "k8"), ("fp32", "k4")])
def test_shallow_mma_is_half_of_a_deep_one(gpu, kind, half):
    """Triton does not emit the shallow shapes, so each of its mma is rewritten as two."""

    def split(match):
        types, d, a, b, c = match.groups()
        a, b = a.split(","), b.split(",")
        opcode = f"mma.sync.aligned.m16n8{half}{types}"
        return (
            f"{opcode} {{{d}}}, {{{a[0]}, {a[1]}}}, {{{b[0]}}}, {{{c}}};"
            f"{opcode} {{{d}}}, {{{a[2]}, {a[3]}}}, {{{b[1]}}}, {{{d}}};"
        )

    pattern = r"mma.sync.aligned.m16n8k\d+(\S+)" + ",".join([r"\s*\{([^}]*)\}"] * 4) + ";"
    result, expected, ptx = run_matmul(gpu, kind, edit=lambda ptx: re.sub(pattern, split, ptx))
    assert set(re.findall(r"m16n8(k\d+)", ptx)) == {half}
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("removed", "alarm"),
    [(r"cp\.async\.wait_group[^;]*;", "use before wait"), (r"bar\.sync[^;]*;", "race")],
)
def test_matmul_without_its_waits_is_caught(gpu, removed, alarm):
    with pytest.raises(DriverError, match=alarm):
        run_matmul(gpu, "fp16", edit=lambda ptx: re.sub(removed, "", ptx))
