"""Runs the command-line tools, for the package and as its console scripts."""

import os
import re
import signal
import sys
import tempfile
import warnings
from contextlib import ExitStack
from functools import cache
from subprocess import PIPE, Popen
from typing import NoReturn

from luminal import _nvidia
from luminal._home import HOME, IS_INSTALLED
from luminal.errors import Error

_nvidia_files = cache(_nvidia.find_files)


def _environment() -> dict[str, str]:
    return (_nvidia_files() if IS_INSTALLED else {}) | dict(os.environ)


def _communicate(command: list[str], source: bytes, has_progress: bool) -> tuple[int, bytes, bytes]:
    # An interrupted tool is killed, and cannot remove its own temporary files.
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="luminal-", ignore_cleanup_errors=True)
        environment = _environment() | {"TMPDIR": stack.enter_context(scratch)}
        # The tool's own standard error is a pipe, so its progress needs another way to ours.
        terminal = [os.dup(2)] if has_progress and os.isatty(2) else []
        for descriptor in terminal:
            stack.callback(os.close, descriptor)
            command = [*command, f"--progress-fd={descriptor}"]
        with Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment, pass_fds=terminal
        ) as process:
            try:
                output, diagnostics = process.communicate(source)
            finally:
                process.kill()
                process.wait()
    return process.returncode, output, diagnostics


def run_tool(tool: str, source: bytes, name: str, *flags: str) -> bytes:
    """What the tool makes of a program. Its errors are raised, and its warnings passed on."""
    command = [str(HOME / "bin" / tool), f"--source-name={name or '<string>'}", *flags, "-"]
    try:
        status, output, printed = _communicate(command, source, tool == "luminal-compile")
    except (OSError, ValueError) as error:
        raise Error(f"cannot run {tool}: {error}") from None
    diagnostics = printed.decode(errors="replace").rstrip()
    if status < 0:
        ending = f"{tool} ended with the signal '{signal.strsignal(-status)}'"
        raise Error(f"{ending}\n{diagnostics}".rstrip())
    if status != 0:
        raise Error(diagnostics.removeprefix(f"{tool}: error: "))
    if diagnostics:
        warnings.warn(diagnostics, stacklevel=3)
    return output


def _become(tool: str) -> NoReturn:
    # Python ignores these, and a program that it starts would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    path = str(HOME / "bin" / tool)
    os.execve(path, [path, *sys.argv[1:]], _environment())


def luminal_opt() -> NoReturn:
    # A plugin would bring a second MLIR, whose types and passes are not this one's.
    if IS_INSTALLED and any(re.match("--?load-(dialect|pass)-plugin", word) for word in sys.argv):
        sys.exit(
            "luminal-opt: error: the wheel's luminal-opt has MLIR inside it and cannot load "
            "plugins; use one that CMake has built"
        )
    _become("luminal-opt")


def luminal_compile() -> NoReturn:
    _become("luminal-compile")


def luminal_run() -> NoReturn:
    _become("luminal-run")


def luminal_tune() -> NoReturn:
    command = [sys.executable, "-P", "-m", "luminal._tune", *sys.argv[1:]]
    os.execve(sys.executable, command, _environment())
