// Copies a matmul's operand into rows that vectors and TMA can take: those of 771 elements, or the
// filters of a convolution whose channels lie apart. The copy is made once and read many times.
#include "Rules.h"

namespace luminal::search {
namespace {

/// An operand is worth a copy only if each of its elements meets this many of the other.
constexpr double kLeastReuse = 32, kLeastRereads = 2;
constexpr int kSectorBytes = 32;

bool isPlain(const Kernel &form, const Term &load) {
  const Access &access = form.accessOf(load);
  // Where a run-time size is to blame, there is a second kernel for the sizes that suit.
  bool isStatic = std::ranges::all_of(inOrder({load.axes}), [&](int axis) {
    return access.offset.strideOf(axis).asConstant().has_value();
  });
  // Windows would be copied as often as they overlap.
  bool repeats = volumeOf(form, load.axes) > form.estimate(form.buffers[access.buffer].elements);
  return load.operands.empty() && isStatic && !repeats;
}

bool hasAwkwardRows(const Kernel &form, const Term &load, int summed) {
  AccessPattern pattern = form.patternOf(load);
  return isPlain(form, load) && form.axes()[summed].extent.asConstant() &&
         pattern.vector * pattern.elementBytes < kVectorBytes;
}

/// The matmul's row or column along which `load` should run, if it has both but runs along a batch
/// axis, as a bias with its heads last does. Every block would then fetch a sector for each
/// element.
std::optional<int> findBetterRows(const Kernel &form, const Term &load, TermId matmul,
                                  std::pair<TermId, TermId> factors) {
  AxisSet first = form[factors.first].axes, second = form[factors.second].axes;
  AxisSet own = (first - second) & load.axes, other = (second - first) & load.axes;
  if (load.op != Op::Load || own.empty() || other.empty() || !isPlain(form, load) ||
      !form[matmul].axes.includes(load.axes) ||
      volumeOf(form, form[matmul].axes - load.axes) < kLeastRereads)
    return std::nullopt;
  AccessPattern pattern = form.patternOf(load);
  if (pattern.inner < 0 || !(first & second).contains(pattern.inner))
    return std::nullopt;
  int best =
      std::ranges::min(inOrder({own, other}), {}, [&](int axis) { return pattern.strides[axis]; });
  return form.axes()[best].extent.asConstant() ? std::optional(best) : std::nullopt;
}

/// Whether it is a row of statistics that a matmul's loop reads, and that TMA cannot fetch.
bool isSkewedRow(const Kernel &form, const Term &load, TermId factor, int summed) {
  if (load.op != Op::Load || !load.operands.empty() || !load.axes.contains(summed) ||
      load.axes.includes(form[factor].axes) || !form[factor].axes.includes(load.axes) ||
      form.axes()[summed].limit != 0)
    return false;
  const Access &access = form.accessOf(load);
  return access.conditions.empty() && access.offset.strideOf(summed) == 1 &&
         !(access.offset - Index::variable(summed)).isMultipleOf(kVectorBytes / bytesOf(load.type));
}

/// Whole lines, unless that would add over an eighth.
int64_t pitchFor(int64_t length, ElementType type) {
  auto roundedTo = [&](int bytes) {
    int64_t unit = bytes / bytesOf(type);
    return divideUp(length, unit) * unit;
  };
  return 8 * roundedTo(kLineBytes) <= 9 * length ? roundedTo(kLineBytes) : roundedTo(kSectorBytes);
}

/// Whether all that runs along `axis` is sums of products of these loads.
bool isOnlyOf(const Kernel &form, int axis, const std::map<TermId, int> &loads) {
  for (TermId id = 0; id < form.size(); ++id) {
    const Term &term = form[id];
    bool keepsZero = term.op == Op::Cast ||
                     (term.op == Op::Mul && std::ranges::all_of(term.operands, [&](TermId each) {
                        return form[each].axes.contains(axis);
                      }));
    if (term.axes.contains(axis) ? !keepsZero && !loads.contains(id)
                                 : hasAxis(term.op) && term.axis() == axis && term.op != Op::Sum)
      return false;
  }
  return true;
}

/// Each of `loads` has the axis that its copy has last.
std::vector<Kernel> repack(const Kernel &form, const std::map<TermId, int> &loads) {
  Draft draft(form);
  Replacements copies;
  for (auto [load, last] : loads) {
    const Index &length = form.axes()[last].extent;
    // The copy has zeros past the end, so that it is stored in whole vectors.
    int padded = draft.addAxis({length.asConstant()
                                    ? pitchFor(length.constantTerm(), form[load].type)
                                    : form.ranges().ceilDiv(length, kLineBytes) * kLineBytes});
    Index position = Index::variable(padded);
    TermId value = draft.at({load}, last, position, {length - 1 - position})[0];
    TermId copy = draft.keep(value, inOrder({form[load].axes.without(last), {padded}}), load);
    copies[load] = draft.at({copy}, padded, Index::variable(last))[0];
  }
  draft.replaceInStores(copies);
  // Reading on into the zeros spares the vectors a ragged end.
  std::vector<Kernel> kernels = draft.finish();
  for (auto [load, last] : loads)
    if (form.axes()[last].extent.asConstant() && isOnlyOf(form, last, loads)) {
      int64_t length = form.axes()[last].extent.constantTerm();
      int64_t unit = kVectorBytes / bytesOf(form[load].type);
      draft.setAxis(last, {divideUp(length, unit) * unit});
    }
  kernels.back() = compact(draft);
  return kernels;
}

} // namespace

Offers repackOperands(const Kernel &form, const Kernel &) {
  std::map<TermId, int> loads;
  for (TermId id = 0; id < form.size(); ++id) {
    auto factors = matricesOf(form, form[id]);
    if (!factors)
      continue;
    int summed = form[id].axis();
    for (auto [own, other] : {*factors, std::pair(factors->second, factors->first)})
      if (TermId load = form.narrowed(own);
          form[load].op == Op::Load && isFloat(form[load].type) && form.axes()[summed].limit == 0 &&
          volumeOf(form, form[other].axes - form[load].axes) >= kLeastReuse &&
          hasAwkwardRows(form, form[load], summed))
        loads.emplace(load, summed);
    for (TermId load = 0; load < form.size(); ++load)
      if (std::optional<int> axis = findBetterRows(form, form[load], id, *factors))
        loads.emplace(load, *axis);
    for (TermId factor : {factors->first, factors->second}) {
      if (!meetsKnownMaximum(form, {factor}))
        continue;
      std::vector<bool> needed = neededBy(form, {factor});
      for (TermId load = 0; load < factor; ++load)
        if (needed[load] && isSkewedRow(form, form[load], factor, summed))
          loads.emplace(load, summed);
    }
  }
  if (loads.empty())
    return {};
  Offers offers{repack(form, loads)};
  if (loads.size() > 1)
    offers.push_back(repack(form, {*std::ranges::min_element(loads, {}, [&](const auto &entry) {
                              return volumeOf(form, form[entry.first].axes);
                            })}));
  return offers;
}

} // namespace luminal::search
