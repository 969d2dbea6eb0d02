"""How megakernels are chosen, launched and traced."""

import itertools
import json
from ctypes import byref, c_void_p

import numpy as np
import pytest
from api_caller import Caller, Recorder
from luminal._driver import LuminalError
from luminal._graphs import Program, argument, concat, layers
from program_runner import assert_close
from tool_runner import EMULATED_GPU, Tools

ON = ["--megakernel=on", "--sm-count=3"]


def chain(length, rows=1, width=512):
    """Each link needs all of the one before it."""
    x, weight = argument((rows, width)), argument((width, width), scale=width**-0.5)
    y = x
    for _ in range(length):
        y = layers.linear(y, weight).sin()
    return Program([x, weight], [y])


def list_launches(tools, program, *flags):
    tools.compile(program.mlir(), "--report=report.json", *flags, env={"LUMINAL_PTXAS": ""})
    return [launch.get("steps") for launch in tools.report["launches"]]


def check_values(got, program, inputs):
    assert_close(got, program.evaluate(inputs)[0], 1e-4)


def long_then_large():
    """Many small kernels, and then one that is better off with a whole multiprocessor."""
    small, large = chain(80), argument((1024, 1024))
    scaled = large * concat([small.results[0]] * 2, 1).reshape(1024)
    return Program([*small.arguments, large], [scaled @ large @ large])


def test_the_search_fuses_only_what_gains_by_it(tools):
    assert list_launches(tools, chain(4)) == [None] * 4
    assert list_launches(tools, chain(80)) == [80]
    assert list_launches(tools, chain(80), "--megakernel=off") == [None] * 80
    assert set(list_launches(tools, chain(80, 4096, 1024))) == {None}
    first, *rest = list_launches(tools, long_then_large())
    assert first >= 79
    assert set(rest) == {None}


def test_the_search_bounds_the_different_kernels_of_a_megakernel(tools):
    x, weight = argument((1, 512)), argument((512, 512))
    y = x
    for step in range(128):
        y = (layers.linear(y, weight) + float(1 + step // 2)).sin()
    assert list_launches(tools, Program([x, weight], [y])) == [64, None, 63]


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--use-cublas", "a megakernel cannot call cuBLASLt"),
        ("--tuning-db=any.db", "a tuning database holds launches"),
    ],
)
def test_it_says_why_there_can_be_no_megakernel(tools, flag, reason):
    source = tools.write(chain(2).mlir())
    assert reason in tools.call("luminal-compile", source, ON[0], flag, "-o", "x", status=1)


def test_many_buffers_take_a_later_ptx_version(tools):
    x, scales = argument((8, 8)), [argument((8, 8), scale=0.3) for _ in range(530)]
    y = x
    for first, second in zip(scales[::2], scales[1::2], strict=True):
        y = (y @ first).sin() + second
    program = Program([x, *scales], [y])
    bundle, inputs = tools.compile(program.mlir(), *ON), program.random_inputs()
    assert b".version 8.1" in bundle.read_bytes()
    check_values(tools.run(bundle, *inputs)[0], program, inputs)
    assert len(tools.report["launches"]) == 1


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("chain")).compile(chain(5).mlir(), *ON)


@pytest.fixture
def plans(bundle):
    """What the `caller` loads."""
    return bundle


def run_again(caller, recorder, loaded, program, seed):
    inputs = program.random_inputs(seed)
    arguments, results = caller.buffers(loaded, *inputs)
    calls = recorder.run(loaded, arguments, results)
    check_values(caller.get(results[0]), program, inputs)
    return calls


def test_a_later_run_is_one_cooperative_launch_and_resets_nothing(caller, recorder):
    loaded = caller.load(None)
    run_again(caller, recorder, loaded, chain(5), 0)
    for seed in range(1, 4):
        calls = run_again(caller, recorder, loaded, chain(5), seed)
        assert calls == {"cuLaunchCooperativeKernel": 1}


def test_a_run_waits_for_the_last_even_on_a_stream_of_the_same_handle(caller, recorder):
    loaded = caller.load(None)
    caller.stream = c_void_p(2)  # Each thread's own default stream.
    for seed in range(2):
        run_again(caller, recorder, loaded, chain(5), seed)
    order = ["cuStreamWaitEvent", "cuLaunchCooperativeKernel", "cuEventRecord"]
    assert [call for call in recorder.calls if call in order] == order


def test_each_captured_run_has_counters_of_its_own(caller, recorder):
    program, graph = chain(5), c_void_p()
    loaded, arguments, results = caller.prepare(None, *program.random_inputs())
    loaded.run(arguments, results)
    caller.call("cuStreamBeginCapture_v2", caller.stream, 0)
    for _ in range(2):
        calls = recorder.run(loaded, arguments, results)
        assert calls == {"cuMemAlloc_v2": 1, "cuMemsetD8Async": 1, "cuLaunchCooperativeKernel": 1}
    caller.call("cuStreamEndCapture", caller.stream, byref(graph))


