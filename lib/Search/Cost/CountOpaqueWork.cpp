// Counts the work of a product on opaque matrices, which meet other work only in shared memory.
#include "Luminal/Search/Cost/CostModel.h"

namespace luminal::search {

/// To take one matrix apart through shared memory.
constexpr double kUnpackInstructions = 4;

/// The first load of the same size that a term is pointwise work on, as --luminal-lay-out finds it.
std::optional<TermId> CostModel::findLoadUnder(TermId id) const {
  std::set<TermId> seen;
  for (std::vector<TermId> pending{id}; !pending.empty();) {
    TermId next = pending.back();
    pending.pop_back();
    const Term &term = kernel[next];
    if (term.axes != kernel[id].axes || !seen.insert(next).second)
      continue;
    if (term.op == Op::Load)
      return next;
    if (!hasAccess(term.op))
      pending.insert(pending.end(), term.operands.rbegin(), term.operands.rend());
  }
  return std::nullopt;
}

void CostModel::visitOpaqueOperand(TermId id, int scope, const Layout &layout) {
  const Term &term = kernel[id];
  int own = placeOf(id, scope), k = layout.moves[0].axis, inner = k;
  reusesOperands |= own != scope;
  bool isHeld = own != scope && !schedule.keepInShared;
  double matrices = registersOf(id, layout) / 2;
  countInstructions(matrices, isHeld ? own : scope, false);
  work.memoryPasses += scopes[isHeld ? own : scope].runs * matrices * kOpaqueBytes / kLineBytes;
  registers.throughout += isHeld ? registersOf(id, layout) : 0;

  // Each product masks the end of its axis in a copy of its own.
  const Axis &depth = kernel.axes()[k];
  if (edgeConditions(schedule, k, depth.extent, depth.limit, term.axes).empty() &&
      !firstVisit(id, -1 - scope, layout))
    return;
  Layout writing = spreadOperand(schedule, term.axes, k);
  if (followsAnchor[id]) {
    writing = schedule.home(term.axes);
  } else if (std::optional<TermId> load = findLoadUnder(id)) {
    writing = patterns[*load].wideningLayout(schedule);
    inner = patterns[*load].stagingAxis(schedule.tile);
  }
  visit(id, own, writing);
  countSharedAccess(term, inner, writing, own);
  work.barriers += scopes[own].runs;
  if (own == 0 && !isHeld)
    keptBytes += tileBytesOf(term);
  else
    holdShared(tileBytesOf(term), own, false);
}

void CostModel::visitOpaqueProduct(TermId id, int scope, const Fragments &fragments, TermId lhs,
                                   TermId rhs) {
  const Term &term = kernel[id];
  // The warps' room to take matrices apart, which all of a kernel's products share.
  keptBytes += work.mmaFlops > 0 ? 0 : schedule.warps * kOpaqueBytes;
  unsigned warps = fragments.lhs.threadBitsOn(fragments.k) & ~kLaneMask;
  double depth = schedule.tile[fragments.k] >> std::popcount(warps);
  double matrices = registersOf(id, schedule.home(term.axes)) / 2;
  double products = matrices * depth / kOpaqueSide;
  work.mmaFlops += scopes[scope].runs * products * 2 * kOpaqueSide * kOpaqueSide * kOpaqueSide;
  countInstructions(products, scope, false);
  visitOpaqueOperand(lhs, scope, fragments.lhs);
  visitOpaqueOperand(rhs, scope, fragments.rhs);
  registers.operands =
      std::max(registers.operands, 2 + registersOf(lhs, fragments.lhs) * kOpaqueSide / depth);

  // A plain sum stays in matrices through its loop. One that is repaired leaves them every time.
  int after = looped.contains(fragments.k) ? scopes[scope].parent : scope;
  int apart = term.op == Op::Fold ? scope : after;
  countInstructions(kUnpackInstructions * matrices, apart, false);
  work.memoryPasses += scopes[apart].runs * matrices * 2 * kOpaqueBytes / kLineBytes;
  countCombine(term, warps, after);
}

} // namespace luminal::search
