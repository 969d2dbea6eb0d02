"""Programs of any number of ops or buffers, for the figures on growth and for their tests.

The graphs are of i32, whose arithmetic wraps, so a result is exact after any number of steps.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

X, Y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 8, 8), np.int32) | 1
# A program's text, and its result for X and Y.
Graph = tuple[str, NDArray[Any]]


def save_inputs(folder: Path) -> list[str]:
    """Writes X and Y. Gives the words with which luminal-run reads them and writes z.npy."""
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", Y)
    return [f"--input={folder}/x.npy", f"--input={folder}/y.npy", f"--output={folder}/z.npy"]


class Writer:
    def __init__(self, rows: str = "8") -> None:
        self.lines: list[str] = []
        self.type, self.row = f"tensor<{rows}x8xi32>", f"tensor<{rows}xi32>"

    def add(self, op: str, types: str | None = None) -> str:
        self.lines.append(f"%{len(self.lines)} = {op} : {types or self.type}\n")
        return f"%{len(self.lines) - 1}"

    def returning(self, value: str) -> str:
        t, body = self.type, "".join(self.lines)
        return f"func.func @main(%x: {t}, %y: {t}) -> {t} {{\n{body}return {value} : {t}\n}}"


def pointwise_chain(ops: int) -> Graph:
    graph, value, want = Writer(), "%x", X
    while len(graph.lines) < ops:
        value = graph.add(f"luminal.add {graph.add(f'luminal.mul {value}, %y')}, %x")
        want = want * Y + X
    return graph.returning(value), want


def chain_of_reductions_and_views(ops: int) -> Graph:
    graph, value, want = Writer(rows="?"), "%x", X
    t, row = graph.type, graph.row
    rows = graph.add(f"tensor.dim %x, {graph.add('arith.constant 0', 'index')}")
    while len(graph.lines) < ops:
        top = graph.add(f"luminal.max_reduce {value} axes [1]", f"{t} -> {row}")
        top = graph.add(f"luminal.expand {top} axes [0] sizes({rows})", f"{row} -> {t}")
        value = graph.add(f"luminal.add {graph.add(f'luminal.mul {value}, %y')}, {top}")
        mirror = f"luminal.slice {value} starts [0, 7] steps [1, -1] sizes({rows})"
        value = graph.add(mirror, f"{t} -> {t}")
        want = (want * Y + want.max(1, keepdims=True))[:, ::-1]
    return graph.returning(value), want


def wide_graph(ops: int) -> Graph:
    """Every branch is computed before the first two are added."""
    graph, values, want = Writer(), [], np.zeros_like(X)
    for number in range(2, 2 + ops // 4):
        shifted = graph.add(f"luminal.add %x, {graph.add(f'arith.constant dense<{number}>')}")
        values.append(graph.add(f"luminal.mul {shifted}, {shifted}"))
        want += (X + number) ** 2
    for first in range(0, 2 * len(values) - 2, 2):
        values.append(graph.add(f"luminal.add {values[first]}, {values[first + 1]}"))
    return graph.returning(values[-1]), want


def plan_of(launches: int) -> str:
    """Temporaries of as many run-time sizes, all alive at once, twice over."""
    t = "tensor<?xf32>"
    lines = ["%c0 = arith.constant 0 : index", f"%n = tensor.dim %x, %c0 : {t}"]

    def launch(result: str, source: str, target: str) -> None:
        step = "luminal_plan.launch @kernels::@nothing blocks(%n) threads(1) shared(0)"
        lines.append(f"{result} = {step} ins({source} : {t}) outs({target} : {t})")

    total, count = "%x", launches // 4
    for first in (0, count):
        for i in range(first, first + count):
            lines.append(f"%k{i} = arith.constant {i} : index")
            lines.append(f"%n{i} = arith.addi %n, %k{i} : index")
            lines.append(f"%e{i} = tensor.empty(%n{i}) : {t}")
            launch(f"%t{i}", total, f"%e{i}")
        for i in range(first, first + count):
            launch(f"%s{i}", f"%t{i}", total)
            total = f"%s{i}"
    body = "\n".join(lines)
    return f"""module attributes {{gpu.container_module, luminal.chip = "sm_80"}} {{
      gpu.module @kernels {{
        gpu.func @nothing(%a: !llvm.ptr<1>, %b: !llvm.ptr<1>) kernel {{ gpu.return }}
      }}
      func.func @main(%x: {t}) -> {t} {{ {body}
        return {total} : {t}
      }}
    }}"""


def donations(count: int) -> str:
    """Arguments that all have names and are all donated."""
    t, numbers = "tensor<8xf32>", range(count)
    marks = (f'%{i}: {t} {{luminal.donated_to = {i}, luminal.name = "w{i}"}}' for i in numbers)
    types, values = ", ".join([t] * count), ", ".join(f"%{i}" for i in numbers)
    return f"func.func @main({', '.join(marks)}) -> ({types}) {{ return {values} : {types} }}"


def different_kernels(count: int) -> str:
    """No two kernels are alike, so each is compiled."""
    steps = "\n".join(
        f"""%p{i} = luminal.pad %x{i}, %zero low [0, 0] high [1, 0]
                : tensor<{i + 2}x{i + 2}xf32> -> tensor<{i + 3}x{i + 2}xf32>
            %s{i} = luminal.sum_reduce %p{i} axes [1]
                : tensor<{i + 3}x{i + 2}xf32> -> tensor<{i + 3}xf32>
            %x{i + 1} = luminal.expand %s{i} axes [1]
                : tensor<{i + 3}xf32> -> tensor<{i + 3}x{i + 3}xf32>"""
        for i in range(count)
    )
    result = f"tensor<{count + 2}x{count + 2}xf32>"
    return f"""func.func @main(%x0: tensor<2x2xf32>, %zero: tensor<f32>) -> {result} {{
      {steps}
      return %x{count} : {result}
    }}"""


GRAPHS = (pointwise_chain, chain_of_reductions_and_views, wide_graph)
