"""Full-size shapes fit each chip. They are compiled and assembled, and too large to emulate."""

import json
import os
import re
import subprocess

import pytest
from luminal._graphs import argument, bf16, layers
from measure import source_of
from program_runner import BUILD
from programs import KERNELS

# From the CUDA programming guide's table of technical specifications.
SHARED_KIB = {"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_90a": 227, "sm_120": 99}


def find_ptxas():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return re.search(r"^LUMINAL_PTXAS:\w+=(.*)$", cache, re.MULTILINE)[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done


# test/bench holds sm_80 and sm_90a to the same.
@pytest.mark.parametrize("chip", ["sm_86", "sm_120"])
@pytest.mark.parametrize("name", KERNELS)
def test_benchmarks_fit_without_spills(tmp_path, name, chip):
    ptx, report = tmp_path / "kernels.ptx", tmp_path / "report.json"
    flags = [f"--chip={chip}", "--emit=ptx", f"--output={ptx}", f"--report={report}"]
    run(BUILD / "bin/luminal-compile", "-", *flags, input=source_of(name).text)
    for launch in json.loads(report.read_text())["launches"]:
        assert launch["shared_bytes"] <= SHARED_KIB[chip] * 1024

    log = run(find_ptxas(), f"-arch={chip}", "--verbose", ptx, "-o", os.devnull).stderr
    spills = re.findall(r"(\d+) bytes spill stores", log)
    assert len(spills) >= ptx.read_text().count(".entry") > 0
    assert set(spills) == {"0"}, log


@pytest.mark.parametrize("chip", SHARED_KIB)
def test_deep_heads_run_within_shared_memory(check, chip):
    qkv = [argument((1, length, 256), bf16) for length in (256, 512, 512)]
    ran = check(qkv, [layers.attention(*qkv)], flags=[f"--chip={chip}"])
    assert 0 < max(launch["shared_bytes"] for launch in ran.launches) <= SHARED_KIB[chip] * 1024


def ptx_of(folder, *flags):
    return run(BUILD / "bin/luminal-compile", folder / "program.mlir", "--emit=ptx", *flags).stdout


def _matmul():
    a, b = argument((520, 1032), bf16), argument((1032, 392), bf16)
    return [a, b], [a @ b]


def _attention():
    qkv = [argument((2, 500, 128), bf16) for _ in range(3)]
    return qkv, [layers.attention(*qkv)]


@pytest.mark.parametrize("make", [_matmul, _attention])
def test_sm_120_feeds_mma_sync_by_tma(check, tmp_path, make):
    check(*make(), flags=["--chip=sm_120"]).assert_one_kernel()
    ptx = ptx_of(tmp_path, "--chip=sm_120", "--sm-count=2")
    assert "mma.sync" in ptx and "cp.async.bulk.tensor" in ptx and "shared::cta.global" in ptx
    assert not re.search("wgmma|setmaxnreg|shared::cluster", ptx)
