"""Ctrl-C, the GIL, and threads. `./dev bench` measures how soon Ctrl-C takes effect."""

import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Timer

import luminal
import numpy as np
import pytest
from large_programs import different_kernels
from numpy.testing import assert_array_equal
from package_programs import ADD, HOST_DEVICES, PAIRS, compiled

pytestmark = pytest.mark.parametrize("device", HOST_DEVICES)

# With this length, PAIRS takes many minutes on either device.
LONG = 2_000_000


@contextmanager
def interrupted(handler=signal.default_int_handler):
    """Ctrl-C comes from a thread of Python's, which can run only if the GIL is released."""
    previous = signal.signal(signal.SIGINT, handler)
    timer = Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_a_run_and_changes_nothing(device):
    run, x = compiled(PAIRS, device), np.ones(LONG, np.float32)
    with interrupted():
        run(x)
    assert_array_equal(x, 1)
    assert_array_equal(run(np.arange(3, dtype=np.float32)), [2, 3, 4])


def test_ctrl_c_stops_a_compilation(device, tmp_path, monkeypatch):
    module = luminal.parse(different_kernels(5000))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    before = children.read_text()
    with interrupted():
        module.compile(device)
    assert not list(tmp_path.iterdir()) and children.read_text() == before


def test_a_signal_handler_may_use_the_package(device):
    add, one, seen = compiled(ADD, device), np.ones((1, 1), np.float32), []
    doomed = [luminal.parse(ADD).compile(device)]

    def handler(*_):
        doomed.clear()
        seen.append(add(one, one).numpy().item())
        raise KeyboardInterrupt

    run = compiled(PAIRS, device)
    # The emulator runs one call at a time, so there the handler waits for the call to end.
    x = np.ones(LONG if device == "cpu" else 1000, np.float32)
    with interrupted(handler):
        while True:
            run(x)
    assert seen == [2]


def test_threads_share_an_executable(device):
    run = compiled(ADD, device)

    def work(size):
        x = np.full((size % 7 + 1, size), size, np.float32)
        if size % 100 == 0:
            assert_array_equal(luminal.parse(ADD).compile(device)(x, x), 2 * x)
        return np.array_equal(run(x, x), 2 * x)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(400)))


def test_python_exits_while_daemon_threads_run(device):
    script = f"""
import threading, time, numpy as np, luminal
run = luminal.parse({PAIRS!r}).compile({device!r})
def forever(length):
    while True:
        run(np.ones(length, np.float32))
for length in (1, {LONG}):
    threading.Thread(target=forever, args=[length], daemon=True).start()
time.sleep(0.3)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=60, check=False
    )
    assert (done.returncode, done.stderr) == (0, b"")
