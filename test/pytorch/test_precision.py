"""On CUDA tensors, convolutions and matmuls each follow their own TF32 setting."""

import luminal
import pytest
import torch
import torch.nn.functional as F
from comparing import meta


def both(x, filters, weights):
    features = F.conv2d(x, filters)
    return features.sin(), weights @ weights


def limits(**options):
    """Whether the convolution and the matmul are bound by tensor cores."""
    shapes = (32, 256, 32, 32), (256, 256, 3, 3), (4096, 4096)
    plan = luminal.plan(both, *(meta(*shape, dtype=torch.float32) for shape in shapes), **options)
    first = both.__code__.co_firstlineno + 1
    slowest = sorted(plan.launches, key=lambda launch: launch.modelled_seconds)[-2:]
    slowest.sort(key=lambda launch: (__file__, first) not in launch.lines)
    return [launch.limit != "instructions" for launch in slowest]


@pytest.fixture
def choose():
    backends = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    before = [backend.fp32_precision for backend in backends]

    def choose(*allowed):
        for backend, allows in zip(backends, allowed, strict=True):
            backend.fp32_precision = "tf32" if allows else "ieee"

    yield choose
    for backend, precision in zip(backends, before, strict=True):
        backend.fp32_precision = precision


def test_by_default_only_convolutions_use_tf32():
    assert limits() == [True, False]


@pytest.mark.parametrize("settings", [[False, False], [False, True], [True, True]])
def test_each_follows_its_setting(choose, settings):
    choose(*settings)
    assert limits() == settings


@pytest.mark.parametrize("allowed", [False, True])
def test_the_option_decides_for_both(allowed):
    assert limits(allow_tf32=allowed) == [allowed, allowed]


def test_cpu_tensors_have_no_such_default(compiled):
    compile_ = torch.compile(F.conv2d, backend="luminal", options={"device": "emulator"})
    compile_(torch.randn(1, 8, 8, 8), torch.randn(8, 8, 3, 3))
    assert "tf32" not in str(compiled[-1].module)


def test_a_new_setting_compiles_again(compiled, choose, monkeypatch):
    monkeypatch.setattr("luminal.pytorch.precision._is_cudnns", lambda node: "conv" in node.name)
    layer = torch.compile(lambda x, w: F.conv2d(x, w).sin(), backend="luminal")
    for allowed in (True, False, True):
        choose(allowed, False)
        layer(torch.randn(1, 8, 8, 8), torch.randn(8, 8, 3, 3))
    assert ["luminal.tf32" in str(program.module) for program in compiled] == [True, False]
