"""A page's first listing is a program. Each later one is what its heading's flag makes of it."""

import re
import subprocess

import pytest
from program_runner import BUILD, ROOT


def pattern_of(line):
    """`...` is any text, and a value may have any name."""
    parts = re.split(r"(\s*\.\.\.\s*|%\w+)", line.strip())
    return "".join(
        ".*" if "..." in p else r"%[\w#]+" if p[:1] == "%" else re.escape(p) for p in parts
    )


@pytest.mark.parametrize("page, count", [("architecture", 8), ("search", 1)])
def test_the_listings_are_what_the_passes_print(page, count):
    text = (ROOT / f"docs/{page}.md").read_text()
    program = re.search(r"```mlir\n(.*?)```", text, re.DOTALL)[1]
    steps = re.findall(r"^### `(--\S+)`\n.*?```mlir\n(.*?)```", text, re.DOTALL | re.MULTILINE)
    assert len(steps) == count
    command = [BUILD / "bin/luminal-opt"]
    for flag, listing in steps:
        command.append(flag)
        done = subprocess.run(command, input=program, capture_output=True, text=True, check=True)
        printed = iter(done.stdout.splitlines())
        for line in listing.splitlines():
            assert any(re.fullmatch(pattern_of(line), each.strip()) for each in printed), (
                flag,
                line,
            )
