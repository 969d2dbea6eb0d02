"""--convert-tosa-to-luminal against upstream's own lowering of the same programs."""

import dataclasses

import numpy as np
import pytest
from program_runner import RunError
from snippets import each, rows_with_edges
from upstream import TOSA_TO_LINALG, TYPES, program, stock_opt

ZERO = "tensor<1xf32>"
CONSTANTS = f"""
%zero = "tosa.const"() {{values = dense<0.0> : {ZERO}}} : () -> {ZERO}
%shift = "tosa.const"() {{values = dense<0> : tensor<1xi8>}} : () -> tensor<1xi8>
"""
MODES = "PROPAGATE IGNORE"


def shapes(**lists):
    return "".join(
        f"%{name} = tosa.const_shape {{values = dense<{numbers}> : tensor<{len(numbers)}xindex>}}"
        f" : () -> !tosa.shape<{len(numbers)}>\n"
        for name, numbers in lists.items()
    )


def attributes(**lists):
    return ", ".join(f"{name} = array<i64: {str(list(n))[1:-1]}>" for name, n in lists.items())


@pytest.fixture(params=["direct", "through linalg"])
def check_both(request, check):
    """What tosa-to-linalg makes of a program must convert too."""

    def compare(case, **options):
        if request.param != "direct":
            case = dataclasses.replace(case, text=stock_opt(case.text, TOSA_TO_LINALG))
        return check(case, **options)

    return compare


def test_elementwise(check_both, edges):
    x = np.array([edges], np.float32)
    unary = "abs ceil cos erf exp floor log reciprocal rsqrt sigmoid sin tanh identity"
    body = CONSTANTS + each("tosa.@ %x : (!x) -> !x", unary)
    body += each("tosa.@ %x, %y : (!x, !y) -> !z", "add sub pow maximum minimum")
    body += each(
        "tosa.@ %x, %y {nan_mode = IGNORE} : (!x, !y) -> !z // either zero", "maximum minimum"
    )
    body += each("tosa.@ %x, %y : (!x, !y) -> !m", "equal greater greater_equal")
    limits = "min_val = -1.0 : f32, max_val = 2.0 : f32"
    body += each(f"tosa.clamp %x {{{limits}, nan_mode = @}} : (!x) -> !x", MODES)
    body += each("tosa.cast %x : (!x) -> tensor<1x15x@>", "f16 bf16 i1")
    body += each("tosa.cast %real : (!real) -> tensor<8x@>", "i8 i32")
    body += each("tosa.cast %i : (!i) -> tensor<8x@>", "i1 i8 f32")
    body += each("tosa.@ %i, %j : (!i, !i) -> !i", "add sub intdiv maximum logical_left_shift")
    body += each("tosa.bitwise_@ %i, %j : (!i, !i) -> !i", "and or xor")
    body += each("tosa.logical_@ %m, %n : (!m, !n) -> !m", "and or xor")
    body += f"""tosa.logical_not %m : (!m) -> !m
tosa.bitwise_not %i : (!i) -> !i
tosa.arithmetic_right_shift %i, %j {{round = false}} : (!i, !i) -> !i
tosa.cast %m : (!m) -> !z
tosa.mul %x, %y, %shift : (!x, !y, tensor<1xi8>) -> !z
tosa.mul %b, %b, %shift : (!b, !b, tensor<1xi8>) -> !i
tosa.negate %x, %zero, %zero : (!x, {ZERO}, {ZERO}) -> !x
tosa.select %m, %x, %y : (!m, !x, !y) -> !z"""
    i = np.array([0, 1, -1, 200, -77, 256, 2**31 - 1, -(2**31)], np.int32)
    real = np.array([0.5, 1.5, -2.5, 2.7, 127.6, -300, 3e9, -np.inf], np.float32)
    arrays = {
        "x": x,
        "y": x.T.copy(),
        "z": np.zeros((15, 15), np.float32),
        "m": x < x.T,
        "n": x > 0,
    }
    j = np.arange(2, 10, dtype=np.int32)
    check_both(program(body, **arrays, real=real, i=i, j=j, b=i.astype(np.int8)))


