#include "Luminal/Frontend/Shares.h"

namespace luminal::frontend {

/// Tensors that have one such node hold the same elements in the same row-major order.
static const Node *inAnyShape(const Tensor &x) {
  const Node *node = &x.node();
  while (node->op == Op::Reshape || node->op == Op::Resize)
    node = &node->operands[0].node();
  return node;
}

static bool isSame(const Tensor &a, const Tensor &b) {
  return inAnyShape(a) == inAnyShape(b) && a.shape() == b.shape();
}

Tensor Shares::note(const Tensor &value, Stage stage, const Tensor &x, int axis) {
  steps.try_emplace(inAnyShape(value), Step{stage, value, x, axis});
  return value;
}

const Shares::Step *Shares::find(const Tensor &value, Stage stage) const {
  const Node *node = inAnyShape(value);
  // A total of 16-bit powers may have been taken in f32.
  if (stage == Stage::Total && !steps.contains(node) && node->op == Op::Cast &&
      isHalf(node->type) && node->operands[0].dtype() == ElementType::F32)
    node = inAnyShape(node->operands[0]);
  auto found = steps.find(node);
  return found != steps.end() && found->second.stage == stage ? &found->second : nullptr;
}

const Shares::Step *Shares::findRepeated(const Tensor &value, Stage stage) const {
  OptionalTensor perRow = operandOf(Op::Expand, value);
  const Step *step = find(perRow.value_or(value), stage);
  if (!step)
    return nullptr;
  const Numbers &varying = value.node().numbers;
  bool fits = perRow
                  ? value.shape() == step->x.shape() && std::ranges::count(varying, step->axis) == 0
                  : value.shape() == replaced(step->x.shape(), step->axis, 1, {1});
  return fits ? step : nullptr;
}

void Shares::noteMaximum(const Tensor &top, const Tensor &x, const Axes &axes) {
  if (axes.size() == 1 && isFloat(x.dtype()))
    note(top, Stage::Maximum, x, checkedAxis(axes[0], x.rank()));
}

Tensor Shares::subtract(const Tensor &a, const Tensor &b) {
  const Step *top = findRepeated(b, Stage::Maximum);
  return top && isSame(a, top->x) ? note(a - b, Stage::Shifted, a, top->axis) : a - b;
}

Tensor Shares::exp(const Tensor &x) {
  Tensor powers = frontend::exp(x);
  const Step *shifted = find(x, Stage::Shifted);
  return shifted && isSame(x, shifted->value)
             ? note(powers, Stage::Powers, shifted->x, shifted->axis)
             : powers;
}

Tensor Shares::sum(const Tensor &x, const Axes &axes, bool keep) {
  Tensor total = frontend::sum(x, axes, keep);
  Tensor terms = x.dtype() == ElementType::F32 ? operandOf(Op::Cast, x).value_or(x) : x;
  const Step *powers = find(terms, Stage::Powers);
  if (!powers || !isSame(terms, powers->value) || axes != Axes{powers->axis})
    return total;
  // A total remembers its terms in the place of x.
  return note(total, Stage::Total, terms, powers->axis);
}

OptionalTensor Shares::quotient(const Tensor &powers, const Step *divisor) const {
  if (!divisor || !isSame(powers, divisor->x))
    return std::nullopt;
  return softmax(find(powers, Stage::Powers)->x, divisor->axis);
}

Tensor Shares::multiply(const Tensor &a, const Tensor &b) const {
  for (const auto &[powers, factor] : {std::pair(a, b), std::pair(b, a)}) {
    const Step *inverse = find(factor, Stage::RepeatedInverse);
    if (!inverse || !isSame(factor, inverse->value))
      inverse = findRepeated(factor, Stage::Inverse);
    if (OptionalTensor shares = quotient(powers, inverse))
      return *shares;
  }
  return a * b;
}

Tensor Shares::divide(const Tensor &a, const Tensor &b) {
  const Step *repeated = findRepeated(b, Stage::Total);
  if (OptionalTensor shares = quotient(a, repeated))
    return *shares;
  const Step *total = find(b, Stage::Total);
  if (uniformValue(a) != 1 || a.rank() > 0 || (!total && !repeated))
    return a / b;
  const Step &step = total ? *total : *repeated;
  return note(a / b, total ? Stage::Inverse : Stage::RepeatedInverse, step.x, step.axis);
}

} // namespace luminal::frontend
