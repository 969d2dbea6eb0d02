"""Runs clang-tidy on the sources of a finished build, but not again on those that have passed.

A pass is remembered under a hash of all that could change it: the tool, its configuration, the
compile command, and the contents of the source and of the project's headers that it includes.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = ROOT / ".cache/clang-tidy"


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def project_inputs(build: Path) -> dict[Path, list[Path]]:
    """For each source, the files of this project that the compiler read for it, itself first."""
    inputs = {}
    for record in output("ninja", "-C", build, "-t", "deps").split("\n\n"):
        paths = [(build / line.strip()).resolve() for line in record.splitlines()[1:]]
        own = [path for path in paths if path.is_relative_to(ROOT) or path.is_relative_to(build)]
        if sources := [path for path in own if path.suffix in (".c", ".cpp")]:
            inputs[sources[0]] = [sources[0], *own]
    return inputs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[ROOT], help="check only these")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--clang-tidy", default="clang-tidy-22")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    build = options.build.resolve()

    plugin = build / "lib/libOwnCodeOnly.so"
    if not plugin.exists():
        sys.exit(f"clang-tidy needs {plugin}, which `./dev lint` builds")
    settings = output(options.clang_tidy, "--version") + (ROOT / ".clang-tidy").read_text()
    settings += (ROOT / "utils/OwnCodeOnly.cpp").read_text()
    inputs = project_inputs(build)
    commands = {
        source: entry["command"]
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not (source := Path(entry["file"]).resolve()).is_relative_to(build)
        and any(source.is_relative_to(folder.resolve()) for folder in options.folders)
    }
    if unbuilt := commands.keys() - inputs.keys():
        sys.exit(f"clang-tidy needs a finished build, but {min(unbuilt)} has not been compiled")
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(source: Path) -> bool:
        digest = hashlib.sha256((settings + commands[source]).encode())
        for path in inputs[source]:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        mark = PASSED / digest.hexdigest()
        if mark.exists():
            return True
        command = [options.clang_tidy, "--quiet", f"--load={plugin}", f"-p={build}", str(source)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            mark.touch()
        else:
            print(done.stdout + done.stderr, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(passes, commands))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files pass")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