def negations(width):
    zero = f"tensor<1xi{width}>"
    x = np.array([-(2 ** (width - 1)), 1 - 2 ** (width - 1), -1, 0, 1, 2 ** (width - 1) - 1])
    body = f"""%zero = "tosa.const"() {{values = dense<0> : {zero}}} : () -> {zero}
tosa.negate %x, %zero, %zero : (!x, {zero}, {zero}) -> !x"""
    return program(body, x=x.astype(TYPES[f"i{width}"]))


@pytest.mark.parametrize("device", ["cpu", "emulator"])
@pytest.mark.parametrize("width", [8, 32, 64])
def test_the_lowest_integer_saturates_when_negated(check, width, device):
    case, most = negations(width), 2 ** (width - 1) - 1
    check(case, device=device, want=[np.array([most, most, 1, 0, -1, -most])])
    # Upstream has no wider type in which to negate i64.
    if width < 64:
        check(case, device=device)


@pytest.mark.parametrize("element", ["i8", "i32", "i64"])
def test_integers_at_their_limits(check, pairs, element):
    limits = np.iinfo(TYPES[element])
    x, y = pairs([limits.min, limits.min + 1, -3, 0, 1, 100, limits.max], TYPES[element])
    body = each("tosa.@ %x : (!x) -> !x", "abs bitwise_not")
    body += each("tosa.@ %x, %y : (!x, !y) -> !x", "add sub maximum minimum")
    body += each("tosa.@ %x, %y : (!x, !y) -> tensor<49xi1>", "equal greater greater_equal")
    body += each("tosa.cast %x : (!x) -> tensor<49x@>", "i1 i8 i32 i64 f16 bf16 f32")
    body += each(
        "tosa.reduce_@ %x {axis = 0 : i32} : (!x) -> tensor<1x" + element + ">", "max min sum"
    )
    body += f"""tosa.clamp %x {{min_val = -128 : {element}, max_val = 99 : {element}}} : (!x) -> !x
tosa.argmax %x {{axis = 0 : i32}} : (!x) -> tensor<i32>
tosa.logical_left_shift %x, %by : (!x, !by) -> !x
tosa.arithmetic_right_shift %x, %by {{round = false}} : (!x, !by) -> !x"""
    by = np.repeat(np.array([0, 1, 2, 3, 6, limits.bits - 2, limits.bits - 1], x.dtype), 7)
    check(program(body, x=x, y=y, by=by))


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
def test_a_cast_to_integers_rounds_to_even_and_saturates(check, element):
    sizes = [0.5, 1.5, 2.5, 126.5, 127.5, 128, 128.5, 129, 2049, 65504, 2.0**31, 2.0**63, np.inf]
    with np.errstate(over="ignore"):
        x = np.array([*sizes, *(-size for size in sizes)]).astype(TYPES[element])
    check(program(each("tosa.cast %x : (!x) -> tensor<26x@>", "i1 i8 i32"), x=x))


def test_reductions_and_layout(check_both, normal):
    body = CONSTANTS + shapes(
        pad=[1, 0, 0, 2, 1, 1], flat=[-1, 5], start=[1, 0, 2], size=[1, 3, 2], times=[2, 1, 3]
    )
    body += each(
        "tosa.reduce_@ %x {axis = 1 : i32} : (!x) -> tensor<2x1x5xf32>", "sum product max min"
    )
    body += each("tosa.reduce_@ %m {axis = 0 : i32} : (!m) -> tensor<1x5xi1>", "all any")
    body += """tosa.argmax %x {axis = 2 : i32} : (!x) -> tensor<2x4xi32>
%weights = "tosa.const"() {values = dense<[[[1.5], [2.0], [-1.0], [4.0]]]> : tensor<1x4x1xf32>}
  : () -> tensor<1x4x1xf32>
tosa.add %x, %weights : (!x, tensor<1x4x1xf32>) -> !x
tosa.concat %x, %x {axis = 1 : i32} : (!x, !x) -> tensor<2x8x5xf32>
tosa.pad %x, %pad, %fill : (!x, !tosa.shape<6>, !fill) -> tensor<3x6x7xf32>
tosa.reshape %x, %flat : (!x, !tosa.shape<2>) -> tensor<8x5xf32>
tosa.reverse %x {axis = 1 : i32} : (!x) -> !x
tosa.slice %x, %start, %size : (!x, !tosa.shape<3>, !tosa.shape<3>) -> tensor<1x3x2xf32>
tosa.tile %x, %times : (!x, !tosa.shape<3>) -> tensor<4x4x15xf32>
tosa.transpose %x {perms = array<i32: 2, 0, 1>} : (!x) -> tensor<5x2x4xf32>
tosa.gather %x, %ids : (!x, !ids) -> tensor<2x3x5xf32>"""
    ids = np.array([[3, 0, 1], [2, 2, 0]], np.int32)
    case = program(body, x=normal(2, 4, 5), m=normal(2, 5) > 0, fill=normal(1), ids=ids)
    check_both(case, cancels=True)


