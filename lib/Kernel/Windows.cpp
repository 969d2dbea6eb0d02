#include "Luminal/Kernel/Windows.h"

#include <cmath>
#include <utility>

namespace luminal {
namespace {

/// A thread's code has every tap of every result.
constexpr int64_t kMostTaps = 256;

/// How far the offset moves from position 0 to each of these along `axis`.
std::vector<int64_t> stepsAlong(const Kernel &kernel, const Index &offset, int axis,
                                const std::vector<Point> &points) {
  std::vector<double> at(kernel.rank());
  double start = kernel.estimate(offset, at);
  return mapToVector(points, [&](const Point &point) -> int64_t {
    at[axis] = point[axis];
    return std::llround(kernel.estimate(offset, at) - start);
  });
}

std::vector<int64_t> stepsOfTaps(const Kernel &kernel, const Index &offset, int taps) {
  Point whole{};
  whole[taps] = static_cast<int>(kernel.axes()[taps].extent.constantTerm());
  return stepsAlong(kernel, offset, taps, Layout().registerPoints({taps}, whole));
}

} // namespace

std::optional<Window> findWindow(const Kernel &kernel, TermId load) {
  const Term &term = kernel[load];
  // While axes are still being merged, there may be more than a `Point` holds.
  if (term.op != Op::Load || !term.operands.empty() || term.axes.size() < 2 ||
      term.axes.last() >= kMaxKernelAxes)
    return std::nullopt;
  AxisSet reduced = term.axes & kernel.reducedAxes();
  if (reduced.size() != 1 || kernel.axes()[reduced.first()].limit != 0 ||
      kernel.axes()[reduced.first()].extent.asConstant().value_or(INT64_MAX) > kMostTaps)
    return std::nullopt;
  Window window{reduced.first()};
  const Index &offset = kernel.accessOf(term).offset;
  std::vector<int64_t> steps = stepsOfTaps(kernel, offset, window.taps);
  for (int axis : term.axes - reduced) {
    // The next result, or with a dilation one soon after, starts at a tap of this one.
    constexpr int kMostDilation = 4;
    int64_t stride = std::llround(kernel.estimate(offset.strideOf(axis)));
    double extent = kernel.estimate(kernel.axes()[axis].extent);
    for (int apart = 1; apart <= kMostDilation && apart < extent && stride != 0; ++apart)
      if (std::ranges::count(steps, apart * stride) > 0 && offset.divisorsOf(axis).empty())
        window.sliding.insert(axis);
  }
  // Each axis has the taps that are too far apart to be those of the axes within it.
  std::multimap<double, int> byStride;
  for (int axis : window.sliding)
    byStride.emplace(kernel.estimate(offset.strideOf(axis)), axis);
  double within = 0;
  for (auto next = byStride.begin(); next != byStride.end();) {
    auto [stride, axis] = *next++;
    double row = stride * kernel.estimate(kernel.axes()[axis].extent), least = stride, most = 0;
    for (auto step : mapToVector(steps, [](int64_t each) { return static_cast<double>(each); }))
      if (step > within && (step < row || next == byStride.end())) {
        least = std::min(least, step);
        most = std::max(most, step);
      }
    window.steps[axis] = static_cast<int>(stride / least);
    window.reaches[axis] = static_cast<int>(most / least) + 1;
    within = std::max(most, within);
  }
  return window.sliding.empty() ? std::nullopt : std::optional(window);
}

double countBlockHalo(const Kernel &kernel, TermId load, const Window &window, const Point &tile) {
  double elements = 1;
  for (int axis : kernel[load].axes.without(window.taps)) {
    double extent = kernel.estimate(kernel.axes()[axis].extent);
    double count = std::min<double>(tile[axis], extent);
    elements *=
        window.sliding.contains(axis)
            ? std::min(count - 1 + static_cast<double>(window.reaches[axis]) / window.steps[axis],
                       extent) *
                  window.steps[axis]
            : count;
  }
  return elements;
}

Halo countHalo(const Kernel &kernel, TermId load, const Window &window, const Layout &layout,
               const Point &tile) {
  const Term &term = kernel[load];
  const Index &offset = kernel.accessOf(term).offset;
  std::vector<int64_t> offsets = stepsOfTaps(kernel, offset, window.taps);
  int64_t width = kVectorBytes / bytesOf(term.type);
  double repeats = 1;
  for (int axis : term.axes.without(window.taps)) {
    Index stride = offset.strideOf(axis);
    bool isWhole = kernel.axes()[axis].extent.asConstant().value_or(INT64_MAX) <= tile[axis] &&
                   layout.ownedBits(axis) == 0;
    while (!isWhole && !(stride * layout.contiguity(axis, tile)).isMultipleOf(width))
      width /= 2;
    if (!window.sliding.contains(axis) && stride != 1) {
      repeats *= static_cast<double>(layout.countRegisters({axis}, tile));
      while (layout.countRegisters({axis}, tile) > 1 && !stride.isMultipleOf(width))
        width /= 2;
      continue;
    }
    std::vector<int64_t> wider;
    for (int64_t step : stepsAlong(kernel, offset, axis, layout.registerPoints({axis}, tile)))
      for (int64_t each : offsets)
        wider.push_back(each + step);
    std::ranges::sort(wider);
    offsets.assign(wider.begin(), std::ranges::unique(wider).begin());
  }

  Halo halo{repeats * static_cast<double>(offsets.size())};
  int64_t start = offset.constantTerm();
  for (size_t first = 0, last = 0; first < offsets.size(); first = ++last) {
    auto differ = [&](size_t other) -> uint64_t {
      return (start + offsets[first]) ^ (start + offsets[other]);
    };
    while (last + 1 < offsets.size() && std::cmp_less(differ(last + 1), width))
      ++last;
    halo.accesses += repeats;
    halo.fetched += repeats * static_cast<double>(std::bit_ceil(differ(last) + 1));
  }
  return halo;
}

} // namespace luminal
