"""What is nested too deeply is refused by every reader, and what is just within a limit works."""

import re
import resource
import subprocess
from collections.abc import Callable
from pathlib import Path

import luminal
import numpy as np
import pytest
from tool_runner import BUILD, Tools

CACHE = (BUILD / "CMakeCache.txt").read_text()
MLIR_OPT = (
    Path(re.findall(r"^LUMINAL_TBLGEN:\w+=(.*)$", CACHE, re.M)[0]).resolve().parent / "mlir-opt"
)
X = np.arange(5, dtype=np.float32)
READERS = [
    ["luminal-opt", "--luminal-to-gpu", "--mlir-print-debuginfo", "-o", "out"],
    ["luminal-opt", "--emit-bytecode", "-o", "out"],
    ["luminal-compile", "-o", "out"],
    ["luminal-run", "--device=emulator", "--input=x.npy", "--output=out"],
    ["luminal-run", "--device=cpu", "--input=x.npy", "--output=out"],
]


def square(aliases: str = "", attribute: str = "unit", location: str = "unknown") -> str:
    return f"""{aliases}
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> attributes {{note = {attribute}}} {{
  %y = luminal.mul %x, %x : tensor<5xf32> loc({location})
  return %y : tensor<5xf32>
}}"""


def chain(first: str, link: str, sign: str = "#") -> Callable[[int], str]:
    """In `link`, `@` is the alias before."""

    def program(depth: int) -> str:
        lines = [f"{sign}a0 = {first}"]
        lines += [f"{sign}a{n + 1} = {link.replace('@', f'{sign}a{n}')}" for n in range(depth)]
        use = "location" if first.startswith("loc") else "attribute"
        return square("\n".join(lines), **{use: f"{sign}a{depth}"})

    return program


def affine(form: str, link: str) -> Callable[[int], str]:
    return lambda depth: square(attribute=form.replace("@", link * depth))


PLACE = 'loc("model.py":7:1)'
CHAINS = {
    "callers": chain(PLACE, "loc(callsite(#a0 at @))"),
    "callees": chain(PLACE, "loc(callsite(@ at #a0))"),
    "names": chain(PLACE, 'loc("name"(@))'),
    "fused": chain(PLACE, 'loc(fused<@>["model.py":8:1, #a0])'),
    "arrays": chain("1", "\n  [@]"),
    "dictionaries": chain("1", "{inner = @}"),
    "tuples": chain("f32", "tuple<@>", "!"),
    "functions": chain("f32", "() -> @", "!"),
}
EXPRESSIONS = {
    "minus signs": affine("affine_map<(d0) -> (@d0)>", "-"),
    "sums": lambda depth: affine("affine_map<(d0, d1) -> (@d0)>", "d0 + d1 + ")(depth // 2),
    "quotients": affine("affine_map<(d0)[s0] -> (d0 @)>", "floordiv s0 // a, b\n"),
    "sets": affine("affine_set<(d0)[s0] : (d0 @ >= 0)>", "* s0 "),
}
DEEP = CHAINS | EXPRESSIONS


def as_bytecode(text: str) -> bytes:
    """By upstream's tool, on as large a stack as it needs."""

    def raise_limit() -> None:
        resource.setrlimit(
            resource.RLIMIT_STACK, (resource.getrlimit(resource.RLIMIT_STACK)[1],) * 2
        )

    command = [
        MLIR_OPT,
        "--emit-bytecode",
        "--allow-unregistered-dialect",
        "--mlir-disable-threading",
    ]
    generic = text.replace("luminal.mul", "arith.mulf").encode()
    return subprocess.run(
        command, input=generic, capture_output=True, check=True, preexec_fn=raise_limit
    ).stdout


def expect_refusal(tools: Tools, contents: bytes, message: str) -> None:
    (tools.folder / "deep.mlir").write_bytes(contents)
    for reader in READERS:
        assert re.match(f"deep.mlir:{message}", tools.call(*reader, "deep.mlir", status=1))
    with pytest.raises(luminal.Error, match=f"deep.mlir:{message}"):
        luminal.parse(contents, "deep.mlir")


@pytest.mark.parametrize("kind", CHAINS)
def test_a_chain_of_aliases_is_refused(tools: Tools, kind: str) -> None:
    message = r"\d+:\d+: error: through its aliases, [#!]a409[67] is nested more than 4096 deep"
    expect_refusal(tools, CHAINS[kind](100_000).encode(), message)


@pytest.mark.parametrize(
    "text",
    [
        *(program(200_000) for program in EXPRESSIONS.values()),
        f"%x = affine.load %m[{'- ' * 200_000}%i] : memref<1xf32>",
    ],
    ids=[*EXPRESSIONS, "subscripts"],
)
def test_a_long_affine_expression_is_refused(tools: Tools, text: str) -> None:
    message = r"\d+:\d+: error: an affine expression has more than 4096 operators"
    expect_refusal(tools, text.encode(), message)


@pytest.mark.parametrize("sign", [">=", "<="])
def test_a_comparison_is_no_bracket(tools: Tools, sign: str) -> None:
    within = f"affine_set<(d0) : (d0 {sign} 0, d0 {sign} 1)>, "
    message = r"2:\d+: error: brackets are nested more than 256 deep"
    expect_refusal(tools, square(attribute=f"[{within}" * 100_000).encode(), message)
    tools.compile(square(attribute=f"[{within * 1000}1]"))


@pytest.mark.parametrize(
    ("kind", "depth", "message"),
    [
        ("callers", 4100, "its location is nested more than 4096 deep; it is from model.py:7:1"),
        ("tuples", 4100, "'func.func' op: an attribute is nested more than 4096 deep"),
        *(
            (kind, 100_000, "a location, attribute or type is nested more than 4096 deep")
            for kind in ("callers", "arrays", "tuples")
        ),
        ("quotients", 100_000, "brackets are nested more than 4096 deep"),
        ("sets", 5000, "brackets are nested more than 4096 deep"),
    ],
)
def test_deep_bytecode_is_refused(tools: Tools, kind: str, depth: int, message: str) -> None:
    expect_refusal(tools, as_bytecode(DEEP[kind](depth)), f"0:0: error: .*{message}")


def test_deep_regions_in_bytecode_are_refused(tools: Tools) -> None:
    text = "module {" * 2000 + "}" * 2000
    expect_refusal(
        tools, as_bytecode(text), "0:0: error: .*its region is nested more than 256 deep"
    )


@pytest.mark.parametrize("kind", DEEP)
def test_a_program_within_the_limits_runs(tools: Tools, kind: str) -> None:
    np.save(tools.folder / "x.npy", X)
    path = tools.write(DEEP[kind](4090))
    for reader in READERS:
        tools.call(*reader, path)
    np.testing.assert_array_equal(np.load(tools.folder / "out"), X * X)
    tools.call("luminal-opt", path, "--emit-bytecode", "-o", "code")
    np.testing.assert_array_equal(tools.run("code", X)[0], X * X)


def test_many_shallow_things_are_not_deep(tools: Tools) -> None:
    aliases = "".join(f"#m{n} = affine_map<(d0) -> (-d0 - {n})>\n" for n in range(5000))
    everything = ", ".join(f"#m{n}, -1.0e-3" for n in range(5000))
    text = square(f"// {'-' * 5000}\n{aliases}", f'[{everything}, "{"-" * 5000}"]')
    np.testing.assert_array_equal(tools.run(tools.write(text), X)[0], X * X)