def test_images(check_both, normal):
    zeros = "%zero, %zero"
    types = f"{ZERO}, {ZERO}"
    slide = attributes(pad=(1, 0, 2, 1), stride=(2, 1), dilation=(1, 2)) + ", acc_type = f32"
    cube = attributes(pad=(0, 1, 0, 0, 1, 0), stride=(1, 1, 2), dilation=(1, 1, 1))
    pool = attributes(kernel=(3, 2), pad=(1, 0, 1, 1), stride=(2, 1))
    bare = attributes(kernel=(2, 3), pad=(0, 0, 0, 0), stride=(2, 2))
    body = (
        CONSTANTS
        + f"""
tosa.matmul %a, %b, {zeros} : (!a, !b, {types}) -> tensor<2x3x4xf32>
tosa.conv2d %x, %w, %bias, {zeros} {{{slide}}} : (!x, !w, !bias, {types}) -> tensor<2x3x6x6xf32>
tosa.conv2d %x, %w, %one, {zeros} {{{slide}}} : (!x, !w, !one, {types}) -> tensor<2x3x6x6xf32>
tosa.depthwise_conv2d %x, %d, %bias, {zeros} {{{slide}}}
  : (!x, !d, !bias, {types}) -> tensor<2x3x6x6xf32>
tosa.conv3d %v, %u, %bias, {zeros} {{{cube}, acc_type = f32}}
  : (!v, !u, !bias, {types}) -> tensor<1x3x2x3x6xf32>
tosa.avg_pool2d %x, {zeros} {{{pool}, acc_type = f32}} : (!x, {types}) -> tensor<2x3x6x3xf32>
tosa.avg_pool2d %x, {zeros} {{{bare}, acc_type = f32}} : (!x, {types}) -> tensor<2x3x2x3xf32>
tosa.max_pool2d %x {{{pool}}} : (!x) -> tensor<2x3x6x3xf32>
"""
    )
    for stride, pad, size in [((1, 1), (0, 0, 0, 0), "8x6"), ((2, 3), (1, 0, 0, 2), "14x16")]:
        body += f"""tosa.transpose_conv2d %x, %w, %bias, {zeros}
  {{{attributes(stride=stride, out_pad=pad)}, acc_type = f32}}
  : (!x, !w, !bias, {types}) -> tensor<2x{size}x6xf32>\n"""
    body += shapes(scale=[4, 2, 3, 2], offset=[-1, 0], border=[1, 2])
    resize = """tosa.resize %x, %scale, %offset, %border {mode = @}
  : (!x, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<2x12x8x3xf32>"""
    body += each(resize, "NEAREST_NEIGHBOR BILINEAR")
    sizes = {"a": (2, 3, 5), "b": (2, 5, 4), "x": (2, 6, 5, 3), "w": (6, 3, 2, 3), "one": (1,)}
    sizes |= {"d": (3, 2, 3, 2), "bias": (6,), "v": (1, 3, 3, 5, 2), "u": (6, 2, 2, 2, 2)}
    check_both(program(body, **{name: normal(*size) for name, size in sizes.items()}), cancels=True)


def test_scatter(check, normal):
    body = "tosa.scatter %x, %ids, %rows : (!x, !ids, !rows) -> !x"
    ids = np.array([[3, 0], [1, 2]], np.int32)
    check(program(body, x=normal(2, 4, 3), ids=ids, rows=normal(2, 2, 3)))


