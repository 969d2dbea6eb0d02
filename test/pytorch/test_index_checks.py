"""Where eager raises for an index or an assertion, so does the backend."""

import inspect
import re

import luminal
import pytest
import torch
from comparing import luminal_compile
from torch import tensor
from torch.nn import functional as F

TABLE = torch.arange(12.0).reshape(4, 3)


def spread(at):
    return at[:, None].expand(-1, 3)


# Each takes two indices into the table's four rows. Only the last three count from the end.
OPS = {
    "embedding": lambda x, at: F.embedding(at, x).argmax(-1),
    "index_select": lambda x, at: x.long().index_select(0, at),
    "gather": lambda x, at: x.gather(0, spread(at)),
    "index_copy": lambda x, at: x.index_copy(0, at, x[:2] + 1),
    "index_add": lambda x, at: x.index_add(0, at, x[:2], alpha=2),
    "scatter": lambda x, at: x.scatter(0, spread(at), 7.0),
    "scatter_add": lambda x, at: x.scatter_add(0, spread(at), x),
    "scatter_amax": lambda x, at: x.scatter_reduce(0, spread(at), x, "amax"),
    "cross_entropy": lambda x, at: F.cross_entropy(x.T[:2], at),
    "index": lambda x, at: x[at],
    "index_put": lambda x, at: x.index_put((at,), x[0]),
    "two_indices": lambda x, at: x.T[at * 0, at],
}
WRAPPING = list(OPS)[-3:]


@pytest.mark.parametrize("name", OPS)
def test_an_index_out_of_range_raises_and_the_program_still_works(device, name):
    function = OPS[name]
    ours = luminal_compile(function, device)
    line = inspect.getsourcelines(function)[1]
    for index in (4, 2**40, -5 if name in WRAPPING else -1):
        with pytest.raises((IndexError, RuntimeError)):
            function(TABLE, tensor([1, index]))
        with pytest.raises(
            luminal.Error, match=rf"test_index_checks.py:{line}:.* no index {index}\b"
        ):
            ours(TABLE, tensor([1, index]))
    good = tensor([3, -4 if name in WRAPPING else 0])
    torch.testing.assert_close(ours(TABLE, good), function(TABLE, good))


def test_a_class_that_one_hot_does_not_have(device):
    with pytest.raises(luminal.Error, match="one_hot: Class values must be smaller"):
        luminal_compile(lambda at: F.one_hot(at, 4), device)(tensor([1, 4]))


def test_with_dynamic_sizes(device):
    ours = luminal_compile(lambda x, at: x[at], device, dynamic=True)
    assert ours(torch.arange(9.0), tensor([8, 0, -9])).tolist() == [8, 0, 0]
    with pytest.raises(luminal.Error, match="the axis has no index 8"):
        ours(torch.arange(8.0), tensor([8, 0]))


def test_a_bad_label_gives_no_gradient_and_an_ignored_one_does(device):
    x, ours = TABLE.clone().requires_grad_(), luminal_compile(F.cross_entropy, device)
    with pytest.raises(luminal.Error, match="no index 3"):
        ours(x, tensor([0, 1, 3, 2])).backward()
    labels = tensor([0, -100, 1, 2])
    ours(x, labels).backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(F.cross_entropy(x, labels), x)[0])


def test_a_write_past_a_full_cache_changes_nothing(device):
    cache = torch.zeros(4)
    write = luminal_compile(lambda cache, at: cache.index_copy_(0, at, torch.ones(2)), device)
    with pytest.raises(luminal.Error, match="an axis of size 4 has no index 4"):
        write(cache, tensor([3, 4]))
    assert not cache.any()


def test_a_source_that_is_too_short_for_its_mask(device):
    ours = luminal_compile(torch.masked_scatter, device)
    assert ours(torch.zeros(3), tensor([False, True, True]), TABLE[1, :2]).tolist() == [0, 3, 4]
    with pytest.raises(luminal.Error, match="the mask takes 3"):
        ours(torch.zeros(3), tensor([True] * 3), TABLE[1, :2])


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_failed_assertion_stops_later_writes(device, needs_gradient):
    def add(total, x):
        torch._assert_async((x > 0).all(), 'x must be "positive" %s')
        return total.add_(x.detach()) * x

    total, ours = torch.zeros(2), luminal_compile(add, device)
    x = torch.ones(2, requires_grad=needs_gradient)
    ours(total, x)
    with pytest.raises(luminal.Error, match=re.escape('x must be "positive" %s')):
        ours(total, (-x).detach().requires_grad_(needs_gradient))
    assert total.tolist() == [1, 1]


def test_an_assertion_alone_is_a_program(device):
    def function(x):
        torch._assert_async(x)

    ours = luminal_compile(function, device)
    ours(tensor(2.0))
    with pytest.raises(luminal.Error, match="an assertion failed"):
        ours(tensor(0.0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, at: F.embedding(torch.arange(3) + 1, x),
        lambda x, at: x[at.clamp(0, 3)],
        lambda x, at: x.sort(0).values,
        lambda x, at: F.interpolate(x[None, None], scale_factor=2.0, mode="bilinear"),
        lambda x, at: F.pad(x[None], (1, 1), mode="reflect"),
    ],
)
def test_an_index_that_cannot_be_bad_costs_nothing(compiled, function):
    at = tensor([-7, 9])
    torch.testing.assert_close(
        luminal_compile(function, "emulator")(TABLE, at), function(TABLE, at)
    )
    kernels = [launch["kernel"] for launch in compiled[0].executable.report["launches"]]
    assert kernels and "main_checks" not in kernels


def test_layers_that_share_an_index_share_its_check(compiled):
    def step(caches, at, row):
        for cache in caches:
            cache.index_copy_(0, at, row)

    luminal_compile(step, "emulator", megakernel="off")(
        [torch.zeros(8, 3) for _ in range(6)], tensor([2, 5]), TABLE[:2]
    )
    assert len(compiled[0].executable.report["launches"]) == 6 + 2


def test_a_check_reads_a_run_time_number_of_indices_once():
    table, at = luminal.input("table", (100, 64)), luminal.input("at", ("n",), "i64")
    look_up = luminal.build([table, at], table[at]).compile("emulator")

    def loaded(count):
        look_up(torch.ones(100, 64), torch.arange(count) % 100)
        return sum(launch["global_load_bytes"] for launch in look_up.report["launches"])

    assert 0 < loaded(8192) <= 4 * loaded(2048)
