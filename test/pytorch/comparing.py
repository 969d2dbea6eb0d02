import torch


def luminal_compile(function, device="cpu", dynamic=None, **options):
    options["device"] = device
    return torch.compile(
        function, backend="luminal", fullgraph=True, dynamic=dynamic, options=options
    )


def relative_error(got, want):
    """As a share of the largest value. It is NaN if either has one, which no bound admits."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    return float(
        (got.detach().double() - want.detach().double()).abs().max() / want.detach().abs().max()
    )


def run_on_emulator(function, arguments, chip="sm_90a", bound=None, dynamic=None, **options):
    """Compares with eager in f64. Few multiprocessors are as full as a real chip at real sizes."""
    options = {"chip": chip, "sm_count": 2, **options}
    with torch.no_grad():
        got = luminal_compile(function, "emulator", dynamic, **options)(*arguments)
        want = function(*(x.double() if x.is_floating_point() else x for x in arguments))
    bound = bound or (1e-5 if got.element_size() > 2 else 2e-2)
    assert relative_error(got, want.to(got.dtype)) < bound


def counted(compiled, counter):
    return sum(launch[counter] for launch in compiled[-1].executable.report["launches"])


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")
