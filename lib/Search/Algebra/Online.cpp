// Derives online reductions.
//
// Take r = max(x) and t = sum(g) over one axis. If g separates into G * H(r), with G free of r,
// both fit in one pass: use the maximum so far for r, and when it moves from r to r', multiply t by
// H(r') / H(r). H is found by taking g apart down to its normalisers, each of which has a power:
//
//   exp2(k * (x - r))   rescales by   exp2(k * (r - r'))
//   (x / r)^p           rescales by   (r / r')^p
//
// Products add the powers, a root halves them, and exp2(k * log2(u)) multiplies them by k. Powers
// are positive and the analysis has shown that r bounds x. So no normaliser and no rescaling
// exceeds its bound, whichever part of the axis has been seen. A `k` that is known only at run time
// may be negative: terms then only grow as r does, and no rescaling exceeds a term of the source.
//
// Where k * x is known to be small, a term is exp2(k * x - round(k * r)), which takes one FMA. The
// rescalings use the same rounded products, and the accumulator is rid of the last one's rounding.
#include "Constants.h"
#include "Rules.h"
#include "Variance.h"

#include <cfloat>

namespace luminal::search {
namespace {

/// What may be added to an exponent that has a normaliser, and leave its power far from overflow.
constexpr double kLargestBias = 32;
/// A scaled maximum up to this size rounds by so little that its power stays next to 1.
constexpr double kLargestFused = 0x1p10;

/// One factor of H, before its power.
struct Basis {
  Normaliser::Kind kind;
  /// The maximum that is subtracted, or the divisor.
  TermId by;
  /// The product or quotient by which a value that is no number scales the exponent.
  std::optional<std::pair<Op, TermId>> rate;
  /// If not 0, `by` is multiplied by this and rounded before it is subtracted.
  double fusedScale = 0;
  Replaced replaced = {};
  auto operator<=>(const Basis &) const = default;
};

/// A term with running maxima in the place of the final ones.
struct Running {
  TermId term;
  std::map<Basis, double> powers;
  /// If set, the term is zero wherever this fails, whatever the maxima are.
  std::optional<TermId> mask;
  /// Of an exponent: the most that is added to its normalisers, if anything is.
  std::optional<double> bias;

  /// Whether a row with +inf has a sum that no fold finds.
  bool replacesInfinity() const {
    return std::ranges::any_of(powers, [](auto &entry) { return entry.first.replaced.infinity; });
  }
};

class Separator {
public:
  Separator(Algebra &algebra, const Label &sum, TermId terms)
      : algebra(algebra), kernel(algebra.kernel), sum(sum) {
    std::vector<bool> sources = algebra.sourcesOf(terms);
    for (TermId id = 0; id < algebra.countKnownTerms(); ++id)
      if (sources[id] && kernel[id].op == Op::Max && kernel[id].axis() == sum.axis() &&
          kernel[id].type == sum.type)
        maxima.push_back(id);
    // One that another waits for is final by the time of this pass.
    for (TermId later : std::vector(maxima)) {
      sources = algebra.sourcesOf(kernel[later].operands[0]);
      std::erase_if(maxima, [&](TermId earlier) { return sources[earlier]; });
    }
  }

  /// Why a term that does separate must not be folded, if one was met.
  std::string_view hazard;
  TermId culprit = kNoTerm;

  /// As an `exponent`, a term is the logarithm of one that separates.
  std::optional<Running> separate(TermId id, bool exponent = false) {
    if (isFree(id))
      return Running{
          id, {}, {}, exponent ? algebra.factsOf(id).range.high : std::optional<double>()};
    // A class that is being separated counts as inseparable, which ends cycles.
    if (auto [entry, isNew] = known.try_emplace({id, exponent}); !isNew)
      return entry->second;
    std::optional<Running> running = separateNormaliser(id, exponent);
    for (const Algebra::Node &form : algebra.formsOf(id))
      if (!running)
        running = exponent ? separateExponent(form) : separateFactor(id, form);
    return known[{id, exponent}] = running;
  }

