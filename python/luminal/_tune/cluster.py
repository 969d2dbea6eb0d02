"""Spreads jobs over GPUs and machines with Ray: an actor for each, around a supervisor."""

from __future__ import annotations

import logging
import os
import site
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from luminal._home import HOME

from .files import copy_runtime
from .jobs import Job, Result, TuneError
from .supervisor import Device, Supervisor

# For a worker to start, while no other is left to do the work.
SECONDS_TO_START = 120
MOST_LOSSES_PER_JOB = 3


def keep_ray_private(folder: Path) -> dict[str, str]:
    """The environment of a cluster that only this machine reaches, and that reaches nothing else.

    Even with its usage statistics off, Ray asks three clouds' metadata servers where it runs,
    unless the home folder has a cluster's configuration.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        # In spite of its name, this keeps Ray to the loopback address on any system.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


class Seat:
    """The actor. Ray shows it only its own GPU."""

    def open(self, kind: str, timeout: float | None) -> Device | TuneError:
        try:
            self.supervisor = Supervisor(Device.find(kind), timeout)
        except TuneError as error:
            return error
        return self.supervisor.device

    def run(self, job: Job) -> list[Result] | TuneError:
        try:
            return self.supervisor.run(job)
        except TuneError as error:
            return error


class RayPool:
    """A job is in one place at a time: waiting, with one actor, or done."""

    def __init__(self, address: str, kind: str, count: int | None, timeout: float | None) -> None:
        if not find_spec("ray"):
            raise TuneError(f"--ray needs Ray: {sys.executable} -m pip install ray")
        self.folder = tempfile.TemporaryDirectory(prefix="luminal-tune-")
        # By the answer that each owes: its device, or a job's results.
        self.busy: dict[Any, tuple[Any, Job | None]] = {}
        self.idle: list[Any] = []
        self.device_of: dict[Any, Device] = {}
        self.connect(address, count)
        try:
            self.devices = self.start_seats(kind, count, timeout)
        except BaseException:
            self.close()
            raise

    def start_seats(self, kind: str, count: int | None, timeout: float | None) -> list[Device]:
        resources = self.ray.cluster_resources()
        uses_gpus = kind == "cuda" or (kind == "auto" and "GPU" in resources)
        self.settings = "cuda" if uses_gpus else "emulator", timeout
        resource = "GPU" if uses_gpus else "CPU"
        most = int(resources.get(resource, 0))
        if most < (count or 1):
            raise TuneError(f"the cluster has {most} {resource}s, too few for {count or 1} workers")
        needs = {"num_gpus": 1, "num_cpus": 0} if uses_gpus else {"num_cpus": 1}
        self.seat_class = self.ray.remote(**needs)(Seat)
        for _ in range(count or most):
            self.start_seat()
        # One that is slow to start, as on a GPU that another user holds, joins when it does.
        while self.busy and self.await_answer(10 if self.idle else SECONDS_TO_START):
            pass
        if not self.idle:
            raise TuneError(f"no worker started on the cluster in {SECONDS_TO_START} s")
        return list(self.device_of.values())

    def connect(self, address: str, count: int | None) -> None:
        folder, settings = Path(self.folder.name), dict[str, Any]()
        if address == "local":
            os.environ.update(keep_ray_private(folder))
            settings = {"include_dashboard": False, "object_store_memory": 256 << 20}
            settings["num_cpus"] = count or len(os.sched_getaffinity(0))
        else:
            # So the cluster's machines need nothing of Luminal's.
            copy_runtime(HOME, folder)
            # Ray starts its workers in that folder. They may still import a checkout's package.
            variables = {"LUMINAL_BUILD_DIR": "."}
            settings = {"runtime_env": {"working_dir": str(folder), "env_vars": variables}}
        # Ray reads the environment as it is imported.
        import ray

        self.ray: Any = ray
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise TuneError(f"cannot reach or join a Ray cluster at '{address}': {error}") from None

    def start_seat(self) -> None:
        seat = self.seat_class.remote()
        self.busy[seat.open.remote(*self.settings)] = seat, None

    def await_answer(self, seconds: float | None) -> tuple[Job | None, list[Result] | None] | None:
        """The next job to end, with its results unless it was lost. None if no actor answered."""
        ready, _ = self.ray.wait(list(self.busy), timeout=seconds)
        if not ready:
            return None
        seat, job = self.busy.pop(ready[0])
        try:
            answer = self.ray.get(ready[0])
        except self.ray.exceptions.RayError as error:
            if isinstance(error, self.ray.exceptions.RayTaskError) or not (job or self.device_of):
                raise TuneError(f"a worker failed on the cluster: {error}") from None
            self.ray.kill(seat)
            if job:
                print("luminal-tune: a worker was lost; its job runs again", file=sys.stderr)
                self.start_seat()
            return job, None
        if isinstance(answer, TuneError):
            raise answer
        self.idle.append(seat)
        if isinstance(answer, Device):
            self.device_of[seat] = answer
            return None, None
        return job, answer

    def run(self, jobs: Iterable[Job], device: str) -> Iterator[list[Result]]:
        """On the cards of that model."""
        fresh, losses = iter(jobs), Counter[Job]()
        waiting = deque(islice(fresh, 1))
        while waiting or self.is_working:
            for seat in [each for each in self.idle if self.device_of[each].name == device]:
                if waiting:
                    self.idle.remove(seat)
                    given = waiting.popleft()
                    self.busy[seat.run.remote(given)] = seat, given
                    waiting.extend(islice(fresh, 0 if waiting else 1))
            event = self.busy and self.await_answer(None if self.is_working else SECONDS_TO_START)
            if not event:
                raise TuneError(f"the cluster has no worker left on {device}; run again to resume")
            job, results = event
            if results:
                yield results
            elif job:
                losses[job] += 1
                if losses[job] == MOST_LOSSES_PER_JOB:
                    raise TuneError(f"{losses[job]} workers were lost on {job.location}")
                waiting.appendleft(job)

    @property
    def is_working(self) -> bool:
        return any(job for _, job in self.busy.values())

    def close(self) -> None:
        self.ray.shutdown()
        self.folder.cleanup()
