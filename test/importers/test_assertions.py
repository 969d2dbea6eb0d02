"""A body's `cf.assert`, and an index out of range, fail the run."""

import numpy as np
import pytest
from program_runner import RunError, Runner, assert_same
from upstream import convert

TABLE = np.arange(10, 18, dtype=np.int32)
READ = "%i = arith.index_cast %key : i64 to index %v = tensor.extract %table[%i] : tensor<8xi32>"


def lookup(body, result="3xi32", output_map="(i) -> (i)", iterator="parallel"):
    return f"""func.func @main(%table: tensor<8xi32>, %keys: tensor<3xi64>) -> tensor<{result}> {{
      %c7 = arith.constant 7 : i64
      %zeros = arith.constant dense<0> : tensor<{result}>
      %y = linalg.generic {{iterator_types = ["{iterator}"],
            indexing_maps = [affine_map<(i) -> (i)>, affine_map<{output_map}>]}}
          ins(%keys : tensor<3xi64>) outs(%zeros : tensor<{result}>) {{
      ^bb0(%key: i64, %old: i32):
        %small = arith.cmpi slt, %key, %c7 : i64
        {body}
      }} -> tensor<{result}>
      return %y : tensor<{result}>
    }}"""


@pytest.fixture(params=["cpu", "emulator"])
def run(request, tmp_path):
    return lambda text, *inputs: Runner(request.param, tmp_path)(convert(text), *inputs)


def test_an_assertion_in_a_body(run):
    text = lookup(f'cf.assert %small, "no such key" {READ} linalg.yield %v : i32')
    assert_same(run(text, TABLE, np.array([6, 0, 1])), [16, 10, 11])
    for keys, message in (([6, 7, 1], "no such key"), ([6, -1, 1], "size 8 has no index -1")):
        with pytest.raises(RunError, match=message):
            run(text, TABLE, np.array(keys))


def test_an_assertion_in_a_reduction(run):
    body = f'cf.assert %small, "no" {READ} %m = arith.maxsi %v, %old : i32 linalg.yield %m : i32'
    text = lookup(body, "i32", "(i) -> ()", "reduction")
    assert_same(run(text, TABLE, np.array([0, 6, 1])), 16)
    with pytest.raises(RunError, match=": no\n"):
        run(text, TABLE, np.array([0, 7, 1]))


def test_only_the_branch_that_is_taken_can_fail(run):
    text = lookup(f"""%r = scf.if %small -> i32 {{
          %odd = arith.trunci %key : i64 to i1
          cf.assert %odd, "even"
          {READ} scf.yield %v : i32
        }} else {{ scf.yield %old : i32 }}
        linalg.yield %r : i32""")
    assert_same(run(text, TABLE, np.array([5, 100, 8])), [15, 0, 0])
    with pytest.raises(RunError, match="even"):
        run(text, TABLE, np.array([4, 100, 8]))


def test_a_tosa_gather(run):
    text = """func.func @main(%x: tensor<1x8x1xi32>, %at: tensor<1x1xi32>) -> tensor<1x1x1xi32> {
      %y = tosa.gather %x, %at : (tensor<1x8x1xi32>, tensor<1x1xi32>) -> tensor<1x1x1xi32>
      return %y : tensor<1x1x1xi32>
    }"""
    with pytest.raises(RunError, match="size 8 has no index 8"):
        run(text, TABLE.reshape(1, 8, 1), np.int32([[8]]))