  TermId fold(const Running &terms) {
    std::optional<TermId> rescaling;
    for (auto [basis, power] : terms.powers) {
      TermId own = rescalingOf(basis, power, terms.mask.has_value());
      rescaling = rescaling ? times(*rescaling, own) : own;
    }
    Label label = sum;
    label.op = Op::Fold;
    TermId accumulator = kernel.add(label, {terms.term, rescaling.value_or(number(1))});
    for (auto [basis, power] : terms.powers)
      accumulator = unlessReplaced(accumulator, basis, finish(accumulator, basis, power));
    if (terms.mask)
      accumulator =
          kernel.select(kernel.add({Op::Max, ElementType::I1, sum.payload}, {*terms.mask}),
                        accumulator, number(0));
    return unlessEmpty(kernel, sum.axis(), accumulator);
  }

private:
  bool isFree(TermId id) {
    auto [entry, isNew] = freeTerms.try_emplace(id, maxima.empty() || kernel[id].depth == 0);
    if (isNew && !entry->second) {
      std::vector<bool> sources = algebra.sourcesOf(id);
      entry->second = std::ranges::none_of(maxima, [&](TermId each) { return sources[each]; });
    }
    return entry->second;
  }

  TermId number(double value) { return kernel.number(sum.type, value); }
  TermId times(TermId a, TermId b) { return kernel.apply(Op::Mul, a, b); }
  TermId unfused(TermId a, TermId b) { return kernel.multiplyUnfused(a, b); }
  TermId scaled(TermId id, double factor) { return factor == 1 ? id : times(id, number(factor)); }
  TermId less(TermId a, TermId b) { return kernel.apply(Op::LessThan, a, b); }

  /// The largest magnitude that a term can have where no mask makes it -inf.
  double largestUnmasked(TermId id) const {
    if (algebra.factsOf(id).constant == -INFINITY)
      return 0;
    if (const Term &term = kernel[id]; term.op == Op::Select)
      return std::max(largestUnmasked(term.operands[1]), largestUnmasked(term.operands[2]));
    return algebra.factsOf(id).range.magnitude();
  }

  /// Only a whole exponent `mayFuse`: a further factor would enlarge the rounding of the maximum.
  std::optional<Running> separateNormaliser(TermId id, bool exponent, bool mayFuse = false) {
    for (TermId maximum : maxima)
      for (const Normaliser &normaliser : algebra.factsOf(id).normalisers) {
        bool subtracts = normaliser.kind == Normaliser::MinusMaximum;
        if (normaliser.kind == Normaliser::MinusMean || subtracts != exponent ||
            normaliser.axis != sum.axis() || kernel[id].type != sum.type ||
            algebra.leaderOfClass(normaliser.of) != algebra.leaderOf(kernel[maximum].operands[0]))
          continue;
        if (normaliser.replaced.infinity && !mayFuse)
          continue;
        TermId value = algebra.leaderOfClass(normaliser.value);
        if (double scale = normaliser.scale; subtracts && scale > 0) {
          bool fuses = mayFuse && scale != 1 && scale * largestUnmasked(value) <= kLargestFused;
          Basis basis{normaliser.kind, maximum, {}, fuses ? scale : 0, normaliser.replaced};
          return Running{fuses ? kernel.apply(Op::Add, scaled(value, scale), offsetOf(basis))
                               : scaled(kernel.apply(Op::Add, value, offsetOf(basis)), scale),
                         {{basis, scale}}};
        }
        Basis basis{normaliser.kind, algebra.leaderOfClass(normaliser.by)};
        if (!subtracts && kernel[value].type == sum.type && kernel[basis.by].type == sum.type)
          return Running{
              scaled(quotient(value, divisorOf(basis, Op::RunningMax), basis), normaliser.scale),
              {{basis, 1}}};
      }
    return std::nullopt;
  }

  static std::optional<Running> raised(std::optional<Running> running, double power) {
    if (!running)
      return running;
    for (auto &entry : running->powers)
      entry.second *= power;
    if (running->bias)
      *running->bias *= power;
    return running;
  }

  /// `form` on its one operand's running term.
  std::optional<Running> through(const Algebra::Node &form, std::optional<Running> running) {
    if (running)
      running->term = kernel.add(form.label, {running->term});
    return running;
  }

