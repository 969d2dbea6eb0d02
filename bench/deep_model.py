"""Measures the time and memory that compiling a deep model of Llama-3-8B's shapes takes."""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "python"))

from luminal._graphs import (  # noqa: E402
    Program,
    Size,
    Symbol,
    Tensor,
    argument,
    bf16,
    concat,
    f32,
    i32,
    iota,
    layers,
)

# The last two have run-time sizes: of the prompt, and of each layer's own caches.
KINDS = ("prefill", "decode", "prefill_dynamic", "decode_dynamic")
FORMS = ("inlined", "calls")
MOST_SECONDS, MOST_WARM_SECONDS, MOST_BYTES = 30, 3, 2 << 30


@dataclass(frozen=True)
class Shapes:
    width: int = 4096
    depth: int = 128
    groups: int = 8
    hidden: int = 14336
    vocabulary: int = 128256
    prompt: int = 2048
    cache: int = 8192


def weights_of(shapes: Shapes) -> list[Tensor]:
    """In the order of `layers.llama_layer`."""
    width, keys, hidden = shapes.width, shapes.groups * shapes.depth, shapes.hidden
    mixing = [(width,), (width, width), (keys, width), (keys, width), (width, width)]
    feeding = [(width,), (hidden, width), (hidden, width), (width, hidden)]
    return [argument(shape, bf16, scale=shape[-1] ** -0.5) for shape in mixing + feeding]


def rotate(x: Tensor, position: Tensor) -> Tensor:
    """`layers.rotary` for one token."""
    half = x.shape[-1] // 2
    assert isinstance(half, int)
    angle = (iota((half,), 0, f32) * (-math.log2(10000) / half)).exp2() * position.cast(f32)
    sin, cos = angle.sin(), (angle + math.pi / 2).sin()
    first, second = (x.narrow(-1, start, half).cast(f32) for start in (0, half))
    return concat([first * cos - second * sin, second * cos + first * sin], -1).cast(x.dtype)


