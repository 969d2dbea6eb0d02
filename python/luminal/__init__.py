"""Luminal, a tensor compiler for NVIDIA GPUs. docs/python.md is the package's manual."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

# In a checkout, this makes the build folder's extensions part of the package.
from luminal import _home

if TYPE_CHECKING or _home.HAS_EXTENSIONS:
    from luminal._graph import (
        Size,
        Tensor,
        acos,
        acosh,
        arange,
        asin,
        asinh,
        atan,
        atan2,
        atanh,
        attention,
        broadcast_to,
        ceil,
        checked,
        concatenate,
        conv2d,
        copysign,
        cos,
        cosh,
        erf,
        erfc,
        exp,
        exp2,
        expand_dims,
        expm1,
        floor,
        fmod,
        full,
        gelu,
        index_put,
        input,
        isinf,
        isnan,
        layer_norm,
        log,
        log1p,
        log2,
        log10,
        log_softmax,
        maximum,
        minimum,
        pad,
        put_along_axis,
        random_bits,
        random_mask,
        random_normal,
        random_uniform,
        relu,
        rms_norm,
        round,
        rsqrt,
        sigmoid,
        sign,
        signbit,
        silu,
        sin,
        sinh,
        softmax,
        softplus,
        sort,
        sqrt,
        take_along_axis,
        tan,
        tanh,
        topk,
        trunc,
        where,
    )
    from luminal._runtime import VERSION
    from luminal.array import Array
    from luminal.errors import Error
    from luminal.executable import Executable, TensorType
    from luminal.graph import build
    from luminal.module import CompileOptions, Module, load, parse

    __version__ = VERSION
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        raise ImportError(f"luminal's extensions are not in {_home.HOME}/python; run ./dev build")


if TYPE_CHECKING:
    from torch.export import ExportedProgram

    from luminal.pytorch import ImportedModel, Plan

__all__ = [
    "Array",
    "CompileOptions",
    "Error",
    "Executable",
    "Module",
    "Size",
    "Tensor",
    "TensorType",
    "acos",
    "acosh",
    "arange",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "attention",
    "broadcast_to",
    "build",
    "ceil",
    "checked",
    "concatenate",
    "conv2d",
    "copysign",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "floor",
    "fmod",
    "from_torch",
    "full",
    "gelu",
    "index_put",
    "input",
    "isinf",
    "isnan",
    "layer_norm",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "maximum",
    "minimum",
    "pad",
    "parse",
    "plan",
    "put_along_axis",
    "random_bits",
    "random_mask",
    "random_normal",
    "random_uniform",
    "relu",
    "rms_norm",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sort",
    "sqrt",
    "take_along_axis",
    "tan",
    "tanh",
    "topk",
    "trunc",
    "where",
]


def from_torch(program: "ExportedProgram") -> "ImportedModel":
    """The result of `torch.export.export` as a module and its weights."""
    from luminal.pytorch import exported  # The rest needs no PyTorch.

    return exported.from_torch(program)


def plan(
    function: Callable[..., Any], /, *arguments: Any, chip: str = "sm_90a", **options: Any
) -> "Plan":
    """What `torch.compile(function, backend="luminal")(*arguments)` would run on that chip.

    It needs no GPU, and no memory for the tensors. `options` are the backend's, and `fullgraph`.
    """
    from luminal.pytorch import planner

    return planner.make_plan(function, arguments, {"chip": chip, **options})
