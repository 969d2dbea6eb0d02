"""A wheel of the build folder's binaries, installed in a fresh environment."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from dataclasses import dataclass
from pathlib import Path

import luminal
import numpy as np
import pytest
from luminal._home import HOME

ROOT = Path(__file__).parents[2]
# In f64 it needs libdevice.
SINE = """func.func @main(%x: tensor<64xf64>) -> tensor<64xf64> {
  %y = luminal.sin %x : tensor<64xf64>
  return %y : tensor<64xf64>
}"""
X = np.linspace(-100, 100, 64)


@dataclass
class Installation:
    folder: Path

    def run(self, program, *words):
        environment = {"PATH": f"{self.folder}/venv/bin", "HOME": str(self.folder)}
        if "LD_LIBRARY_PATH" in os.environ:
            environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
        done = subprocess.run(
            [program, *words],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def check_sines(self, name):
        np.testing.assert_allclose(
            np.load(self.folder / name), np.sin(X), rtol=0, atol=1e-14, equal_nan=False
        )


def pip(*words):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *words]
    subprocess.run(command, check=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    project, folder = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("user")
    shutil.copytree(ROOT / "python", project / "python")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    # In place of a second build, this runs the first one's install rules.
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(Luminal VERSION {luminal.__version__} LANGUAGES NONE)
        add_custom_target(python-package)
        install(SCRIPT "{HOME}/cmake_install.cmake")""")
    pip("wheel", "--no-build-isolation", "--no-deps", "--wheel-dir", project, project)
    [wheel] = project.glob("luminal_mlir-*.whl")
    venv.create(folder / "venv", symlinks=True)
    pins = ROOT / "requirements-dev.txt"
    pip("--python", folder / "venv/bin/python", "install", "--no-compile", "-c", pins, wheel)
    (folder / "sine.mlir").write_text(SINE)
    np.save(folder / "x.npy", X)
    yield Installation(folder)
    for path in (project, folder):
        shutil.rmtree(path)


def test_pip_builds_all_that_it_installs(tmp_path):
    """The wheel above cannot show this, since its build folder has every target."""
    cache = (HOME / "CMakeCache.txt").read_text()
    kept = re.findall(r"^(?:MLIR_DIR|CMAKE_C(?:XX)?_COMPILER):.*", cache, re.M)
    settings = [*kept, "SKBUILD=2", "LUMINAL_TESTS=OFF", f"Python_EXECUTABLE={sys.executable}"]
    configure = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, "--log-level=ERROR"]
    subprocess.run([*configure, *(f"-D{each}" for each in settings)], check=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    listing = ["ninja", "-t", "commands", *project["tool"]["scikit-build"]["build"]["targets"]]
    built = re.findall(r" -o (\S+)", subprocess.check_output(listing, cwd=tmp_path, text=True))
    scripts = "".join(script.read_text() for script in tmp_path.rglob("cmake_install.cmake"))
    files = set(re.findall(rf'"{re.escape(str(tmp_path))}/([^"]+)"', scripts))
    installed = {name for name in files if not re.search(r"\.cmake$|\$\{|:", name)}
    assert {"bin/luminal-compile", "lib/libLuminalRuntime.so"} <= installed
    assert installed - set(built) == set()


def test_the_package_runs_without_the_checkout(installed):
    script = """
import luminal, numpy as np
for device in ("cpu", "emulator"):
    np.save(device, luminal.load("sine.mlir").compile(device)(np.load("x.npy")))
print(luminal.__file__, open("/proc/self/maps").read())
"""
    files = installed.run("python", "-c", script)
    assert f"{installed.folder}/venv/" in files
    assert f"{ROOT}/" not in files and f"{HOME}/" not in files
    installed.check_sines("cpu.npy")
    installed.check_sines("emulator.npy")


def test_it_is_typed_and_offers_a_backend_to_pytorch(installed):
    script = """
import importlib.metadata as m
print(m.version("luminal-mlir"), m.entry_points(group="torch_dynamo_backends")["luminal"].value)
print(*m.files("luminal-mlir"))
"""
    version, backend, *files = installed.run("python", "-c", script).split()
    assert (version, backend) == (luminal.__version__, "luminal.pytorch:backend")
    assert {"luminal/py.typed", "luminal/_runtime.pyi"} <= set(files)


def test_the_tools_are_on_the_path(installed):
    assert "gpu.launch_func" in installed.run("luminal-opt", "sine.mlir", "--luminal-to-gpu")
    installed.run("luminal-compile", "sine.mlir", "-o", "sine.bundle")
    for program, device in (("sine.bundle", "emulator"), ("sine.mlir", "cpu")):
        output = f"tool-{device}.npy"
        installed.run(
            "luminal-run", program, f"--device={device}", "--input=x.npy", f"--output={output}"
        )
        installed.check_sines(output)


@pytest.mark.parametrize("name", ["ptxas", "libdevice.10.bc"])
def test_nvidia_s_files_come_from_its_wheel(installed, name):
    [path] = installed.folder.glob(f"venv/**/nvidia/**/{name}")
    hidden = path.rename(path.with_name("hidden"))
    try:
        with pytest.raises(AssertionError, match=re.escape(str(path))):
            installed.run("luminal-compile", "sine.mlir", "--no-cache", "-o", "none.bundle")
    finally:
        hidden.rename(path)


def test_the_tuner_runs(installed):
    installed.run(
        "luminal-tune", "sine.mlir", "--device=emulator", "--candidates=2", "--tuning-db=t.db"
    )
    assert (installed.folder / "t.db").stat().st_size > 0
