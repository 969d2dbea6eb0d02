#include "Formula.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using llvm::StringRef;
using llvm::Twine;

namespace luminal::search {
namespace {

/// Matching tries both orders of each `add` and `mul`, so its time doubles with each.
constexpr int kMostOps = 16;

class Parser {
public:
  Parser(StringRef side, StringRef text) : side(side), text(text), rest(text) {}

  llvm::Expected<Formula> run() {
    Formula formula;
    if (parse(formula, false) && !rest.ltrim().empty())
      fail(rest.ltrim(), "expected the end");
    if (!problem.empty())
      return llvm::createStringError(problem);
    return formula;
  }

  int sums = 0;
  std::set<std::string> variables;

private:
  bool fail(StringRef at, const Twine &message) {
    problem = ("at column " + Twine(at.data() - text.data() + 1) + " of its " + side + " side '" +
               text + "': " + message)
                  .str();
    return false;
  }

  StringRef takeWord() {
    StringRef word =
        rest.ltrim().take_until([](char c) { return llvm::isSpace(c) || c == '(' || c == ')'; });
    rest = rest.ltrim().drop_front(word.size());
    return word;
  }

  bool parseLeaf(Formula &formula) {
    StringRef word = takeWord();
    if (!word.empty() && llvm::isAlpha(word[0]) && llvm::all_of(word, llvm::isAlnum)) {
      variables.insert(formula.variable = word.str());
      return true;
    }
    return (!word.getAsDouble(formula.number) && std::isfinite(formula.number)) ||
           fail(word, "expected a variable, a finite number or '('");
  }

  bool parse(Formula &formula, bool inSum) {
    rest = rest.ltrim();
    if (!rest.consume_front("("))
      return parseLeaf(formula);
    StringRef word = takeWord();
    formula.op = opNamed(word);
    bool isSum = formula.op == Op::Sum, isBinary = formula.op == Op::Add || formula.op == Op::Mul;
    if (!isSum && (formula.op < Op::Exp2 || formula.op > Op::Mul))
      return fail(word, "expected add, mul, exp2, log2, sin, sqrt, recip or sum");
    if (++ops > kMostOps)
      return fail(word, "a side has at most " + Twine(kMostOps) + " ops");
    if (isSum && inSum)
      return fail(word, "a sum cannot stand in another, since all run over one axis");
    sums += isSum;
    formula.operands.resize(isBinary ? 2 : 1);
    for (Formula &operand : formula.operands)
      if (!parse(operand, inSum || isSum))
        return false;
    rest = rest.ltrim();
    return rest.consume_front(")") || fail(rest, "expected ')', since " + word + " takes " +
                                                     (isBinary ? "two operands" : "one operand"));
  }

  StringRef side, text, rest;
  std::string problem;
  int ops = 0;
};

} // namespace

llvm::Expected<OutsideRule> parseRule(RewriteRule rule) {
  Parser left("left", rule.left), right("right", rule.right);
  llvm::Expected<Formula> from = left.run();
  if (!from)
    return from.takeError();
  llvm::Expected<Formula> to = right.run();
  if (!to)
    return to.takeError();
  if (from->operands.empty())
    return llvm::createStringError("its left side needs an op");
  if (left.sums > 1 || (right.sums > 0 && left.sums == 0))
    return llvm::createStringError("its left side needs exactly one sum, to give the axis of all");
  for (const std::string &variable : right.variables)
    if (!left.variables.contains(variable))
      return llvm::createStringError("its right side has '" + variable +
                                     "', which its left side lacks");
  return OutsideRule{std::move(rule), std::move(*from), std::move(*to)};
}

} // namespace luminal::search
