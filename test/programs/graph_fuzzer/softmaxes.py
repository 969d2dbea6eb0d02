"""The values around a softmax with which docs/dialect.md lets the compiler take liberties."""

from collections.abc import Callable

from luminal._graphs import Program, Tensor, f32

from .chains import VIEWS

# A mask hides from this number down, if the scores are within a quarter of it.
HIGHEST_FILL = -60_000


def source_of(tensor: Tensor) -> Tensor:
    return source_of(tensor.operands[0]) if tensor.op in VIEWS else tensor


def is_widened(tensor: Tensor) -> bool:
    tensor = source_of(tensor)
    narrow = tensor.operands[0].dtype if tensor.op == "cast" else f32
    return tensor.dtype == f32 and narrow.is_float and narrow.itemsize == 2


class Softmaxes:
    def __init__(self, program: Program) -> None:
        self.ops = program.ops()
        self.users: dict[Tensor, list[Tensor]] = {}
        for tensor in self.ops:
            for operand in tensor.operands:
                self.users.setdefault(operand, []).append(tensor)
        self.scores: set[Tensor] = set()
        for tensor in reversed(self.ops):
            if tensor.op == "max_reduce" or (tensor in self.scores and tensor.op != "sum_reduce"):
                self.scores.update(tensor.operands)
        shifted = self.following(lambda tensor: tensor.op == "max_reduce", {"add", "mul", "select"})
        powers = self.following(
            lambda tensor: tensor.op == "exp2" and tensor.operands[0] in shifted,
            {"add", "mul", "select"},
        )
        # What is computed from the weights of a softmax that has a gradient in the program.
        later = {each for each in program.arguments if each.attributes["phase"]}
        weighted = set(powers)
        for tensor in self.ops:
            for found in (later, weighted):
                found.update([tensor] * bool(found.intersection(tensor.operands)))
        self.gradients = later & weighted
        # Those that only go into sums, and linearly.
        self.weights: set[Tensor] = set()
        for tensor in reversed(self.ops):
            users = self.users.get(tensor, [])
            is_linear = all(user.op == "sum_reduce" or user in self.weights for user in users)
            if tensor in powers and is_linear and tensor not in program.results:
                self.weights.add(tensor)

    def following(self, starts: Callable[[Tensor], bool], through: set[str]) -> set[Tensor]:
        found: set[Tensor] = set()
        for tensor in self.ops:
            passes = tensor.op in {"cast", *through, *VIEWS}
            if starts(tensor) or (passes and found.intersection(tensor.operands)):
                found.add(tensor)
        return found

    def may_stay_wide(self, cast: Tensor) -> bool:
        """Whether it rounds scores of 16 bits that were widened only to be scaled."""
        product = cast.operands[0]
        return (
            cast in self.scores and product.op == "mul" and any(map(is_widened, product.operands))
        )

    def may_split(self, terms: Tensor) -> bool:
        """Whether they are weights times a 16-bit factor."""
        return terms in self.weights and terms.op == "mul" and any(map(is_widened, terms.operands))