def test_extremes_follow_the_specification(check, normal):
    """Upstream starts a maximum at the lowest finite number, so it is no reference for -inf."""
    x = rows_with_edges(normal)
    window = attributes(kernel=(1, 6), pad=(0, 0, 0, 0), stride=(1, 1))
    body = each(
        "tosa.reduce_max %x {axis = 1 : i32, nan_mode = @} : (!x) -> tensor<8x1xf32>", MODES
    )
    body += each(
        "tosa.reduce_min %x {axis = 1 : i32, nan_mode = @} : (!x) -> tensor<8x1xf32>", MODES
    )
    body += each(
        f"tosa.max_pool2d %y {{{window}, nan_mode = @}} : (!y) -> tensor<1x8x1x1xf32>", MODES
    )
    body += each("tosa.argmax %x {axis = 1 : i32, nan_mode = @} : (!x) -> tensor<8xi32>", MODES)
    want = [f.reduce(x, 1, keepdims=True) for f in (np.maximum, np.fmax, np.minimum, np.fmin)]
    want += [top.reshape(1, 8, 1, 1) for top in want[:2]] + [x.argmax(1), (x == want[1]).argmax(1)]
    check(program(body, x=x, y=x.reshape(1, 8, 6, 1)), want=want)


def test_halves_accumulate_in_f32(check, normal):
    zero = "tensor<1xf16>"
    slide = attributes(pad=(1, 1, 0, 0), stride=(1, 1), dilation=(1, 1))
    body = f"""%zero = "tosa.const"() {{values = dense<0.0> : {zero}}} : () -> {zero}
tosa.matmul %a, %a, %zero, %zero : (!a, !a, {zero}, {zero}) -> tensor<1x32x32xf32>
tosa.conv2d %x, %w, %bias, %zero, %zero {{{slide}, acc_type = f32}}
  : (!x, !w, !bias, {zero}, {zero}) -> tensor<1x4x3x4xf16>"""
    sizes = {"a": (1, 32, 32), "x": (1, 4, 4, 16), "w": (4, 3, 2, 16), "bias": (4,)}
    arrays = {name: normal(*size, dtype=TYPES["f16"]) for name, size in sizes.items()}
    check(program(body, **arrays), device="emulator", cancels=True)


@pytest.mark.parametrize("device", ["cpu", "emulator"])
def test_dynamic_sizes(check, normal, device):
    slide = attributes(pad=(1, 1, 1, 0), stride=(1, 1), dilation=(1, 1)) + ", acc_type = f32"
    pool = attributes(kernel=(2, 2), pad=(0, 0, 0, 0), stride=(2, 2))
    y, flat = "tensor<?x4x4x2xf32>", "tensor<?x8xf32>"
    body = (
        CONSTANTS
        + shapes(rows=[-1, 8])
        + f"""
%y = tosa.conv2d %x, %w, %bias, %zero, %zero {{{slide}}} : (!x, !w, !bias, {ZERO}, {ZERO}) -> {y}
%sum = tosa.add %y, %other : ({y}, !other) -> {y}
%small = tosa.max_pool2d %sum {{{pool}}} : ({y}) -> tensor<?x2x2x2xf32>
%flat = tosa.reshape %small, %rows : (tensor<?x2x2x2xf32>, !tosa.shape<2>) -> {flat}
tosa.reduce_sum %flat {{axis = 0 : i32}} : ({flat}) -> tensor<1x8xf32>
tosa.concat %flat, %flat {{axis = 0 : i32}} : ({flat}, {flat}) -> {flat}"""
    )
    x, other = ("tensor<?x4x4x3xf32>", normal(3, 4, 4, 3)), (y, normal(3, 4, 4, 2))
    case = program(body, x=x, other=other, w=normal(2, 3, 2, 3), bias=normal(2))
    check(case, device=device, cancels=True)


def test_a_dynamic_size_of_1_is_refused_and_not_stretched(check, normal):
    x, y = (("tensor<?xf32>", normal(size)) for size in (3, 1))
    with pytest.raises(RunError, match="axis 0 of an operand must have the size"):
        check(program("tosa.add %x, %y : (!x, !y) -> !x", x=x, y=y))
