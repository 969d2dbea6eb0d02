// Scans in linear work.
//
// With enough rows to fill the chip, a block walks along its rows and reads each element once. A
// few long rows are shared out by position instead. Their blocks either look back (LookBack.h), or
// compute or load the totals before them. For that, write a position in digits, as i = (w, l, r).
// The positions before it are those of a lower w, those of the same w and a lower l, and so on:
//
//   y[w, l, r] = sum_{w' < w} t2[w'] + sum_{l' < l} t1[w, l'] + sum_{r' <= r} x[w, l, r']
//
// where t1 and t2 are totals over the lower digits. Each mask is short, and a higher digit's is
// shared by all positions below it. Nothing is subtracted, so a maximum goes the same way.
#include "MultiLaunch.h"
#include "OnePassScans.h"
#include "Rules.h"
#include "Sides.h"

namespace luminal::search {
namespace {

/// From the lowest digit: a thread's positions, and two steps that make a block's.
constexpr std::array<int64_t, 3> kRadices = {8, 16, 16};
/// Past this, the highest digit's totals are scanned by a launch of their own.
constexpr double kMostTotals = 1024;
/// More scans than this do not fit a block that looks back.
constexpr size_t kMostLookingBack = 3;

class Blocker {
public:
  /// There are `lowDigits` of fixed radix, and one for the rest.
  Blocker(const Kernel &form, int axis, int lowDigits, bool storesTotals)
      : draft(form), axis(axis), length(form.axes()[axis].extent), storesTotals(storesTotals) {
    // A scan of totals has the guess of the scan that they come from.
    if (!length.asConstant() && length.countQuotients() == 0)
      draft.planForLongInputs();
    int64_t span = 1;
    for (int digit = 0; digit <= lowDigits; ++digit) {
      Index extent = digit < lowDigits ? kRadices[digit] : draft.ranges().ceilDiv(length, span);
      digits.push_back({draft.addAxis({extent}), draft.addAxis({extent}), span});
      span *= extent.constantTerm();
    }
    padded = digits.back().span * draft.axes()[digits.back().own].extent;
  }

  std::vector<Kernel> run(const std::vector<Scan> &scans) {
    Replacements results;
    for (const Scan &scan : scans) {
      Label kind = draft[scan.reduction];
      Index edge = scan.edge.position.value_or(0);
      std::optional<TermId> total;
      for (const Side &side : sidesOf(draft, scan))
        total = combine(draft, kind, total,
                        isUniform(draft, kind, side)
                            ? uniformSide(draft, kind, side, edge, length)
                            : scanOf(kind, side, edge - Index::variable(axis)));
      results[scan.reduction] = total.value_or(neutralOf(draft, kind));
    }
    draft.replaceInStores(results);
    draft.stores = draft.at(draft.stores, axis, positionWith(0), {guardOf(positionWith(0))});
    return draft.finish();
  }

private:
  struct Digit {
    /// The axis of the result's digit, and that of the terms'.
    int own, other;
    /// The positions in one step of it.
    int64_t span;
  };

  /// The result's position, but for its lowest `count` digits, which are the terms'.
  Index positionWith(size_t count) const {
    Index position;
    for (size_t i = 0; i < digits.size(); ++i)
      position =
          position + Index::variable(i < count ? digits[i].other : digits[i].own) * digits[i].span;
    return position;
  }

  Index guardOf(const Index &position) const {
    return padded == length ? 0 : length - 1 - position;
  }

  TermId termsAt(const Label &kind, const Side &side, const Index &position) {
    TermId terms = draft.at({side.terms}, kind.axis(), position, {guardOf(position)})[0];
    // What lies past the end is in no prefix that is stored.
    return side.before
               ? terms
               : draft.select(draft.holds({guardOf(position)}), terms, neutralOf(draft, kind));
  }

  /// The axes of a buffer of values for each step of digit `lowest`, in the order of the result's.
  std::vector<int> orderOf(const Label &kind, const Side &side, size_t lowest, bool own) const {
    std::vector<int> order;
    for (int each : draft[side.terms].axes.without(kind.axis()).with(axis))
      if (each != axis)
        order.push_back(each);
      else
        for (size_t i = digits.size(); i-- > lowest;)
          order.push_back(own ? digits[i].own : digits[i].other);
    return order;
  }

  /// `id`, with the result's digits in place of the terms' above `level`.
  TermId belowOwnDigits(TermId id, size_t level) {
    for (size_t i = level + 1; i < digits.size(); ++i)
      id = draft.at({id}, digits[i].other, Index::variable(digits[i].own))[0];
    return id;
  }

