"""Top-k, sorts and argmax: exactly eager's elements, in few passes."""

import luminal
import pytest
import torch
from comparing import counted, luminal_compile, meta


def awkward(rows, length, dtype):
    """With many ties, both ends of the range, and for floats NaN and both zeros."""
    x = (torch.randn(rows, length) * 40).to(dtype)
    if dtype.is_floating_point:
        x[1:] = x[1:].round()
        special = [torch.nan, torch.inf, -torch.inf, 0.0, -0.0, torch.finfo(dtype).tiny / 2] * 2
    else:
        special = [torch.iinfo(dtype).min, torch.iinfo(dtype).max] * 2
    x[-1, torch.randperm(length)[: len(special)]] = torch.tensor(special, dtype=dtype)[:length]
    return x


def assert_first_of_stable_sort(got, x, count, descending):
    values, order = (each[:, :count] for each in x.sort(stable=True, descending=descending))
    assert torch.equal(got[1], order)
    torch.testing.assert_close(got[0], values, rtol=0, atol=0, equal_nan=True)


TYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int8, torch.int64]


@pytest.mark.parametrize("dtype", TYPES)
def test_long_rows_are_sorted_by_digits(dtype):
    x, descending = awkward(2, 16_500, dtype), dtype.itemsize == 2
    got = luminal_compile(lambda x: x.sort(descending=descending), "cpu")(x)
    assert_first_of_stable_sort(got, x, None, descending)


def test_one_program_sorts_rows_of_any_length(compiled, device):
    sort = luminal_compile(lambda x: x.sort(), device, dynamic=True)
    for length in (5, 2047, 2048, 3001):
        x = awkward(2, length, torch.bfloat16)
        assert_first_of_stable_sort(sort(x), x, None, False)
    assert len(compiled) == 1


def test_sorting_takes_linear_time():
    short, long = (luminal.plan(torch.sort, meta(8, n)).modelled_seconds for n in (2**20, 2**24))
    assert long < 18 * short


@pytest.mark.parametrize(
    ("length", "count", "dtype"),
    [
        (300, 7, torch.float32),
        (3000, 1, torch.float16),
        (5003, 50, torch.float32),
        (9000, 300, torch.bfloat16),
        (700, 200, torch.int8),
        (2000, 9, torch.int64),
    ],
)
def test_top_k(device, length, count, dtype):
    x, largest = awkward(3, length, dtype), count % 2 == 0
    got = luminal_compile(lambda x: x.topk(count, largest=largest), device)(x)
    assert_first_of_stable_sort(got, x, count, largest)


def test_top_k_of_rows_of_any_length(compiled, device):
    top = luminal_compile(lambda x: x.topk(5), device, dynamic=True)
    for length in (3000, 6, 129, 20_000):
        x = awkward(2, length, torch.float32)
        assert_first_of_stable_sort(top(x), x, 5, True)
    assert len(compiled) == 1


def test_top_k_takes_about_one_pass_with_what_makes_its_values():
    logits = meta(256, 128_256, dtype=torch.float32)
    plan = luminal.plan(lambda x, bias: (x * 0.7 + bias).topk(50), logits, logits[0])
    assert plan.extra_bytes < logits.nbytes / 20
    assert plan.modelled_seconds < 4 * logits.nbytes / 3e12


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("function", [torch.argmax, torch.argmin])
def test_argmax_reads_its_input_once(compiled, function, axis):
    x = awkward(8 * 64, 5000, torch.float32).view(8, 64, 5000).movedim(2, axis).contiguous()
    got = luminal_compile(lambda x: function(x, axis), "emulator", sm_count=2)(x)
    assert torch.equal(got, function(x, axis))
    assert counted(compiled, "global_load_bytes") < 1.05 * x.nbytes


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("right", [False, True])
def test_sorted_rows_are_searched_by_bisection(compiled, right, dynamic):
    def search(rows, values):
        return torch.searchsorted(rows, values, right=right)

    rows, values = awkward(2, 20_000, torch.float32).sort().values, awkward(2, 3000, torch.float32)
    got = luminal_compile(search, "emulator", dynamic)(rows, values)
    assert torch.equal(got, search(rows, values))
    assert counted(compiled, "global_load_bytes") < 100 * values.nbytes
