"""Writes Luminal programs as .mlir text, and evaluates them in NumPy.

Internal: the tests and the benchmarks use it. It shares no code with the compiler.

    rows = Symbol("rows")
    x = argument((rows, 64), bf16)
    program = Program([x], [layers.softmax(x)])
    text = program.mlir()
    inputs = program.random_inputs(seed=0, rows=5)
    expected = program.evaluate(inputs)
"""

from . import layers
from .dtypes import DTYPES, DType, bf16, f16, f32, f64, i1, i8, i32, i64
from .program import Program
from .sizes import Size, Symbol
from .tensor import Tensor, argument, concat, constant, iota, size_tensor

__all__ = [
    "DTYPES",
    "DType",
    "Program",
    "Size",
    "Symbol",
    "Tensor",
    "argument",
    "bf16",
    "concat",
    "constant",
    "f16",
    "f32",
    "f64",
    "i1",
    "i8",
    "i32",
    "i64",
    "iota",
    "layers",
    "size_tensor",
]
