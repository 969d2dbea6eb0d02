// Follows e^(x - m) / Σ e^(x - m) through the separate ops in which other dialects spell it.
//
// The quotient is the same for every m that keeps the powers in range. So it does not matter there
// that their maxima start at the lowest finite number or pass over NaN, which makes m something
// other than max x, and would keep the search from folding the sum into the maximum's pass. The
// quotient is recorded anew from x, and rounded once. Each step on the way keeps its own meaning,
// for whatever else uses it.
#ifndef LUMINAL_FRONTEND_SHARES_H
#define LUMINAL_FRONTEND_SHARES_H

#include "Luminal/Frontend/Node.h"

#include <unordered_map>

namespace luminal::frontend {

class Shares {
public:
  /// `top` is the maximum of each row of `x` that holds no NaN and is not all -inf.
  void noteMaximum(const Tensor &top, const Tensor &x, const Axes &axes);

  /// Each of these is the function of its name.
  Tensor subtract(const Tensor &a, const Tensor &b);
  Tensor exp(const Tensor &x);
  Tensor sum(const Tensor &x, const Axes &axes, bool keep = false);
  Tensor multiply(const Tensor &a, const Tensor &b) const;
  Tensor divide(const Tensor &a, const Tensor &b);

private:
  enum class Stage { Maximum, Shifted, Powers, Total, Inverse, RepeatedInverse };
  struct Step {
    Stage stage;
    Tensor value, x;
    int axis;
  };

  Tensor note(const Tensor &value, Stage stage, const Tensor &x, int axis);
  const Step *find(const Tensor &value, Stage stage) const;
  /// For a value of each row that broadcasts along the rows of its own x.
  const Step *findRepeated(const Tensor &value, Stage stage) const;
  OptionalTensor quotient(const Tensor &powers, const Step *divisor) const;

  std::unordered_map<const Node *, Step> steps;
};

} // namespace luminal::frontend

#endif // LUMINAL_FRONTEND_SHARES_H
