"""An imported model refuses the sizes that it was not exported for."""

import io
import math

import luminal
import pytest
import torch
from torch.export import Dim


class Branching(torch.nn.Module):
    def __init__(self, condition):
        super().__init__()
        self.condition = condition

    def forward(self, x, parts):
        y = parts["y"]
        return x + y.sum() if self.condition(x.size(0), y.size(0)) else x - y.sum()


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


def export(condition, **options):
    example = (torch.ones(4), {"y": torch.ones(9)})
    sizes = [{0: Dim.AUTO}, {"y": {0: Dim.AUTO}}]
    return torch.export.export(Branching(condition), example, dynamic_shapes=sizes, **options)


def check_runs_only_where(condition, program, device="cpu"):
    run, traced = luminal.from_torch(program).module.compile(device), condition(4, 9)
    outcomes = set()
    for m in range(2, 12):
        for n in range(2, 12):
            x, y = torch.ones(m), torch.ones(n)
            outcomes.add(condition(m, n) == traced)
            if condition(m, n) == traced:
                assert torch.from_dlpack(run(x, y))[0] == (1 + n if traced else 1 - n)
            else:
                with pytest.raises(luminal.Error, match=r"exported for sizes with|must be at"):
                    run(x, y)
    assert outcomes == {False, True}


CONDITIONS = {
    "parity": lambda m, n: m % 2 == 0,
    "relation": lambda m, n: m < n,
    "inequality": lambda m, n: m * n == 24,
    "quotient": lambda m, n: n // m == 2,
    "either": lambda m, n: (m % 2 == 1) & (n > m),
    "larger": lambda m, n: torch.sym_max(m, n) > 7,
    "ratio": lambda m, n: n / m > 1.7,
    "rounded": lambda m, n: math.ceil(n / m) == 3,
}


@pytest.mark.parametrize("store", [lambda program: program, reloaded])
@pytest.mark.parametrize("name", CONDITIONS)
def test_a_branch_on_sizes(name, store):
    check_runs_only_where(CONDITIONS[name], store(export(CONDITIONS[name])))


@pytest.mark.parametrize("option", ["strict", "prefer_deferred_runtime_asserts_over_guards"])
def test_however_it_was_exported(option, device):
    program = reloaded(export(CONDITIONS["parity"], **{option: True}))
    check_runs_only_where(CONDITIONS["parity"], program, device)


def test_the_error_names_the_input():
    class Variadic(torch.nn.Module):
        def forward(self, first, *rest, last):
            torch._check(rest[1].size(0) % 2 == 0)
            torch._check(last.size(0) % 3 == 0)
            return first + rest[1].sum() + last.sum()

    one, six, auto = torch.ones(1), torch.ones(6), {0: Dim.AUTO}
    program = torch.export.export(
        Variadic(),
        (one, one + 1, six),
        {"last": six + 1},
        dynamic_shapes={"first": None, "rest": (None, auto), "last": auto},
    )
    run = luminal.from_torch(reloaded(program)).module.compile("cpu")
    assert float(run(one, one, torch.ones(2), torch.ones(3)).numpy()[0]) == 6
    with pytest.raises(luminal.Error, match=r"Mod\(last.shape\[0\], 3\), 0"):
        run(one, one, torch.ones(2), torch.ones(4))


def test_a_guard_that_cannot_be_checked_is_refused():
    program = export(CONDITIONS["parity"])
    program._guards_code = ["math.gcd(6, 4) == 2"]
    with pytest.raises(luminal.Error, match=r"cannot check the exported program's guard math"):
        luminal.from_torch(program)


def test_indices_and_assertions_on_values_are_checked(device):
    class Model(torch.nn.Embedding):
        def forward(self, tokens):
            torch._assert_async(tokens.sum() != 0, "only padding")
            return super().forward(tokens)

    imported = luminal.from_torch(torch.export.export(Model(4, 2), (torch.tensor([1, 2]),)))
    run = imported.module.compile(device)
    for tokens, message in (([1, 4], "no index 4"), ([0, 0], "only padding")):
        with pytest.raises(luminal.Error, match=rf"test_guards.py:\d+:.*{message}"):
            run(torch.tensor(tokens), *imported.weights.values())
