"""What travels to a device's machine and back: the runtime, candidates, and their results."""

from __future__ import annotations

import io
import json
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from .jobs import EMULATOR, Candidate, Job, Outcome, Result, Target, TuneError
from .outputs import write_whole

CANDIDATES, RESULTS = "Luminal candidates", "Luminal tuning results"
VERSION = 1
INDEX = "index.json"

Record = TypeVar("Record", Target, Candidate, Job, Result)


def copy_runtime(build: Path, folder: Path) -> None:
    """All that `python -m luminal._tune time` needs in that folder, but for NumPy."""
    parts = ["bin/luminal-run", "lib/libLuminalRuntime.so", "lib/emulator/libcuda.so.1"]
    for part in parts if (build / parts[2]).exists() else parts[:2]:
        (folder / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(build / part, folder / part)
    package = Path(__file__).parents[1]
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package / "_tune", folder / "luminal/_tune", ignore=ignored)
    for module in ("__init__", "_c_api", "_driver", "_home"):
        shutil.copy(package / f"{module}.py", folder / "luminal")


def parse(path: Path, text: bytes, kind: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError("its brackets are nested too deeply") from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise TuneError(f"{path} is not a file of {kind}")
    if document.get("version") != VERSION:
        raise TuneError(f"{path} has format version {document.get('version')}; expected {VERSION}")
    return document


def build(kind: type[Record], values: dict[str, Any], **parts: Any) -> Record:
    """A record of `parts`, and of `values` from a file, whose types are checked."""
    types = get_type_hints(kind)
    for name in (field.name for field in fields(kind) if field.name not in parts):
        value = values[name]
        # JSON does not tell 1 from 1.0.
        fits = isinstance(value, types[name]) or (
            type(value) is int and isinstance(0.0, types[name])
        )
        if not fits or (isinstance(value, int | float) and not 0 <= value < 2**63):
            raise ValueError(f"'{name}' is {value!r}")
        parts[name] = value
    return kind(**parts)


def explain(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def pack(jobs: Sequence[Job]) -> bytes:
    """A zip file of the index, and of each bundle under its hash."""
    bundles: dict[str, bytes] = {}

    def name_bundle(bundle: bytes) -> str:
        name = f"{sha256(bundle).hexdigest()[:32]}.bundle"
        bundles[name] = bundle
        return name

    document = {"format": CANDIDATES, "version": VERSION, "kernels": list(map(asdict, jobs))}
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(INDEX, json.dumps(document, indent=1, default=name_bundle))
        for name, bundle in bundles.items():
            archive.writestr(name, bundle)
    return contents.getvalue()


def read_candidates(path: Path) -> list[Job]:
    try:
        with zipfile.ZipFile(path) as archive:
            jobs = [
                build(
                    Job,
                    kernel,
                    target=build(Target, kernel["target"]),
                    reference=archive.read(kernel["reference"]),
                    comparer=archive.read(kernel["comparer"]),
                    candidates=tuple(
                        build(Candidate, each, bundle=archive.read(each["bundle"]))
                        for each in kernel["candidates"]
                    ),
                )
                for kernel in parse(path, archive.read(INDEX), CANDIDATES)["kernels"]
            ]
        if not all(job.candidates and job.target.capability for job in jobs):
            raise ValueError("a kernel has no candidate")
        if len({job.target for job in jobs}) > 1:
            raise ValueError("its kernels are for different chips")
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise TuneError(f"{path} is not a whole file of {CANDIDATES}: {explain(error)}") from None
    return jobs


def write_results(path: Path, results: Iterable[Result]) -> None:
    document = {"format": RESULTS, "version": VERSION, "results": list(map(vars, results))}
    write_whole(path, json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")


def read_results(path: Path) -> list[Result]:
    try:
        rows = parse(path, path.read_bytes(), RESULTS)["results"]
        results = [build(Result, row, outcome=Outcome(row["outcome"])) for row in rows]
        for result in results:
            if result.outcome == Outcome.RIGHT and not (
                result.microseconds and result.noise is not None
            ):
                raise ValueError(f"recipe {result.recipe!r} is right but has no time")
            if result.measured == (result.device == EMULATOR):
                raise ValueError(f"'measured' is {result.measured} for {result.device!r}")
    except (KeyError, TypeError, ValueError) as error:
        raise TuneError(f"{path} is not a whole file of {RESULTS}: {explain(error)}") from None
    return results
