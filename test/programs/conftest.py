import numpy as np
import pytest
from graph_fuzzer.checker import Checker
from program_runner import BUILD, Runner


@pytest.fixture(params=["cpu", "emulator"])
def run(request, tmp_path):
    """A test that takes this runs once on each device."""
    return Runner(request.param, tmp_path)


@pytest.fixture
def cpu(tmp_path):
    return Runner("cpu", tmp_path)


@pytest.fixture
def emulator(tmp_path):
    return Runner("emulator", tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def checker(tmp_path):
    """Holds a fuzzer's case to the language's bounds."""
    return Checker(BUILD / "bin", tmp_path)
