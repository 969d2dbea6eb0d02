"""luminal-tune on real Ray clusters of this machine, with the emulator for each GPU."""

import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from luminal._tune import files
from luminal._tune.cluster import keep_ray_private
from tuning_cases import (
    as_card,
    copies_of,
    descendants,
    is_worker,
    job_for,
    read_or_nothing,
    spin,
    squares_and,
    start,
    tune,
    wait_until,
)

TIME = ("time", "jobs.zip", "-o", "results.json")


def expect_each_once(folder, jobs, printed, device):
    results = files.read_results(folder / "results.json")
    assert Counter((each.kernel, each.recipe, each.outcome, each.device) for each in results) == {
        (job.kernel, each.recipe, "right", device): 1 for job in jobs for each in job.candidates
    }
    # The file would hide a job that came back twice, and these lines would not.
    reported = [line for line in printed.splitlines() if line.endswith(" right")]
    assert sorted(reported) == [f"{job.location}: {len(job.candidates)} right" for job in jobs]


def test_a_worker_that_is_killed_midway_loses_nothing(tmp_path):
    job = replace(job_for(), candidates=(job_for().candidates[0], squares_and("slow", spin(10**6))))
    jobs = copies_of(job, 8)
    (tmp_path / "jobs.zip").write_bytes(files.pack(jobs))
    with start(tmp_path, *TIME, "--device=emulator", "--ray=local", "--workers=2") as process:

        def find_workers():
            family = descendants(process.pid)
            workers = [pid for pid in family if is_worker(pid) and not is_worker(family[pid])]
            return len(workers) == 2 and (family, workers)

        family, workers = wait_until(find_workers)
        printed = next(line for line in process.stdout if line.startswith("copy"))
        os.kill(family[workers[0]], signal.SIGKILL)
        printed += process.stdout.read()
    assert process.returncode == 0, printed
    assert printed.count("a worker was lost") == 1
    expect_each_once(tmp_path, jobs, printed, "emulator")
    wait_until(lambda: not any(read_or_nothing(Path(f"/proc/{pid}/cmdline")) for pid in family))


HEAD = """
import ray, sys
settings = {"include_dashboard": False, "object_store_memory": 80 << 20, "log_to_driver": False}
print(ray.init("local", num_cpus=1, num_gpus=2, **settings).address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster(tmp_path):
    """Its address, and the environment to join it in. It claims two GPUs, and lacks Luminal."""
    (tmp_path / "home").mkdir()
    private = keep_ray_private(tmp_path / "home")
    inherited = {name: value for name, value in os.environ.items() if "LUMINAL" not in name}
    card = as_card("Card")
    with subprocess.Popen(
        [sys.executable, "-c", HEAD],
        cwd=tmp_path / "home",
        env=inherited | private | card,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as head:
        yield head.stdout.readline().strip(), private


def test_a_cluster_is_joined_by_its_address_with_a_worker_for_each_gpu(tmp_path, cluster):
    address, private = cluster
    assert address.startswith("127.0.0.1:")
    jobs = copies_of(replace(job_for(), candidates=job_for().candidates[:2]), 3)
    (tmp_path / "jobs.zip").write_bytes(files.pack(jobs))
    printed = tune(tmp_path, *TIME, f"--ray={address}", env=private)
    assert "using 2 x Card" in printed
    expect_each_once(tmp_path, jobs, printed, "Card")
    (tmp_path / "results.json").unlink()
    printed = tune(tmp_path, *TIME, f"--ray={address}", "--device=emulator", env=private)
    expect_each_once(tmp_path, jobs, printed, "emulator")


def test_ray_asks_no_cloud_where_it_runs(tmp_path, monkeypatch):
    from ray._common.usage import usage_lib

    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(1))
    for name, value in keep_ray_private(tmp_path).items():
        monkeypatch.setenv(name, value)
    usage_lib.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
    assert not asked and not usage_lib.usage_stats_enabled()
    usage_lib.get_cluster_config_to_report(str(tmp_path / "absent.yaml"))
    assert asked
