"""`luminal.check` fails a run on every device, with its line and its value."""

import json
import subprocess

import numpy as np
import pytest
from program_runner import BUILD, RunError, Runner, assert_same

WAYS = {
    "cpu": ("cpu", []),
    "sm_80": ("emulator", []),
    "megakernel": ("emulator", ["--chip=sm_90a", "--sm-count=2", "--megakernel=on"]),
    "metal": ("metal-host", []),
}


@pytest.fixture(params=WAYS)
def call(request, tmp_path):
    device, flags = WAYS[request.param]
    return lambda *arguments, **more: Runner(device, tmp_path)(*arguments, flags=flags, **more)


def showing(element):
    mask, values = "tensor<?x3xi1>", f"tensor<?x3x{element}>"
    return f"""func.func @main(%ok: {mask}, %v: {values}) -> {values} {{
      luminal.check %ok, "a \\22bad\\22 %s \\C3\\A9 value", %v : {mask}, {values}
      return %v : {values}
    }}"""


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(np.int64, n) for n in (0, 10, -1, 2**63 - 1, -(2**63))] + [(np.int32, -70), (np.int8, -128)],
)
def test_the_error_has_the_line_and_the_value(call, dtype, value):
    ok, values = np.ones((700, 3), bool), np.full((700, 3), 99, dtype)
    ok[431, 2], values[431, 2] = False, value
    with pytest.raises(RunError, match=f'program.mlir:2:.*a "bad" %s é value {value}\n'):
        call(showing(f"i{8 * values.itemsize}"), ok, values)


@pytest.mark.parametrize("rows", [0, 5])
def test_a_check_that_holds_changes_nothing(call, rows):
    values = np.arange(3 * rows).reshape(rows, 3)
    assert_same(call(showing("i64"), np.ones((rows, 3), bool), values), values)


def test_the_mask_and_the_value_must_agree(call):
    with pytest.raises(RunError, match=r"luminal.check: operands 0 and 1 must have the same size"):
        call(showing("i64"), np.ones((2, 3), bool), np.ones((1, 3), np.int64))


def many_checks(count):
    lines = ["func.func @main(%x: tensor<i32>) {"]
    for n in range(count):
        lines += [
            f"%c{n} = arith.constant dense<{count - n}> : tensor<i32>"
            f" %ok{n} = luminal.less_than %x, %c{n} : tensor<i32>"
            f' luminal.check %ok{n}, "check {n}" : tensor<i1>'
        ]
    return "\n".join([*lines, "return }"])


@pytest.mark.parametrize(("x", "first"), [(1, 129), (100, 30)])
def test_the_first_failure_of_many_is_reported(run, x, first):
    with pytest.raises(RunError, match=f"program.mlir:{first + 2}:.*check {first}\n"):
        run(many_checks(130), np.int32(x), results=0)


UPDATES = """
func.func @main(%ok: tensor<2xi1>, %cache: tensor<4xf32> {luminal.donated_to = 0 : i64},
                %total: tensor<2xf32> {luminal.donated_to = 1 : i64}, %at: tensor<2xi32>,
                %rows: tensor<2xf32>) -> (tensor<4xf32>, tensor<2xf32>) {
  luminal.check %ok, "no" : tensor<2xi1>
  %new = luminal.scatter %cache, %at, %rows axis 0
    : tensor<4xf32>, tensor<2xi32>, tensor<2xf32> -> tensor<4xf32>
  %sum = luminal.add %total, %rows : tensor<2xf32>
  return %new, %sum : tensor<4xf32>, tensor<2xf32>
}"""


@pytest.mark.parametrize("holds", [True, False])
def test_later_writes_leave_donated_arguments_as_they_were(tmp_path, holds):
    """Only a Metal host can look at them after a failure, here by not reading the checks."""
    source, manifest = tmp_path / "updates.metal", tmp_path / "updates.metal.json"
    command = [BUILD / "bin/luminal-compile", "-", "--chip=apple", "--emit=metal", "-o", source]
    subprocess.run(command, input=UPDATES, text=True, check=True)
    plan = json.loads(manifest.read_text())
    assert plan["version"] == 2 and plan["functions"][0].pop("checks")[0]["message"] == "no"
    manifest.write_text(json.dumps(plan))
    inputs = np.array([True, holds]), np.zeros(4), np.ones(2), np.int32([3, 1]), np.float32([5, 6])
    cache, total = Runner("metal-host", tmp_path)(source, *inputs, results=2)
    assert_same(cache, [0, 6, 0, 5] if holds else [0, 0, 0, 0])
    assert_same(total, [6, 7] if holds else [1, 1])
