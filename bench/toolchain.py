"""Luminal's tools, and NVIDIA's from the pinned Triton wheel, so that figures repeat anywhere."""

import importlib.metadata
import json
import os
import re
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from luminal._graphs import DType
from luminal._tune import outputs

ROOT = Path(__file__).resolve().parents[1]
NVIDIA = Path(str(importlib.metadata.distribution("triton").locate_file("triton/backends/nvidia")))
PTXAS, NVDISASM = NVIDIA / "bin/ptxas", NVIDIA / "bin/nvdisasm"


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Chip:
    name: str
    capability: int
    multiprocessors: int


CHIPS = {chip.name: chip for chip in (Chip("sm_80", 80, 108), Chip("sm_90a", 90, 132))}


def call(*command: str | Path, stdin: str = "", **environment: str) -> str:
    """What the command printed, errors included."""
    try:
        done = subprocess.run(
            command,
            input=stdin,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        name = Path(command[0]).name
        raise BenchError(f"{name} ended with status {done.returncode}:\n{done.stdout[-2000:]}")
    return done.stdout


def cpu_seconds() -> float:
    """Of this process and its finished children. A busy machine changes it less than wall time."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def versions() -> dict[str, str]:
    ptxas = call(PTXAS, "--version").partition(", V")[2].split()[0]
    return {"triton": importlib.metadata.version("triton"), "ptxas": ptxas}


@dataclass(frozen=True)
class Port:
    shape: tuple[int, ...]
    dtype: DType
    # Among the arguments of the PyTorch function.
    place: int


@dataclass(frozen=True)
class Source:
    text: str
    arguments: list[Port]


@dataclass(frozen=True)
class Compiled:
    source: Source
    chip: Chip
    build: Path
    bundle: Path
    ptx: str
    launches: list[dict[str, Any]]
    # Without ptxas.
    seconds: float


def compile_program(source: Source, chip: Chip, build: Path, folder: Path, *more: str) -> Compiled:
    folder.mkdir(parents=True, exist_ok=True)
    bundle, report, text = folder / "program.bundle", folder / "report.json", source.text
    (folder / "program.mlir").write_text(text)
    flags = [f"--chip={chip.name}", f"--sm-count={chip.multiprocessors}", f"--report={report}"]
    nvidia = {"LUMINAL_PTXAS": "", "LUMINAL_LIBDEVICE": str(NVIDIA / "lib/libdevice.10.bc")}
    settings = nvidia | {"LUMINAL_CACHE_DIR": ""}
    start = cpu_seconds()
    call(build / "bin/luminal-compile", "-", "-o", bundle, *flags, *more, stdin=text, **settings)
    seconds = cpu_seconds() - start
    # The zero length of the absent cubin follows the PTX, which saves compiling twice.
    ptx = re.search(rb"\.version [^\0]*", bundle.read_bytes())
    if ptx is None:
        raise BenchError(f"{bundle} holds no PTX")
    launches = json.loads(report.read_text())["launches"]
    return Compiled(source, chip, build, bundle, ptx[0].decode(), launches, seconds)


def write_whole(path: Path, text: str) -> None:
    """An interruption leaves the old file."""
    outputs.write_whole(path, text.encode())
