"""A sample of every op that docs/pytorch-ops.md lists. `./dev opinfo` runs them all."""

import re

import pytest
import torch
from opinfo import NAMES, TABLE, agrees, check_op, mistakes_in

ROWS = dict(re.findall(r"^\| `(.+?)` \|(.*)", TABLE.read_text(), re.M))
# Another release of PyTorch has other ops.
ALWAYS_PASS = [name for name, row in ROWS.items() if name in NAMES and re.match(r" \d+ \|", row)]


@pytest.mark.skipif(torch.__version__ not in TABLE.read_text(), reason="another release's table")
def test_the_table_is_whole_and_its_misses_are_explained():
    assert set(re.findall(r"`([\w.-]+)`", TABLE.read_text())) == set(NAMES)
    manual = TABLE.with_name("pytorch.md").read_text()
    missed = [name.rpartition(".")[2] for name, row in ROWS.items() if "wrong" in row]
    assert not [name for name in missed if f"`{name}`" not in manual]


@pytest.mark.parametrize("name", ALWAYS_PASS)
def test_a_sample_of_each_op(name):
    outcomes = check_op(name, {"f32": (torch.float32, "cpu", 1, False)})
    assert not mistakes_in(outcomes)
    assert [kind for kind, _ in outcomes["f32"]] == ["passed"]


@pytest.mark.parametrize("name", ["nn.functional.layer_norm", "softmax"])
def test_every_column_can_be_run(name):
    outcomes = check_op(name)
    assert not mistakes_in(outcomes)
    assert {kind for kind, _ in outcomes["CUDA gradient"]} == {"passed"}


def test_the_comparison_can_fail():
    want = torch.tensor([1.0, float("nan")])
    assert agrees(want.clone(), want, want.double)
    for got in ([1.001, float("nan")], [float("nan")] * 2, [1, 0.0]):
        assert not agrees(torch.tensor(got), want, want.double)
