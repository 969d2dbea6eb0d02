// Gives each of several softmaxes over one axis a loop of its own. In one loop they would need the
// registers for all their scores at once, and so take far smaller tiles.
#include "Rules.h"

namespace luminal::search {

Offers separateLoops(const Kernel &form, const Kernel &) {
  std::vector<TermId> maxima;
  for (TermId id = 0; id < form.size(); ++id)
    if (form[id].op == Op::RunningMax && form[id].depth > 0)
      maxima.push_back(id);
  if (maxima.size() < 2 || form[maxima[0]].axis() != form[maxima[1]].axis())
    return {};
  Draft draft(form);
  Replacements moved;
  std::vector<bool> isTaken(form.size());
  for (TermId running : maxima) {
    int axis = form[running].axis();
    TermId scores = form[running].operands[0];
    Copier copier(draft, draft, {{axis, Index::variable(draft.addAxis(form.axes()[axis]))}});
    for (TermId id = scores; id < form.size(); ++id) {
      if (!isReduction(form[id].op) || form[id].axis() != axis || !neededBy(form, {id})[scores])
        continue;
      if (isTaken[id] || form.axes()[axis].limit != 0)
        return {};
      isTaken[id] = true;
      moved[id] = copier.copy(id);
    }
  }
  draft.replaceInStores(moved);
  return {draft.finish()};
}

} // namespace luminal::search
