"""`luminal.plan` against what `torch.compile` runs on the emulator."""

import copy

import luminal
import pytest
import torch


def test_launches_are_those_of_a_real_step(compiled):
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.GELU())
    x = torch.randn(8, 32)
    plan = luminal.plan(model, x, chip="sm_80")
    torch.compile(model, backend="luminal", options={"device": "emulator"})(x).sum().backward()
    assert [(launch.kernel, launch.is_backward) for launch in plan.launches] == [
        (launch["kernel"], is_backward)
        for program, is_backward in zip(compiled, (False, True), strict=True)
        for launch in program.executable.report["launches"]
    ]


def meta(*shape, requires_grad=False):
    return torch.empty(shape, dtype=torch.bfloat16, device="meta", requires_grad=requires_grad)


def two_layers(x, first, second):
    hidden = (x @ first).relu()
    return hidden @ second


FIRST_LINE = two_layers.__code__.co_firstlineno + 1


def test_each_launch_has_its_line_time_and_limit():
    plan = luminal.plan(two_layers, meta(4096, 4096), meta(4096, 8192), meta(8192, 8))
    first, *_, last = plan.launches
    assert (first.lines, first.limit) == (((__file__, FIRST_LINE),), "tensor cores")
    assert (__file__, FIRST_LINE + 1) in last.lines
    # An H100's tensor cores do at most 989 TFLOP/s.
    assert 1 < first.modelled_seconds / (2 * 4096**2 * 8192 / 989e12) < 2
    assert 1 < first.modelled_seconds / first.floor_seconds < 1.3
    assert plan.modelled_seconds == sum(launch.modelled_seconds for launch in plan.launches)
    assert 0 <= plan.extra_bytes - 4096 * 8192 * 2 < 1 << 22
    heading, row, *_, total = str(plan).splitlines()
    assert "Modelled" in heading and row.endswith(f"tensor cores  test_plan.py:{FIRST_LINE}")
    assert total.startswith(f"On sm_90a: {plan.modelled_seconds * 1e6:,.1f} µs modelled")


def test_tensors_need_no_memory():
    (launch,) = luminal.plan(torch.neg, meta(1 << 20, 1 << 20)).launches
    assert launch.limit == "memory" and 1 < launch.modelled_seconds / (4 * 2**40 / 3.35e12) < 1.5


def test_what_backward_needs_is_extra_memory_and_gradients_are_not():
    arguments = meta(8192, 512), *(meta(512, 512, requires_grad=True) for _ in range(2))
    plan, hidden = luminal.plan(two_layers, *arguments), 8192 * 512 * 2
    assert {launch.is_backward for launch in plan.launches} == {False, True}
    # The hidden values, the mask of their signs, their gradient, and partial sums.
    assert 2 * hidden <= plan.extra_bytes < 5 * hidden and "Backward:" in str(plan)
    with torch.no_grad():
        plan = luminal.plan(two_layers, *arguments)
    assert plan.extra_bytes <= hidden and not any(each.is_backward for each in plan.launches)


def test_noise_and_copies_of_arguments_are_counted():
    x = meta(1024, 2048)[:, ::2]
    plan = luminal.plan(lambda x: torch.dropout(x, 0.5, True) + 1, x, fallback_random=True)
    assert sum(launch.is_eager for launch in plan.launches) >= 2
    assert plan.extra_bytes >= 1024 * 1024 * 3
    assert not luminal.plan(torch.t, meta(4, 8)).launches


@pytest.mark.parametrize("is_compiled", [False, True])
def test_graph_breaks_and_what_pytorch_runs_between_them(is_compiled):
    @torch.compiler.disable
    def eager(x):
        return x.cos()

    def broken(x):
        return eager(x * 2).sum(0)

    function = torch.compile(broken, backend="luminal") if is_compiled else broken
    before, between, *after = luminal.plan(function, meta(64, 64)).launches
    assert (between.kernel, between.is_eager) == ("aten::cos", True) and after
    assert between.lines == ((__file__, before.lines[0][1] - 3),)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        luminal.plan(function, meta(64, 64), fullgraph=True)


def test_code_that_runs_at_two_sizes_is_planned_at_each():
    def twice(x, y):
        return halve(x), halve(y)

    def halve(x):
        torch._dynamo.graph_break()
        return x / 2

    small, large = luminal.plan(twice, meta(8, 1024), meta(65536, 1024)).launches
    assert small.modelled_seconds < 5e-6 and large.modelled_seconds > 4 * 2**26 / 3.35e12


def test_options_reach_the_compiler():
    x = torch.empty(2048, 2048, device="meta")
    plain, tf32 = (luminal.plan(torch.mm, x, x, allow_tf32=allow) for allow in (False, True))
    assert tf32.modelled_seconds < plain.modelled_seconds / 2
    assert luminal.plan(torch.mm, x, x, use_cublas=True).launches[0].kernel == "cublasLtMatmul"
    assert luminal.plan(torch.mm, x, x, chip="sm_80").modelled_seconds > plain.modelled_seconds


def test_the_model_is_left_as_it_was():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    x, before = torch.randn(4, 8), copy.deepcopy(model.state_dict())
    assert luminal.plan(model, x).launches == luminal.plan(model, x).launches
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(
        type(each) is torch.nn.Parameter and each.grad is None for each in model.parameters()
    )
    torch.testing.assert_close(torch.compile(model, backend="luminal")(x), model(x))


def test_each_program_has_an_explanation_page(tmp_path):
    plan = luminal.plan(two_layers, *(meta(64, 64, requires_grad=True) for _ in range(3)))
    pages = plan.explain(tmp_path / "plan.html")
    assert [page.name for page in pages] == ["plan.html", "plan-2.html"]
    assert all("<html" in page.read_text() for page in pages)


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (3, {}, "of type int; expected a function"),
        (torch.neg, {"chip": "sm_1"}, "unknown chip 'sm_1'"),
        (torch.neg, {"chips": "sm_80"}, "no option 'chips'"),
        (torch.neg, {"allow_tf32": "yes"}, "expected True or False"),
        (lambda x: x if x.sum() > 0 else -x, {}, "needs a tensor's values"),
        (lambda x: torch.special.bessel_j0(x.float()), {}, r"test_plan.py:\d+: cannot compile"),
    ],
)
def test_errors(function, options, error):
    with pytest.raises(luminal.Error, match=error):
        luminal.plan(function, meta(4), **options)