def test_a_captured_run_can_be_replayed(caller):
    program, graph, executable = chain(5), c_void_p(), c_void_p()
    loaded, arguments, results = caller.prepare(None, *program.random_inputs())
    loaded.run(arguments, results)
    inputs = program.random_inputs(1)
    arguments, results = caller.buffers(loaded, *inputs)
    caller.call("cuStreamBeginCapture_v2", caller.stream, 0)
    loaded.run(arguments, results, stream=caller.stream.value)
    caller.call("cuStreamEndCapture", caller.stream, byref(graph))
    caller.call("cuGraphInstantiateWithFlags", byref(executable), graph, 0)
    for _ in range(2):
        caller.call("cuGraphLaunch", executable, caller.stream)
        check_values(caller.get(results[0]), program, inputs)


def test_a_mix_is_one_graph_with_a_cooperative_node(tools):
    small, large = chain(40), argument((256, 512), scale=0.05)
    scaled = large * small.results[0].reshape(512)
    program = Program([*small.arguments, large], [scaled @ large.transpose() @ large])
    caller = Caller(tools.compile(program.mlir(), "--sm-count=28"))
    try:
        recorder = Recorder(caller)
        calls = run_again(caller, recorder, caller.load(None), program, 0)
    finally:
        caller.close()
    assert calls["cuGraphAddKernelNode"] > calls["cuGraphKernelNodeSetAttribute"] == 1
    assert calls["cuGraphLaunch"] == 1


def test_a_device_that_cannot_hold_the_grid_takes_a_launch_for_each_step(tools):
    program = chain(5)
    bundle, inputs = tools.compile(program.mlir(), ON[0], "--sm-count=20"), program.random_inputs()
    small = EMULATED_GPU | {"LUMINAL_EMULATOR_MULTIPROCESSORS": "1"}
    check_values(tools.run(bundle, *inputs, device="cuda", env=small)[0], program, inputs)
    assert len(tools.report["launches"]) == 5
    assert "compile with --sm-count=1" in tools.log


def test_the_steps_can_be_launched_again(tools, monkeypatch):
    monkeypatch.setenv("LUMINAL_EMULATOR_MULTIPROCESSORS", "1")
    caller = Caller(tools.compile(chain(5).mlir(), ON[0], "--sm-count=20"))
    try:
        recorder = Recorder(caller)
        loaded = caller.load(None)
        for seed in range(2):
            assert run_again(caller, recorder, loaded, chain(5), seed)["cuGraphAddKernelNode"] == 5
    finally:
        caller.close()


def test_a_refused_launch_is_an_error_and_the_next_run_starts_afresh(caller, recorder):
    loaded = caller.load(None)
    recorder.library.refuse(b"cuLaunchCooperativeKernel")
    with pytest.raises(LuminalError, match="launching megakernel main_megakernel failed"):
        run_again(caller, recorder, loaded, chain(5), 0)
    recorder.library.refuse(b"")
    assert run_again(caller, recorder, loaded, chain(5), 1)["cuMemsetD8Async"] == 1


@pytest.mark.parametrize(("device", "clock"), [("emulator", "modelled"), ("cuda", "the timer of")])
def test_a_trace_has_each_task_after_its_wait(tools, bundle, device, clock):
    inputs = chain(5).random_inputs()
    tools.run(bundle, *inputs, device=device, flags=["--trace=trace.json"], env=EMULATED_GPU)
    trace = json.loads((tools.folder / "trace.json").read_text())
    assert trace["otherData"]["clock"].startswith(clock)
    slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    tasks = [event for event in slices if event["cat"] == "task"]
    assert len(tasks) == tools.report["launches"][0]["tasks"] < len(slices)
    assert {event["pid"] for event in tasks} == {1, 2, 3}
    assert all(event["dur"] > 0 and "program.mlir:" in event["args"]["source"] for event in tasks)
    for team in {event["tid"] for event in slices}:
        own = [event for event in slices if event["tid"] == team]
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(own))
    starts = [[task["ts"] for task in tasks if task["args"]["step"] == step] for step in range(5)]
    assert all(max(a) < min(b) for a, b in itertools.pairwise(starts))


def test_a_trace_needs_a_megakernel(tools):
    source, inputs = tools.write(chain(2).mlir()), chain(2).random_inputs()
    flags = ["--trace=trace.json"]
    assert "compile it with --megakernel=on" in tools.refuse(source, *inputs, flags=flags)
    assert "the CPU runs none" in tools.refuse(source, *inputs, flags=flags, device="cpu")


def test_a_name_stays_text_in_a_trace(tools):
    text = chain(2).mlir('"a\\22\\0Ab"')
    tools.run(tools.write(text), *chain(2).random_inputs(), flags=[*ON, "--trace=trace.json"])
    assert json.loads((tools.folder / "trace.json").read_text())["traceEvents"]
    assert np.isfinite(np.load(tools.folder / "out0.npy")).all()
