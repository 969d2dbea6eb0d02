"""luminalRun replays a plan as one graph, which never holds a stale pointer or size."""

from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest
from api_caller import REMEMBERED, Recorder
from luminal._driver import LuminalError
from numpy.testing import assert_array_equal


def chain_case(n, seed=0):
    a, b = np.random.default_rng(seed).integers(99, size=(2, n))
    first = a + b[::-1]
    return (a, b), a + (first + (b + (a + first[::-1])[::-1])[::-1])[::-1]


def run_chain(caller, recorder, program, n, seed=0):
    inputs, expected = chain_case(n, seed)
    arguments, results = caller.buffers(program, *inputs)
    calls = recorder.run(program, arguments, results)
    assert_array_equal(caller.get(results[0]), expected)
    return calls


def test_a_repeated_run_is_one_graph_launch(caller, recorder):
    program, arguments, results = caller.prepare("updates", np.zeros((2, 4)), [1, 2, 3, 4])
    first = recorder.run(program, arguments, results)
    assert first == {
        "cuGraphCreate": 1,
        "cuGraphAddKernelNode": 3,
        "cuGraphAddMemcpyNode": 2,
        "cuGraphInstantiateWithFlags": 1,
        "cuGraphLaunch": 1,
    }
    for _ in range(2):
        assert recorder.run(program, arguments, results) == {"cuGraphLaunch": 1}
    assert_array_equal(caller.get(results[0]), [3, 6, 9, 12, 0, 0, 0, 0])
    assert_array_equal(caller.get(results[2]), [11, 12, 13, 14, 10, 10, 10])


def test_calls_that_take_turns_each_keep_their_graph(caller, recorder):
    program = caller.load("chain")
    cases = [chain_case(n, seed) for seed, n in enumerate((9, 9, 5))]
    calls = [caller.buffers(program, *inputs) for inputs, _ in cases]
    for call in calls:
        recorder.run(program, *call)
    for (arguments, results), (_, expected) in zip(calls, cases, strict=True):
        caller.call("cuMemsetD8_v2", c_uint64(results[0].data), 0, c_uint64(4 * len(expected)))
        assert recorder.run(program, arguments, results) == {"cuGraphLaunch": 1}
        assert_array_equal(caller.get(results[0]), expected)


@pytest.mark.parametrize("changed", ["argument", "result", "workspace", "size"])
def test_one_changed_value_is_a_new_call(caller, recorder, changed):
    (a, b), expected = chain_case(6)
    program, arguments, results = caller.prepare("chain", a, b)
    workspace = program.arguments()[0]
    caller.put(workspace, np.zeros(256))
    recorder.run(program, arguments, results, workspace.data, 1024)
    if changed == "argument":
        caller.put(arguments[1], b + 1)
        expected = expected + 3
    elif changed == "result":
        caller.put(results[0], np.zeros(6))
    elif changed == "workspace":
        caller.call("cuMemFree_v2", c_uint64(old := workspace.data))
        while workspace.data == old:
            caller.put(workspace, np.zeros(256))
    else:
        for tensor in (*arguments, *results):
            tensor.sizes[0] = 1
        expected = [4 * a[0] + 3 * b[0]]
    recorder.run(program, arguments, results, workspace.data, 1024)
    assert_array_equal(caller.get(results[0]), expected)


def test_further_calls_update_the_oldest_graph(caller, recorder):
    program = caller.load("chain")
    inputs, expected = chain_case(40)
    oldest = caller.buffers(program, *inputs)
    recorder.run(program, *oldest)
    for seed in range(1, REMEMBERED):
        assert "cuGraphCreate" in run_chain(caller, recorder, program, 2, seed)
    update = {"cuGraphExecKernelNodeSetParams": 5, "cuGraphLaunch": 1}
    for n in (1, 33, 7):
        assert run_chain(caller, recorder, program, n, seed=n) == update
    assert "cuGraphLaunch" not in run_chain(caller, recorder, program, 0)
    # The workspace moves, and with it what every remembered graph points to.
    assert run_chain(caller, recorder, program, 90)["cuMemFree_v2"] == 1
    caller.call("cuMemsetD8_v2", c_uint64(oldest[1][0].data), 0, c_uint64(160))
    assert recorder.run(program, *oldest) == update
    assert_array_equal(caller.get(oldest[1][0]), expected)


def test_only_changed_nodes_are_updated_and_a_refusal_rebuilds(caller, recorder):
    program, arguments, results = caller.prepare("updates", np.zeros((2, 4)), [1, 2, 3, 4])

    def run_into_a_new_buffer():
        caller.put(results[2], np.zeros(7))
        calls = recorder.run(program, arguments, results)
        assert_array_equal(caller.get(results[2]), [11, 12, 13, 14, 10, 10, 10])
        return calls

    for _ in range(REMEMBERED):
        run_into_a_new_buffer()
    assert run_into_a_new_buffer() == {
        "cuGraphExecMemcpyNodeSetParams": 1,
        "cuGraphExecKernelNodeSetParams": 1,
        "cuGraphLaunch": 1,
    }
    recorder.library.refuse(b"cuGraphExecKernelNodeSetParams")
    calls = run_into_a_new_buffer()
    assert calls["cuGraphExecDestroy"] == calls["cuGraphInstantiateWithFlags"] == 1


