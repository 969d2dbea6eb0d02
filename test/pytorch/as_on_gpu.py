"""Runs on the CPU path what PyTorch traces for CUDA tensors, so that its values can be checked."""

import contextlib
import functools

import torch
from luminal.pytorch.fake_gpu import FakeGpu, tensors_in
from torch._functorch.aot_autograd import aot_function
from torch.utils._pytree import tree_map_only

CPU = torch.device("cpu")


class Traced(Exception):
    """Ends the call that only traces."""


def move_to_cpu(traced):
    for node in traced.graph.nodes:
        node.args, node.kwargs = tree_map_only(
            torch.device, lambda _: CPU, (node.args, node.kwargs)
        )
        for tensor in tensors_in(node.meta.get("val")):
            tensor.fake_device = CPU
    return traced


def traced_as_on_gpu(function, tensors, settings):
    """The function for CPU tensors like these. `settings` are AOTAutograd's."""

    def compile_at_first_real_call(traced, examples):
        compiled = functools.cache(lambda: settings["fw_compiler"](move_to_cpu(traced), examples))

        def run(arguments):
            if is_tracing:
                raise Traced
            return compiled()(arguments)

        run._boxed_call = True
        return run

    def cut(joint, *arguments, **keywords):
        return settings["partition_fn"](move_to_cpu(joint), *arguments, **keywords)

    own = {"fw_compiler": compile_at_first_real_call, "partition_fn": cut}
    result = aot_function(function, **settings | own)
    gpu, is_tracing = FakeGpu(), True
    with gpu.current(), contextlib.suppress(Traced):
        result(*map(gpu.move, tensors))
    is_tracing = False
    return result