  /// A product, or a sum of exponents.
  std::optional<Running> combine(const Algebra::Node &form, bool exponent) {
    std::optional<Running> a = separate(form.operands[0], exponent);
    std::optional<Running> b = a ? separate(form.operands[1], exponent) : a;
    if (!a || !b)
      return std::nullopt;
    for (auto [basis, power] : b->powers)
      a->powers[basis] += power;
    if (b->mask && a->mask != b->mask)
      a->mask = a->mask ? kernel.apply(Op::Mul, *a->mask, *b->mask) : b->mask;
    if (b->bias)
      a->bias = a->bias.value_or(0) + *b->bias;
    a->term = kernel.add(form.label, {a->term, b->term});
    return a;
  }

  std::optional<Running> separateExponent(const Algebra::Node &form) {
    const auto &[label, operands] = form;
    if (label.op == Op::Log2) {
      std::optional<Running> power = separate(operands[0]);
      return power && !power->replacesInfinity() ? through(form, power) : std::nullopt;
    }
    if (label.op == Op::Add)
      return combine(form, true);
    if (label.op != Op::Mul && label.op != Op::Divide)
      return std::nullopt;
    int side = label.op == Op::Mul && isFree(operands[0]) ? 1 : 0;
    TermId factor = operands[1 - side];
    if (!isFree(factor) || kernel[factor].varies.contains(sum.axis()))
      return std::nullopt;
    std::optional<Running> running = separate(operands[side], true);
    if (!running)
      return std::nullopt;
    running->term = kernel.apply(label.op, running->term, factor);
    if (std::optional<double> known = algebra.factsOf(factor).constant) {
      double power = label.op == Op::Mul ? *known : 1 / *known;
      return power > 0 && std::isfinite(power) ? raised(running, power) : std::nullopt;
    }
    if (running->powers.size() != 1 || running->bias || running->mask)
      return std::nullopt;
    auto [basis, power] = std::pair<Basis, double>(*running->powers.begin());
    if (basis.kind != Normaliser::MinusMaximum || basis.rate)
      return std::nullopt;
    basis.rate = {label.op, factor};
    return Running{running->term, {{basis, power}}};
  }

  std::optional<Running> separateFactor(TermId id, const Algebra::Node &form) {
    const auto &[label, operands] = form;
    switch (label.op) {
    case Op::Exp2: {
      std::optional<Running> exponent = separateNormaliser(operands[0], true, true);
      exponent = exponent ? exponent : separate(operands[0], true);
      if (exponent && std::exchange(exponent->bias, {}).value_or(0) <= kLargestBias)
        return through(form, exponent);
      return stop(id, "the maximum is not known to bound the exponent before it is final");
    }
    case Op::Sqrt:
      return through(form, raised(separate(operands[0]), 0.5));
    case Op::Mul:
      return combine(form, false);
    case Op::Divide:
      if (isFree(operands[1]))
        return combine(form, false);
      [[fallthrough]];
    case Op::Recip:
      if (algebra.factsOf(operands.back()).comesFromMaximum)
        return stop(id, "the maximum is not known to bound what it divides before it is final");
      return std::nullopt;
    case Op::Add: {
      std::optional<Running> a = separate(operands[0]), b = a ? separate(operands[1]) : a;
      if (!a || !b || a->powers != b->powers || a->mask != b->mask)
        return std::nullopt;
      a->term = kernel.add(label, {a->term, b->term});
      return a;
    }
    case Op::Cast:
      return separateCast(id, form);
    case Op::Select:
      return separateChoice(id, form);
    default:
      return std::nullopt;
    }
  }

  std::optional<Running> stop(TermId id, std::string_view reason) {
    hazard = reason;
    culprit = id;
    return std::nullopt;
  }

  std::optional<Running> separateCast(TermId id, const Algebra::Node &form) {
    TermId source = form.operands[0];
    std::optional<Running> running = separate(source);
    if (running &&
        (!isFloat(form.label.type) || (form.label.rounding == Rounding::Fixed &&
                                       bytesOf(form.label.type) <= bytesOf(kernel[source].type))))
      return stop(id, "the terms must round where this cast stands, which needs the final maximum");
    // Until the maximum is reached a term is larger than it will be, and must still fit.
    if (running && isHalf(form.label.type) && !algebra.factsOf(source).fitsHalf())
      return stop(id,
                  "before the maximum is final, a term may not fit the 16 bits that it rounds to");
    return through(form, running);
  }