def decode_layer(
    x: Tensor, position: Tensor, caches: Sequence[Tensor], weights: Sequence[Tensor], depth: int
) -> list[Tensor]:
    """One token at `position`, which joins the caches. Gives the token and then the caches."""
    first_gain, query, key, value, mix, second_gain, gate, up, down = weights
    normed = layers.rms_norm(x, first_gain)
    q, k, v = (
        layers.linear(normed, weight).reshape(weight.shape[0] // depth, 1, depth)
        for weight in (query, key, value)
    )
    keys = caches[0].scatter(position, rotate(k, position), 1)
    values = caches[1].scatter(position, v, 1)

    def mask(scores: Tensor) -> Tensor:
        return (position.reshape() < iota(scores.shape, -1)).select(-math.inf, scores)

    heads = layers.attention(rotate(q, position), keys, values, mask)
    x = x + layers.linear(heads.reshape(1, query.shape[0]), mix)
    x = x + layers.linear(layers.swiglu(layers.rms_norm(x, second_gain), gate, up), down)
    return [x, keys, values]


class Model:
    """From tokens to the last one's logits. Decoding also updates each layer's donated caches."""

    def __init__(self, kind: str, count: int, shapes: Shapes) -> None:
        self.shapes, self.decodes = shapes, kind.startswith("decode")
        self.is_dynamic = kind.endswith("dynamic")
        prompt: Size = Symbol("prompt") if self.is_dynamic else shapes.prompt
        self.length = 1 if self.decodes else prompt
        table = (shapes.vocabulary, shapes.width)
        self.inputs = [argument((self.length,), i32), argument(table, bf16)]
        self.head = [argument((shapes.width,), bf16), argument(table, bf16)]
        self.position = [argument((1,), i32)] if self.decodes else []
        self.states = [self.state_of(1 + 2 * layer) for layer in range(count)]

    def state_of(self, first_result: int | None) -> list[Tensor]:
        """A layer's caches, if it has any, and then its weights."""
        length: Size = Symbol(f"cache{first_result}") if self.is_dynamic else self.shapes.cache
        shape = (self.shapes.groups, length, self.shapes.depth)
        donations = [first_result, first_result and first_result + 1] if self.decodes else []
        return [argument(shape, bf16, donated_to=to) for to in donations] + weights_of(self.shapes)

    def embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        return table.gather(tokens)

    def layer(self, x: Tensor, *rest: Tensor) -> list[Tensor]:
        if self.decodes:
            return decode_layer(x, rest[0], rest[1:3], rest[3:], self.shapes.depth)
        return [layers.llama_layer(x, rest, self.shapes.depth)]

    def logits(self, x: Tensor, gain: Tensor, table: Tensor) -> Tensor:
        last = layers.rms_norm(x.narrow(0, x.shape[0] - 1, 1), gain)
        return layers.linear(last.cast(f32), table.cast(f32))

    def traced(self) -> Program:
        x, caches = self.embed(*self.inputs), []
        for state in self.states:
            x, *updated = self.layer(x, *self.position, *state)
            caches += updated
        arguments = [*self.inputs, *self.head, *self.position, *(t for s in self.states for t in s)]
        return Program(arguments, [self.logits(x, *self.head), *caches])

    def inlined(self) -> str:
        return self.traced().mlir()

    def calls(self) -> str:
        """The traced program's signature, around calls of three private functions."""
        whole, x = self.traced(), argument((self.length, self.shapes.width), bf16)
        layer = [x, *self.position, *self.state_of(None)]
        callees = {
            "embed": Program(self.inputs, [self.embed(*self.inputs)]),
            "layer": Program(layer, self.layer(*layer)),
            "logits": Program([x, *self.head], [self.logits(x, *self.head)]),
        }
        lines = [whole.mlir().partition("\n")[0]]
        names = dict(zip(whole.arguments, re.findall(r"%\w+", lines[0]), strict=True))

        def types(tensors: Sequence[Tensor]) -> str:
            return ", ".join(tensor.type for tensor in tensors)

        def call(name: str, first: list[str], rest: Sequence[Tensor]) -> list[str]:
            callee, operands = callees[name], ", ".join(first + [names[tensor] for tensor in rest])
            results = [f"%call{len(lines)}_{index}" for index in range(len(callee.results))]
            signature = f"({types(callee.arguments)}) -> ({types(callee.results)})"
            lines.append(f"  {', '.join(results)} = call @{name}({operands}) : {signature}")
            return results

        [value], caches = call("embed", [], self.inputs), []
        for state in self.states:
            value, *updated = call("layer", [value], self.position + state)
            caches += updated
        results = ", ".join(call("logits", [value], self.head) + caches)
        lines.append(f"  return {results} : {types(whole.results)}\n}}")
        return "\n".join(
            lines
            + [
                program.mlir(name).replace("func.func", "func.func private")
                for name, program in callees.items()
            ]
        )


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    most_bytes: int


def measure(command: Sequence[str | Path], cache: Path) -> Cost:
    """Of the command and its children, such as ptxas."""
    start = time.monotonic()
    with subprocess.Popen(command, env=os.environ | {"LUMINAL_CACHE_DIR": str(cache)}) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit("error: the model does not compile")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def print_row(compiler: Path, count: int, kind: str, form: str, chip: str) -> bool:
    """Whether the row meets the targets."""
    with tempfile.TemporaryDirectory() as scratch:
        source, report, cache = (
            Path(scratch) / name for name in ("model.mlir", "report.json", "cache")
        )
        source.write_text(getattr(Model(kind, count, Shapes()), form)())
        command: list[str | Path] = [
            compiler,
            source,
            f"--chip={chip}",
            f"--report={report}",
            "-o",
            source.with_suffix(".bundle"),
        ]
        cold, warm = measure(command, cache), measure(command, cache)
        kernels = [launch["kernel"] for launch in json.loads(report.read_text())["launches"]]
    print(
        f"| {kind} | {form} | {chip} | {len(kernels)} | {len(set(kernels))} | {cold.seconds:.1f} "
        f"| {cold.cpu_seconds:.1f} | {cold.most_bytes >> 20} | {warm.seconds:.2f} |",
        flush=True,
    )
    return (
        cold.seconds < MOST_SECONDS
        and cold.most_bytes < MOST_BYTES
        and warm.seconds < MOST_WARM_SECONDS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--chips", nargs="+", default=["sm_80", "sm_90a"])
    options = parser.parse_args()
    compiler = options.build / "bin/luminal-compile"
    if not compiler.exists():
        parser.error(f"{compiler} is missing; run ./dev build")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    columns = [
        "Model",
        "Written",
        "Chip",
        "Launches",
        "Kernels",
        "Seconds",
        "CPU seconds",
        "MiB",
        "Warm seconds",
    ]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    rows = product(options.kinds, options.forms, options.chips)
    if missed := [row for row in rows if not print_row(compiler, options.layers, *row)]:
        sys.exit(
            f"{len(missed)} of these take over {MOST_SECONDS} s or {MOST_BYTES >> 30} GiB, "
            f"or over {MOST_WARM_SECONDS} s from a warm cache"
        )


if __name__ == "__main__":
    main()
