#include "PrefixMasks.h"

#include "Luminal/Kernel/LiveTiles.h"

#include <cmath>

namespace luminal::search {
namespace {

/// A masked reduction that takes no more steps than this for each result is left as it is.
constexpr double kFewSteps = 20;

/// The axes that `root` would have if `constant` were one.
AxisSet axesWithout(const Kernel &kernel, TermId root, TermId constant) {
  std::vector<AxisSet> axes(root + 1);
  for (TermId id = 0; id <= root; ++id)
    if (id < constant || !isPointwise(kernel[id]))
      axes[id] = kernel[id].varies;
    else if (id > constant)
      for (TermId operand : kernel[id].operands)
        axes[id] |= axes[operand];
  return axes[root];
}

} // namespace

/// The edge that `term` makes along `axis`, if it is such a comparison.
static std::optional<Edge> matchEdge(const Kernel &kernel, TermId term, int axis) {
  if (kernel[term].op != Op::LessThan || !kernel[term].axes.contains(axis))
    return std::nullopt;
  const std::vector<TermId> &sides = kernel[term].operands;
  std::array indices = {indexOf(kernel, sides[0], kernel.ranges()),
                        indexOf(kernel, sides[1], kernel.ranges())};
  Index own = Index::variable(axis);
  if (indices[0] && indices[1]) {
    Index margin = *indices[1] - *indices[0];
    if (!(margin + own).axes().contains(axis))
      return Edge{term, true, margin + own};
    if (!(margin - own).axes().contains(axis))
      return Edge{term, false, own - margin + 1};
  }
  for (int i = 0; i < 2; ++i)
    if (const Term &other = kernel[sides[1 - i]];
        indices[i] == own && !other.varies.contains(axis) && !isFloat(other.type))
      return Edge{term, i == 0, std::nullopt, sides[1 - i], i};
  return std::nullopt;
}

/// The reductions over an edge. In a `plain` one, nothing else depends on some axis of the edge.
static std::vector<Scan> findEdges(const Kernel &kernel, bool plain) {
  std::vector<Scan> scans;
  std::vector<TermId> comparisons;
  for (TermId id = 0; id < kernel.size(); ++id) {
    const Term &term = kernel[id];
    if (term.op == Op::LessThan && term.axes.size() > 1)
      comparisons.push_back(id);
    if ((term.op != Op::Sum && term.op != Op::Max) || term.varies != term.axes)
      continue;
    for (TermId comparison : comparisons)
      if (kernel[comparison].axes.contains(term.axis()) &&
          plain != axesWithout(kernel, term.operands[0], comparison).includes(term.axes))
        if (std::optional<Edge> edge = matchEdge(kernel, comparison, term.axis()))
          scans.push_back({id, *edge});
  }
  return scans;
}

std::vector<Scan> findScans(const Kernel &kernel) {
  std::vector<Scan> scans = findEdges(kernel, true);
  double results = 1;
  for (TermId store : scans.empty() ? std::vector<TermId>() : kernel.stores)
    results = std::max(results, volumeOf(kernel, kernel[store].axes));
  std::erase_if(scans, [&](const Scan &scan) {
    const Term &term = kernel[scan.reduction];
    return longestOf(kernel.axes()[term.axis()].extent) <= kLongAxis &&
           volumeOf(kernel, term.domain()) <= kFewSteps * results;
  });
  return scans;
}

/// The axis of the result whose own position is the scan's edge, or the one before it.
static std::optional<int> alignedAxis(const Kernel &form, const Scan &scan) {
  if (!scan.edge.position || scan.edge.position->axes().size() != 1)
    return std::nullopt;
  int axis = scan.edge.position->axes().first();
  Index lead = *scan.edge.position - Index::variable(axis);
  bool aligned = (lead == 0 || lead == 1) &&
                 form.axes()[axis].extent == form.axes()[form[scan.reduction].axis()].extent;
  return aligned ? std::optional(axis) : std::nullopt;
}

std::vector<Scan> findAlignedSums(const Kernel &form) {
  std::vector<Scan> scans = findEdges(form, false);
  std::erase_if(scans, [&](const Scan &scan) {
    const Term &term = form[scan.reduction];
    return term.op != Op::Sum || !alignedAxis(form, scan) ||
           !term.axes.includes(form[scan.edge.comparison].axes.without(term.axis())) ||
           !parallelAxes(form).includes(term.axes);
  });
  return scans;
}

std::vector<Scan> outermostScans(const Kernel &form) {
  std::vector<Scan> scans = findScans(form);
  std::erase_if(scans, [&](const Scan &scan) {
    return !parallelAxes(form).includes(form[scan.reduction].axes);
  });
  return scans;
}

std::optional<int> commonAxis(const Kernel &form, const std::vector<Scan> &scans) {
  std::optional<int> axis = alignedAxis(form, scans[0]);
  auto agrees = [&](const Scan &scan) { return alignedAxis(form, scan) == axis; };
  return std::ranges::all_of(scans, agrees) ? axis : std::nullopt;
}

} // namespace luminal::search
