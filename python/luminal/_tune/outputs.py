"""Writes files whole or not at all, as the runtime's PendingFile does, and never over an input."""

from __future__ import annotations

import os
import secrets
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .jobs import TuneError

SECONDS_UNTIL_ABANDONED = 3600


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    for path in inputs:
        if output.is_file() and path.exists() and output.samefile(path):
            raise TuneError(f"{output} would overwrite the input {path}; name another file")


def write_whole(path: Path, contents: bytes) -> None:
    """A kill leaves the old file or the new one."""
    is_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    try:
        if is_descriptor or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:
                stream.write(contents)
        else:
            replace(Path(os.path.realpath(path)), contents)
    except OSError as error:
        raise TuneError(f"cannot write {path}: {error.strerror}") from None


def replace(path: Path, contents: bytes) -> None:
    partial = path.with_name(f".luminal-{secrets.token_hex(8)}.part")
    try:
        try:
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except OSError:
            # NFS has no files without a name.
            remove_abandoned(path.parent)
            descriptor = os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
        with open(descriptor, "wb") as file:
            with suppress(OSError):
                os.fchmod(descriptor, stat.S_IMODE(path.stat().st_mode) & 0o777)
            file.write(contents)
            file.flush()
            if not partial.exists():
                # Only with a folder's descriptor, which it ignores, does Python follow the link.
                os.link(f"/proc/self/fd/{descriptor}", partial, src_dir_fd=descriptor)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    for path in folder.glob(".luminal-*.part"):
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > SECONDS_UNTIL_ABANDONED:
                path.unlink()
