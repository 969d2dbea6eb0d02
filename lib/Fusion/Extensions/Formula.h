// The two sides of an outside rule, parsed.
#ifndef LUMINAL_LIB_FUSION_EXTENSIONS_FORMULA_H
#define LUMINAL_LIB_FUSION_EXTENSIONS_FORMULA_H

#include "Luminal/Extensions.h"
#include "Luminal/Kernel/Kernel.h"
#include "llvm/Support/Error.h"

namespace luminal::search {

/// An op if it has operands, else a variable if it has a name, and else a number.
struct Formula {
  Op op = Op::Constant;
  std::vector<Formula> operands;
  std::string variable;
  double number = 0;
};

struct OutsideRule : RewriteRule {
  Formula from, to;
};

llvm::Expected<OutsideRule> parseRule(RewriteRule rule);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXTENSIONS_FORMULA_H