def test_a_changed_guard_changes_the_steps(caller, recorder):
    program = caller.load("variants_then_sum")
    for seed, n in enumerate([3] * REMEMBERED + [4, 3, 5, 2]):
        x, y = np.random.default_rng(seed).integers(99, size=(2, n))
        arguments, results = caller.buffers(program, x, y)
        assert recorder.run(program, arguments, results)["cuGraphLaunch"] == 1
        assert_array_equal(caller.get(results[0]), x + (x if n < 4 else y)[::-1] + y[::-1])


def test_one_launch_needs_no_graph(caller, recorder):
    program, arguments, results = caller.prepare("variants", [1, 2], [0, 0])
    assert recorder.run(program, arguments, results) == {"cuLaunchKernel": 1}
    assert_array_equal(caller.get(results[0]), [3, 3])


@pytest.mark.parametrize(
    "refused",
    ["cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiateWithFlags", "cuGraphLaunch"],
)
def test_a_failure_is_reported_and_leaves_the_program_usable(caller, recorder, refused):
    inputs, expected = chain_case(4)
    program, arguments, results = caller.prepare("chain", *inputs)
    recorder.library.refuse(refused.encode())
    with pytest.raises(LuminalError, match=f"({refused}|add_reversed to a graph) failed"):
        recorder.run(program, arguments, results)
    recorder.library.refuse(b"")
    recorder.run(program, arguments, results)
    assert_array_equal(caller.get(results[0]), expected)


def test_a_driver_for_cuda_11_0_gets_plain_launches(caller):
    recorder = Recorder(caller, "OldRecordingDriver")
    calls = run_chain(caller, recorder, caller.load("chain"), 5)
    assert calls == {"cuMemAlloc_v2": 1, "cuLaunchKernel": 5}


def capture(caller, work):
    """An executable graph of what `work` queues. A call that a capture forbids fails it."""
    graph, executable = c_void_p(), c_void_p()
    caller.call("cuStreamBeginCapture_v2", caller.stream, 0)
    work()
    caller.call("cuStreamEndCapture", caller.stream, byref(graph))
    caller.call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
    return executable


def test_the_callers_capture_outlives_the_workspaces_growth(caller, recorder):
    program = caller.load("chain")
    run_chain(caller, recorder, program, 8)
    inputs, expected = chain_case(8, seed=1)
    arguments, results = caller.buffers(program, *inputs)

    def work():
        assert recorder.run(program, arguments, results) == {"cuLaunchKernel": 5}

    graph = capture(caller, work)
    assert np.isnan(caller.get(results[0])).all()
    run_chain(caller, recorder, program, 300)
    caller.call("cuGraphLaunch", graph, caller.stream)
    assert_array_equal(caller.get(results[0]), expected)


def test_a_capture_needs_no_earlier_run(caller):
    inputs, expected = chain_case(8)
    program, arguments, results = caller.prepare("chain", *inputs)
    graph = capture(caller, lambda: program.run(arguments, results, stream=caller.stream.value))
    caller.call("cuGraphLaunch", graph, caller.stream)
    assert_array_equal(caller.get(results[0]), expected)


def test_what_cannot_be_captured_leaves_the_capture_valid(caller):
    program, arguments, results = caller.prepare("variants", [1, 2], [3, 4], offset=4)

    def work():
        with pytest.raises(LuminalError, match="argument 0 must be aligned to 16 bytes while the"):
            program.run(arguments, results, stream=caller.stream.value)

    capture(caller, work)


def test_unloading_waits_for_its_own_runs_and_leaves_a_capture_valid(caller, recorder):
    program = caller.load("chain")
    run_chain(caller, recorder, program, 8)
    recorder.library.takeCalls()
    capture(caller, program.unload)
    calls = recorder.library.takeCalls().decode().split()
    assert calls.index("cuEventSynchronize") < calls.index("cuMemFree_v2")


def test_only_runs_that_share_a_workspace_take_turns(caller, recorder):
    program, arguments, results = caller.prepare("chain", *chain_case(6)[0])
    workspace = program.arguments()[0]
    caller.put(workspace, np.zeros(256))
    recorder.run(program, arguments, results)
    recorder.run(program, arguments, results)
    assert recorder.calls.index("cuStreamWaitEvent") < recorder.calls.index("cuGraphLaunch")
    recorder.run(program, arguments, results, workspace.data, 1024)
    assert "cuStreamWaitEvent" not in recorder.calls


def test_events_are_used_again(caller, recorder):
    program, arguments, results = caller.prepare("variants", [1, 2], [0, 0])
    made = 0
    for _ in range(100):
        recorder.run(program, arguments, results)
        made += recorder.calls.count("cuEventCreate")
    assert made <= 16
