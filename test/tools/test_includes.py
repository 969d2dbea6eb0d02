"""The libraries include one another in one direction, and only by their public headers."""

import re

import pytest
from tool_runner import ROOT

SOURCES = [
    p for top in ("lib", "include") for p in (ROOT / top).rglob("*") if p.suffix in (".h", ".cpp")
]


def library_of(path):
    return next(part for part in path.relative_to(ROOT).parts[1:] if part != "Luminal")


def includes_of(path):
    return re.findall(r'^#include "([^"]+)"', path.read_text(), re.MULTILINE)


@pytest.mark.parametrize(
    "library, allowed",
    [
        ("Emulator", set()),
        ("Support", set()),
        ("Kernel", {"Support", "Target"}),
        ("Search", {"Kernel", "Support", "Target"}),
        ("Runtime", {"Emulator", "Support"}),
        ("Runner", {"Emulator", "Reference", "Runtime", "Support"}),
    ],
)
def test_what_is_below_mlir_knows_nothing_above_it(library, allowed):
    names = {name for path in SOURCES if library_of(path) == library for name in includes_of(path)}
    assert not [name for name in names if name.startswith(("mlir/", "llvm/"))]
    assert {name.split("/")[1] for name in names if name.startswith("Luminal/")} <= {
        library,
        *allowed,
    }


def test_a_private_header_stays_in_its_library():
    assert len(SOURCES) > 100
    for path in SOURCES:
        home = ROOT / "lib" / library_of(path)
        for name in includes_of(path):
            if not name.startswith(("Luminal/", "mlir", "llvm")) and name.endswith(".h"):
                found = [(folder / name).resolve() for folder in (path.parent, home)]
                is_generated = any(home.rglob(f"{name.split('/')[-1]}.in"))
                is_own = any(each.exists() and each.is_relative_to(home) for each in found)
                assert is_own or is_generated, f"{path} includes {name}"
