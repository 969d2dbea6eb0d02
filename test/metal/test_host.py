"""metal-host notices what Metal forbids, and the tools handle Metal's files as they do others."""

import json
import subprocess

import numpy as np
import pytest
from luminal._graphs import Program, argument, f32
from program_runner import BUILD, ROOT, RunError, Runner, assert_same

THREADS = 64
HEADING = """#include <metal_stdlib>
using namespace metal;
kernel void test(const device float *in [[buffer(0)]], device float *out [[buffer(1)]],
                 threadgroup float *shared [[threadgroup(0)]],
                 uint group [[simdgroup_index_in_threadgroup]],
                 uint lane [[thread_index_in_simdgroup]]) {
  uint i = group * 32 + lane;
"""
BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"
WARP_BARRIER = "simdgroup_barrier(mem_flags::mem_threadgroup);"
HUGE = json.dumps({"bytes": 2**64 - 1, "hex": "00"})
VALUES = np.arange(THREADS, dtype=np.float32)


def manifest(**launch):
    tensor = {"type": "f32", "shape": [THREADS]}
    step = {"kernel": "test", "threadgroups": 1, "threads": THREADS, "threadgroup_bytes": 512}
    step |= {"buffers": [{"argument": 0}, {"result": 0}], "sizes": [], **launch}
    function = {"name": "main", "arguments": [tensor], "results": [tensor | {"sizes": []}]}
    function |= {"sizes": [{"op": "constant", "value": value} for value in (0, 1)]}
    function |= {"workspace_bytes": 0, "constants": [], "steps": [step]}
    heading = {"format": "luminal-metal", "version": 1, "chip": "apple", "cores": 1}
    return json.dumps(heading | {"functions": [function]})


@pytest.fixture
def run(tmp_path):
    def run_body(body, plan=None):
        (tmp_path / "test.metal").write_text(f"{HEADING}{body}\n}}\n")
        (tmp_path / "test.metal.json").write_text(plan or manifest())
        return Runner("auto", tmp_path)(tmp_path / "test.metal", VALUES)

    return run_body


@pytest.mark.parametrize(("barrier", "partner"), [(BARRIER, 32), (WARP_BARRIER, 1)])
def test_an_exchange_needs_its_barrier(run, barrier, partner):
    body = f"shared[i] = in[i]; {barrier} out[i] = shared[i ^ {partner}];"
    assert_same(run(body), VALUES[np.arange(THREADS) ^ partner])
    assert np.isnan(run(body.replace(barrier, WARP_BARRIER if barrier == BARRIER else ""))).any()


def test_matrices(run):
    body = f"""shared[i] = in[i]; {BARRIER}
      simdgroup_float8x8 a, b, c = make_filled_simdgroup_matrix<float, 8, 8>(1.0f);
      simdgroup_load(a, shared);
      simdgroup_load(b, shared, 8, ulong2(0, 0), true);
      simdgroup_multiply_accumulate(c, a, b, c);
      if (group == 0) {{
        simdgroup_store(c, shared + 64);
        {WARP_BARRIER}
        out[lane] = shared[64 + lane];
        out[32 + lane] = shared[96 + lane];
      }}"""
    matrix = VALUES.reshape(8, 8)
    assert_same(run(body), (matrix @ matrix.T + 1).ravel())
    assert np.isnan(run(body.replace(WARP_BARRIER, ""))).any()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("threadgroup float *p = out;", r"test.metal:8:\d+: error: cannot initialize"),
        ("*reinterpret_cast<threadgroup float *>(out) = 0;", "reinterpret_cast .* is not allowed"),
        ("double x = 0;", "poisoned identifier"),
        ("bfloat x = in[0];", "implicit conversion loses floating-point precision"),
        ("simdgroup_float8x8 m; m.thread_elements();", "no member named 'thread_elements'"),
        (f"if (group) {BARRIER}", "group 0 has ended, but .* threadgroup_barrier on line 8"),
        ("if (lane) simd_shuffle_xor(i, 1);", "has ended, but lane 1 .* calls simd_shuffle_xor"),
        ("simdgroup_float8x8 m; simdgroup_load(m, shared + lane);", "other arguments than lane 1"),
        ("out[i + 1] = 0;", "kernel test: .* lane 31 of SIMD group 1 .* out of bounds"),
        ("shared[128] = 0;", "lane 0 of SIMD group 0 .* out of bounds"),
        ("*const_cast<device float *>(in) = 0;", "wrote to an input"),
    ],
)
def test_faults(run, body, message):
    with pytest.raises(RunError, match=message):
        run(body)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (manifest(threadgroup_bytes=32784), "32784 bytes of threadgroup memory"),
        (manifest(threads=2048), "2048 threads"),
        (manifest(buffers=[{"result": 0}] * 32), "32 buffers, but Metal binds at most 31"),
        (manifest(kernel="absent"), r"no line starts with 'kernel void absent\('"),
        (manifest(threadgroups=2), "test.metal.json: error: .* a size is missing"),
        (manifest(threads=-1), "out of its range"),
        (manifest(buffers=[{"texture": 0}]), "unknown buffer 'texture'"),
        (manifest().replace('"version": 1', '"version": 3'), "has version 3"),
        (manifest()[:-9], "test.metal.json: error: the manifest is damaged"),
        ("{}", "not a manifest"),
        (manifest().replace('"constants": []', f'"constants": [{HUGE}]'), "cannot allocate"),
    ],
    ids=range(11),
)
def test_bad_manifests(run, plan, message):
    with pytest.raises(RunError, match=message):
        run("", plan)


def test_without_clang(run, monkeypatch):
    monkeypatch.setenv("LUMINAL_CLANG", "/absent/clang")
    with pytest.raises(RunError, match=r"cannot run '/absent/clang'.*LUMINAL_CLANG"):
        run("")


@pytest.mark.parametrize("name", ["M_PI", '"größe \\22*/\\0A#error"'])
def test_names_stay_text(tmp_path, monkeypatch, name):
    scratch = tmp_path / "a $folder"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    x = argument([THREADS], f32)
    path = tmp_path / 'a "b"\n#error c\\.mlir'
    path.write_text(Program([x], [x + x]).mlir(name))
    assert_same(Runner("metal-host", tmp_path)(path, VALUES), 2 * VALUES)
    assert not list(scratch.iterdir())


def test_the_cache_gives_both_files(tmp_path, monkeypatch):
    monkeypatch.setenv("LUMINAL_CACHE_DIR", str(tmp_path / "cache"))
    command = [BUILD / "bin/luminal-compile", ROOT / "examples/dynamic_sizes.mlir", "--emit=metal"]
    for name in "ab":
        subprocess.run([*command, "-o", tmp_path / name], check=True)
    for suffix in ("", ".json"):
        assert (tmp_path / f"a{suffix}").read_text() == (tmp_path / f"b{suffix}").read_text()


def test_other_devices_refuse_metal(tmp_path):
    with pytest.raises(RunError, match="Metal runs only on --device=metal-host"):
        Runner("emulator", tmp_path)(ROOT / "examples/matmul.mlir", flags=["--chip=apple"])