  /// An absolute value, or a mask that leaves zeros.
  std::optional<Running> separateChoice(TermId id, const Algebra::Node &form) {
    if (form.label.type != sum.type)
      return std::nullopt;
    if (std::optional<int> whole = algebra.factsOf(id).magnitudeOf) {
      std::optional<Running> running = separate(algebra.leaderOfClass(*whole));
      if (running)
        running->term =
            kernel.select(less(running->term, number(0)), scaled(running->term, -1), running->term);
      return running;
    }
    std::vector<TermId> operands = form.operands;
    int side = algebra.factsOf(operands[2]).constant == 0.0 ? 1 : 2;
    if (!isFree(operands[0]) || algebra.factsOf(operands[3 - side]).constant != 0.0)
      return std::nullopt;
    std::optional<Running> running = separate(operands[side]);
    // A NaN that only a masked position has would not reach a divisor that is chosen. A rescaling
    // at a negative rate could overflow before any term has.
    if (!running || std::ranges::any_of(running->powers, [&](const auto &entry) {
          return kernel[entry.first.by].op != Op::Max || entry.first.rate ||
                 entry.first.replaced.nan;
        }))
      return std::nullopt;
    TermId mask = operands[0];
    if (side == 2)
      mask = inverted(kernel, mask);
    running->mask = running->mask ? kernel.apply(Op::Mul, *running->mask, mask) : mask;
    operands[side] = running->term;
    running->term = kernel.add(form.label, operands);
    return running;
  }

  /// `id`, which is a function of one maximum and numbers, of the running or the previous maximum.
  TermId soFar(TermId id, Op which) {
    Term term = kernel[id];
    if (term.op == Op::Max)
      return kernel.add({which, term.type, term.payload}, term.operands);
    for (TermId &operand : term.operands)
      operand = soFar(operand, which);
    return kernel.add(term, term.operands);
  }

  /// What is added to x for the running maximum r. While r is -inf so is x, and 0 stands in for r
  /// to make their difference -inf and not NaN.
  TermId offsetOf(const Basis &basis) {
    TermId running = soFar(basis.by, Op::RunningMax);
    TermId offset =
        basis.fusedScale != 0 ? unfused(running, number(-basis.fusedScale)) : scaled(running, -1);
    return kernel.select(isMinusInfinity(kernel, running), number(0), offset);
  }

  /// The least divisor that gives finite quotients.
  TermId floorOf(const Basis &basis) {
    bool isExact = basis.kind == Normaliser::OverMaximum;
    if (sum.type == ElementType::F64)
      return number(isExact ? DBL_TRUE_MIN : DBL_MIN / 2);
    return number(isExact ? FLT_TRUE_MIN : FLT_MIN / 2);
  }

  /// The floor stands in for a divisor that is still below it, or zero.
  TermId divisorOf(const Basis &basis, Op which) {
    TermId divisor = soFar(basis.by, which), floor = floorOf(basis);
    return kernel.select(less(divisor, floor), floor, divisor);
  }

  TermId quotient(TermId value, TermId divisor, const Basis &basis) {
    return basis.kind == Normaliser::OverMaximum ? kernel.apply(Op::Divide, value, divisor)
                                                 : times(value, kernel.apply(Op::Recip, divisor));
  }

  TermId power(TermId base, double exponent) {
    constexpr double kMostFactors = 16;
    if (exponent > kMostFactors || exponent != std::floor(exponent))
      return kernel.apply(Op::Exp2, scaled(kernel.apply(Op::Log2, base), exponent));
    return exponent == 1 ? base : times(power(base, exponent - 1), base);
  }

  TermId rescalingOf(const Basis &basis, double exponent, bool isMasked) {
    // A maximum that stays at an infinity would rescale by NaN. Unless masked, that is the
    // result.
    auto ifMoved = [&](TermId previous, TermId running, TermId rescaling) {
      return kernel.select(less(previous, running), rescaling, number(1));
    };
    if (basis.kind == Normaliser::MinusMaximum) {
      TermId previous = soFar(basis.by, Op::PreviousMax);
      double unit = basis.fusedScale != 0 ? basis.fusedScale : 1;
      TermId before = unit == 1 ? previous : unfused(previous, number(unit));
      TermId step = scaled(kernel.apply(Op::Add, before, offsetOf(basis)), exponent / unit);
      if (basis.rate)
        step = kernel.select(isMinusInfinity(kernel, previous), number(0),
                             kernel.apply(basis.rate->first, step, basis.rate->second));
      TermId rescaling = kernel.apply(Op::Exp2, step);
      return isMasked ? ifMoved(previous, soFar(basis.by, Op::RunningMax), rescaling) : rescaling;
    }
    TermId previous = divisorOf(basis, Op::PreviousMax), running = divisorOf(basis, Op::RunningMax);
    return ifMoved(previous, running, power(kernel.apply(Op::Divide, previous, running), exponent));
  }

