"""Finds the package's binaries: beside it in a wheel, and in the build folder of a checkout."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

_folders = sys.modules["luminal"].__path__
_installed = [Path(folder) for folder in _folders if Path(folder, "bin").is_dir()]
IS_INSTALLED = bool(_installed)

if IS_INSTALLED:
    HOME = _installed[0]
else:
    _build = os.environ.get("LUMINAL_BUILD_DIR") or Path(__file__).resolve().parents[2] / "build"
    HOME = Path(_build).resolve()
    _folders.append(str(HOME / "python"))

# luminal-tune and the tests' modules do without.
HAS_EXTENSIONS = find_spec("luminal._runtime") is not None
