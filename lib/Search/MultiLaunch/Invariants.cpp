// Stores instead of recomputing. In y[m, n] = sum_k(a[m, k] * sum_j(b[k, j] * v[j, n])) the inner
// sum lacks m, so every block along m would compute all of it.
#include "Rules.h"

namespace luminal::search {
namespace {

/// The buffer of each load beneath a term. It tells terms apart whatever their axes are called.
std::multiset<int> sourcesOf(const Kernel &kernel, TermId root) {
  std::vector<bool> needed = neededBy(kernel, {root});
  std::multiset<int> sources;
  for (TermId id = 0; id < root; ++id)
    if (needed[id] && kernel[id].op == Op::Load)
      sources.insert(kernel.accessOf(kernel[id]).buffer);
  return sources;
}

/// The reductions that `accept` takes, and that lack a parallel axis of a store or of another such
/// reduction that needs them. Inner ones come first.
std::vector<TermId> findRepeated(const Kernel &kernel, const std::function<bool(TermId)> &accept) {
  AxisSet parallel = parallelAxes(kernel);
  std::vector<TermId> found;
  std::vector<AxisSet> usedAlong(kernel.size());
  for (TermId id = kernel.size() - 1; id >= 0; --id) {
    const Term &term = kernel[id];
    AxisSet along = term.op == Op::Store ? term.axes & parallel : usedAlong[id];
    if (isReduction(term.op) && term.varies == term.axes && !term.axes.includes(along) &&
        accept(id)) {
      found.insert(found.begin(), id);
      along = term.axes;
    }
    for (TermId operand : term.operands)
      usedAlong[operand] |= along;
  }
  return found;
}

/// The axes of `value`, with the one last that the loads beside it are contiguous along.
std::vector<int> bufferOrder(const Kernel &form, TermId value) {
  std::vector<bool> beneath = neededBy(form, {value});
  AxisSet axes = form[value].axes, inner;
  for (TermId id = 0; id < form.size() && inner.empty(); ++id)
    if (form[id].op == Op::Load && !beneath[id])
      for (int axis : axes &form[id].axes)
        if (form.accessOf(form[id]).offset.strideOf(axis) == 1)
          inner = {axis};
  return inOrder({axes - inner, inner});
}

/// The rounding that is all that uses `value`, which is smaller to store, or else `value`.
TermId withItsRounding(const Kernel &form, TermId value) {
  std::vector<TermId> users;
  for (TermId id = value + 1; id < form.size(); ++id)
    if (std::ranges::count(form[id].operands, value))
      users.push_back(id);
  bool isRounded =
      users.size() == 1 && form[users[0]].op == Op::Cast && isHalf(form[users[0]].type);
  return isRounded ? users[0] : value;
}

/// Whether one of the `reduced` axes is run over for stores that all lack `axis`. Each block along
/// `axis` does that work, though only the first stores it.
bool reducesBeside(const Kernel &form, int axis, AxisSet reduced) {
  std::vector<TermId> along = form.stores;
  std::erase_if(along, [&](TermId store) { return !form[store].axes.contains(axis); });
  std::vector<bool> live = neededBy(form, form.stores), shared = neededBy(form, along);
  for (TermId id = 0; id < form.size(); ++id)
    if (live[id] && !shared[id] && isReduction(form[id].op) && reduced.contains(form[id].axis()))
      return true;
  return false;
}

} // namespace

Offers storeInvariants(const Kernel &form, const Kernel &source) {
  // What the program itself repeats is a value that the partition has weighed storing already.
  std::vector<TermId> written = findRepeated(source, [](TermId) { return true; });
  std::vector<TermId> chosen = findRepeated(form, [&](TermId id) {
    return std::ranges::none_of(written, [&](TermId other) {
      return std::ranges::includes(sourcesOf(source, other), sourcesOf(form, id));
    });
  });
  if (chosen.empty())
    return {};

  Draft draft(form);
  Replacements loads;
  for (TermId reduction : chosen) {
    TermId value = withItsRounding(form, reduction);
    // Each has a launch of its own, since different axes would multiply on one grid.
    TermId load = draft.keep(draft.replaced(value, loads), bufferOrder(form, value), reduction);
    loads[value] = load;
  }
  draft.replaceInStores(loads);
  return {draft.finish()};
}

bool repeatsUnboundedSum(const Kernel &form) {
  AxisSet unbounded = unboundedAxes(form), reduced = unbounded & form.reducedAxes();
  AxisSet idle = unbounded & parallelAxes(form);
  for (int axis : idle)
    if (reducesBeside(form, axis, reduced))
      return true;
  for (TermId id = 0; id < form.size(); ++id)
    if (isReduction(form[id].op) && reduced.contains(form[id].axis()))
      idle = idle - form[id].axes;
  if (idle.empty())
    return false;
  for (TermId store : form.stores) {
    std::vector<bool> needed = neededBy(form, {store});
    for (TermId id = 0; id < store && !(form[store].axes & idle).empty(); ++id)
      if (needed[id] && isReduction(form[id].op) && reduced.contains(form[id].axis()))
        return true;
  }
  return false;
}

} // namespace luminal::search