  TermId scanOf(const Label &kind, const Side &side, const Index &lead) {
    std::vector<TermId> totals{termsAt(kind, side, positionWith(digits.size()))};
    for (size_t i = 0; i + 1 < digits.size(); ++i)
      totals.push_back(draft.add({kind.op, kind.type, digits[i].other}, {totals.back()}));
    std::optional<TermId> result;
    for (size_t i = digits.size(); i-- > 0;) {
      TermId terms = totals[i];
      if (storesTotals && i > 0)
        terms = draft.keep(terms, orderOf(kind, side, i, false), 0);
      // Higher digits leave out the step that the result is in.
      Index edge = Index::variable(digits[i].own) + (i == 0 ? lead : Index(!side.before));
      TermId part = maskedReduction(draft, kind, digits[i].other,
                                    {belowOwnDigits(terms, i), side.before}, edge);
      if (storesTotals && longestOf(draft.axes()[digits[i].own].extent) > kMostTotals)
        part = draft.keep(part, orderOf(kind, side, i, true), 1);
      result = combine(draft, kind, result, part);
    }
    return result.value_or(totals[0]);
  }

  Draft draft;
  int axis;
  Index length, padded;
  bool storesTotals;
  std::vector<Digit> digits;
};

void offerOnePass(Offers &offers, const Kernel &form, const std::vector<Scan> &scans, int axis) {
  auto offer = [&](std::optional<LookBack::Shape> shape) {
    if (std::optional<std::vector<Kernel>> kernels = scanInOnePass(form, scans, axis, shape))
      offers.push_back(std::move(*kernels));
  };
  offer(std::nullopt);
  if (scans.size() <= kMostLookingBack && longestOf(form.axes()[axis].extent) > kLongAxis)
    std::ranges::for_each(LookBack::shapesFor(form, axis), offer);
}

/// With its results in the opposite order, if the edge moves backwards as they advance.
std::optional<Kernel> withResultsMirrored(const Kernel &form, const Edge &edge) {
  if (!edge.position || edge.position->axes().size() != 1)
    return std::nullopt;
  int axis = edge.position->axes().first();
  if ((*edge.position + Index::variable(axis)).axes().contains(axis))
    return std::nullopt;
  Draft draft(form);
  draft.stores = draft.at(draft.stores, axis, form.axes()[axis].extent - 1 - Index::variable(axis));
  Kernel mirrored = draft.finish()[0];
  std::vector<Scan> scans = outermostScans(mirrored);
  return !scans.empty() && commonAxis(mirrored, scans) ? std::optional(mirrored) : std::nullopt;
}

} // namespace

bool hasUnboundedScan(const Kernel &form) {
  AxisSet unbounded = unboundedAxes(form);
  auto isUnbounded = [&](const Scan &scan) {
    return unbounded.contains(form[scan.reduction].axis()) &&
           (form[scan.edge.comparison].axes & unbounded).size() > 1;
  };
  auto separates = [&](const Scan &scan) {
    std::optional<int> axis = isUnbounded(scan) ? commonAxis(form, {scan}) : std::nullopt;
    return axis && (scanInOnePass(form, {scan}, *axis, std::nullopt) ||
                    !carryStateAcrossChunks(form, form).empty());
  };
  return unbounded.size() > 1 && (std::ranges::any_of(findScans(form), isUnbounded) ||
                                  std::ranges::any_of(findAlignedSums(form), separates));
}

Offers scanInBlocks(const Kernel &form, const Kernel &source) {
  std::vector<Scan> scans = outermostScans(form), all = findAlignedSums(form);
  Offers offers;
  if (!all.empty()) {
    all.insert(all.end(), scans.begin(), scans.end());
    // A decay may hold a scan, which must have its result first.
    std::ranges::sort(
        all, {}, [](const Scan &scan) { return std::pair(scan.reduction, scan.edge.comparison); });
    if (std::optional<int> axis = commonAxis(form, all))
      offerOnePass(offers, form, all, *axis);
  }
  if (scans.empty())
    return offers;
  std::optional<int> axis = commonAxis(form, scans);
  if (!axis) {
    std::optional<Kernel> mirrored = withResultsMirrored(form, scans[0].edge);
    return mirrored ? scanInBlocks(*mirrored, source) : offers;
  }
  double length = longestOf(form.axes()[*axis].extent), span = 1;
  bool isStatic = form.axes()[*axis].extent.asConstant().has_value();
  offerOnePass(offers, form, scans, *axis);
  for (int digits = 1; digits <= std::ssize(kRadices); ++digits) {
    span *= static_cast<double>(kRadices[digits - 1]);
    double steps = length / span;
    bool isLast = digits == std::ssize(kRadices);
    if (steps <= 1)
      break;
    // In one launch, each block computes all the totals that it needs.
    if (steps <= (isStatic ? 64 : kLongAxis))
      offers.push_back(Blocker(form, *axis, digits, false).run(scans));
    if (isLast || steps <= 128)
      offers.push_back(Blocker(form, *axis, digits, true).run(scans));
  }
  return offers;
}

} // namespace luminal::search
