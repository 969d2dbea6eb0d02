"""luminal.from_torch, and its files under the command-line tools."""

import subprocess
from pathlib import Path

import luminal
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close

RUN = Path(__file__).parents[2] / "build/bin/luminal-run"


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(20, 8), nn.Linear(8, 20)
        self.head.weight = self.tokens.weight
        self.register_buffer("scale", torch.rand(8, 2)[:, 0], persistent=False)

    def forward(self, ids):
        x = self.tokens(ids) * self.scale + torch.tensor([1.0, 2]).repeat(4)
        return self.head(nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True))


def test_the_files_run_from_the_command_line(device, tmp_path):
    model, sizes = Tied(), [{0: Dim("batch"), 1: Dim("length")}]
    program = export(model, (torch.randint(20, (2, 3)),), dynamic_shapes=sizes)
    luminal.from_torch(program).save(tmp_path / "tied model.mlir")
    assert (
        sum(w.shape == (20, 8) for w in load_file(tmp_path / "tied model.safetensors").values())
        == 1
    )
    for shape in ((1, 1), (3, 9)):
        ids = torch.randint(20, shape)
        np.save(tmp_path / "ids.npy", ids)
        words = [
            "tied model.mlir",
            "--weights=tied model.safetensors",
            "--input=ids.npy",
            "--output=y.npy",
        ]
        subprocess.run([RUN, *words, f"--device={device}"], cwd=tmp_path, check=True, timeout=300)
        assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), model(ids))


def test_saving_replaces_only_its_own_weights(tmp_path):
    first, second = (luminal.from_torch(export(nn.Linear(2, 2), (torch.ones(2),))) for _ in "12")
    weights = tmp_path / "model.safetensors"
    for imported in (first, second):
        imported.save(tmp_path / "model.mlir")
        assert_close(load_file(weights), imported.weights)
    second.save(tmp_path / "model.mlirbc")
    with pytest.raises(luminal.Error, match="which is the name of its weights"):
        first.save(weights)

    checkpoint = second.weights | {"precious": torch.ones(2)}
    save_file(checkpoint, weights)
    (tmp_path / "model.mlir").unlink()
    with pytest.raises(luminal.Error, match=r"would overwrite '.*model.safetensors'"):
        first.save(tmp_path / "model.mlir")
    assert not (tmp_path / "model.mlir").exists()
    second.save(tmp_path / "model.mlir")
    assert_close(load_file(weights), checkpoint)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(100))

    def forward(self, x):
        self.total[: x.size(0)] += x
        return self.total.sum()


def test_a_buffer_is_updated_in_place_and_a_range_is_checked():
    program = export(Counter(), (torch.ones(5),), dynamic_shapes=[{0: Dim("n", min=4, max=50)}])
    imported = luminal.from_torch(program)
    step, weights = imported.module.compile("cpu"), list(imported.weights.values())
    assert [float(step(torch.ones(n), *weights)[0]) for n in (4, 10)] == [4, 14]
    for count, message in ((3, "at least 4"), (51, "at most 50")):
        with pytest.raises(luminal.Error, match=message):
            step(torch.ones(count), *weights)


def test_a_buffer_that_is_only_written():
    class Latest(Counter):
        def forward(self, x):
            self.total.fill_(2)
            return x + 1

    imported = luminal.from_torch(export(Latest(), (torch.ones(2),)))
    imported.module.compile("cpu")(torch.ones(2), *imported.weights.values())
    assert imported.weights["total"].tolist() == [2] * 100


def test_a_size_that_is_derived_from_no_other_input():
    class Pairs(nn.Module):
        def forward(self, x):
            return x[1:].view(-1, 2).sum(1)

    program = export(Pairs(), (torch.ones(7),), dynamic_shapes=[{0: 2 * Dim("n", min=2) + 1}])
    step = luminal.from_torch(program).module.compile("cpu")
    assert step(torch.arange(5.0)).numpy().tolist() == [3, 7]
    with pytest.raises(luminal.Error, match="must have the size"):
        step(torch.arange(6.0))


def test_noise_becomes_an_argument():
    imported = luminal.from_torch(export(nn.Dropout(0.5), (torch.ones(2),)))
    got = imported.module.compile("cpu")(torch.ones(2), torch.tensor([True, False]))
    assert got.numpy().tolist() == [2, 0]


def test_what_cannot_be_imported_is_named():
    class Uncovered(nn.Module):
        def forward(self, x):
            return x.nonzero()

    with pytest.raises(luminal.Error, match=r"test_export.py:\d+: cannot compile aten.nonzero"):
        luminal.from_torch(export(Uncovered(), (torch.ones(2),)))
    with pytest.raises(luminal.Error, match="not a Uncovered"):
        luminal.from_torch(Uncovered())