  /// Gives what the source does where H of the final maximum is not finite, or is NaN.
  TermId finish(TermId accumulator, const Basis &basis, double exponent) {
    if (double unit = basis.fusedScale; unit != 0) {
      // An FMA finds what the scaled maximum lost in rounding, or NaN where that is -inf.
      TermId lost =
          kernel.apply(Op::Add, times(basis.by, number(-unit)), unfused(basis.by, number(unit)));
      return unfused(accumulator, kernel.apply(Op::Exp2, scaled(lost, exponent / unit)));
    }
    if (basis.kind != Normaliser::MinusMaximum) {
      // From the floor to the true divisor. If that is 0, so is the accumulator, and the result is
      // NaN.
      TermId floor = floorOf(basis), rest = power(quotient(floor, basis.by, basis), exponent);
      accumulator = kernel.select(less(basis.by, floor), unfused(accumulator, rest), accumulator);
    }
    return kernel.select(less(number(-INFINITY), basis.by), accumulator, number(NAN));
  }

  /// Under a finite stand-in for the maximum, a row of -inf has the powers that the fold gave it,
  /// and a row with +inf has an infinite one.
  TermId unlessReplaced(TermId accumulator, const Basis &basis, TermId finished) {
    if (basis.replaced.minusInfinity)
      finished = kernel.select(isMinusInfinity(kernel, basis.by), accumulator, finished);
    if (basis.replaced.infinity)
      finished =
          kernel.select(isMinusInfinity(kernel, scaled(basis.by, -1)), number(INFINITY), finished);
    return finished;
  }

  Algebra &algebra;
  Kernel &kernel;
  Label sum;
  std::vector<TermId> maxima;
  std::map<TermId, bool> freeTerms;
  std::map<std::pair<TermId, bool>, std::optional<Running>> known;
};

} // namespace

bool deriveOnlineSum(Match &match) {
  if (!isFloat(match.find("sum")->type))
    return false;
  Separator separator(match.algebra, *match.find("sum"), match["terms"]);
  std::optional<Running> running = separator.separate(match["terms"]);
  if (!running || running->powers.empty())
    return match.refuse(separator.hazard, separator.culprit);
  if (running->replacesInfinity() && match.algebra.kernel[running->term].op != Op::Exp2)
    return match.refuse("an infinite maximum is replaced, and the terms are more than its powers");
  match.terms.emplace_back("folded", separator.fold(*running));
  return true;
}

bool deriveSplitWeights(Match &match) {
  Kernel &kernel = match.algebra.kernel;
  Separator separator(match.algebra, *match.find("sum"), match["x"]);
  std::optional<Running> running = separator.separate(match["x"]);
  if (!running || running->powers.empty() || running->replacesInfinity())
    return false;
  // Scaled to the top of the range of f16, the small weights keep their bits too.
  ElementType narrow = match.termOf("y").type;
  double scale = narrow == ElementType::F16
                     ? std::exp2(14 - std::ceil(std::log2(match.factsOf("x").range.magnitude())))
                     : 1;
  auto times = [&](TermId id, double factor) {
    return factor == 1 ? id : kernel.multiplyUnfused(id, kernel.number(ElementType::F32, factor));
  };
  auto rounded = [&](TermId id) { return kernel.cast(kernel.cast(id, narrow), ElementType::F32); };
  auto sumOf = [&](TermId part) {
    running->term = kernel.apply(Op::Mul, part, kernel.cast(match["y"], ElementType::F32));
    return separator.fold(*running);
  };
  TermId whole = times(running->term, scale), high = rounded(whole);
  TermId low = rounded(subtract(kernel, whole, high)), first = sumOf(high);
  match.terms.emplace_back("folded", times(kernel.apply(Op::Add, first, sumOf(low)), 1 / scale));
  return true;
}

} // namespace luminal::search
