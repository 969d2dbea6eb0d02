// Both axes are taken apart into their digits: the rows into the image and a position along each of
// its axes, and the sum into the taps and a channel. The offset is then
//
//   channel + (step * x + tap - padding) * pitch + ... + image * pitch
//
// and the conditions say where each of the brackets leaves the image.
#include "Im2col.h"

#include <numeric>

namespace luminal {
namespace {

constexpr size_t kMostWalks = 3;
constexpr int64_t kLongestStep = 8;
/// The corners of all walks share this many bits, and so do their taps.
constexpr int kCornerBits = 16;

std::set<int64_t> divisorsOf(const std::vector<Index> &map, int axis) {
  std::set<int64_t> divisors;
  for (const Index &index : map)
    divisors.merge(index.divisorsOf(axis));
  return divisors;
}

class Walker {
public:
  explicit Walker(const std::vector<Index> &extents) : next(static_cast<int>(extents.size())) {
    for (int axis = 0; axis < next; ++axis) {
      ranges.setExtent(axis, extents[axis]);
      whole.setExtent(axis, extents[axis]);
    }
  }

  /// Gives each digit of `axis` a variable, in `map` too.
  std::vector<int> separate(std::vector<Index> &map, int axis, const Digits &digits) {
    std::vector<int> names;
    std::vector<Index> values = digits.split(whole, Index::variable(axis));
    for (const Index &extent : digits.extents) {
      meanings[next] = values[names.size()];
      ranges.setExtent(names.emplace_back(next++), extent);
    }
    for (Index &index : map)
      index = ranges.substitute(index, axis, digits.join(mapToVector(names, Index::variable)));
    return names;
  }

  /// Of conditions that differ by a number, the strictest is kept.
  void require(const Index &condition) {
    auto like = std::ranges::find_if(conditions, [&](const Index &other) {
      return (other - condition).asConstant().has_value();
    });
    if (like != conditions.end())
      *like = like->constantTerm() < condition.constantTerm() ? *like : condition;
    else if (!ranges.isNonNegative(condition))
      conditions.push_back(condition);
  }

  /// In the kernel's axes again.
  Index joined(const Index &index) const {
    return Ranges().substitute(index, [&](int variable) {
      return meanings.contains(variable) ? meanings.at(variable) : Index::variable(variable);
    });
  }

  /// Takes the walk along `pixel` out of the offset and the conditions. Taps with a stride above
  /// `within` are its own, if no condition tells.
  bool addWalk(int rows, int pixel, const std::vector<int> &taps, int64_t within) {
    int64_t count = ranges.bounds(Index::variable(pixel)).high + 1;
    int64_t stride = offset.strideOf(pixel).asConstant().value_or(0);
    auto take = [&](int sign) -> std::optional<Index> {
      auto found = std::ranges::find_if(conditions, [&](const Index &condition) {
        return condition.strideOf(pixel).asConstant().value_or(0) * sign > 0;
      });
      if (found == conditions.end())
        return std::nullopt;
      Index condition = *found;
      conditions.erase(found);
      return condition;
    };
    std::optional<Index> low = take(1), high = take(-1);
    Index position = low.value_or(Index(0) - high.value_or(0));
    int64_t pitch = stride;
    if (!low && !high) {
      Index part(Index::variable(pixel) * stride);
      for (int tap : taps)
        if (int64_t own = offset.strideOf(tap).asConstant().value_or(0); own > within) {
          pitch = std::gcd(pitch, own);
          part = part + Index::variable(tap) * own;
        }
      position = ranges.floorDiv(part, pitch);
    }
    int64_t step = position.strideOf(pixel).constantTerm();
    if (stride <= 0 || step > kLongestStep || stride % step != 0)
      return false;
    Index tap = position - Index::variable(pixel) * step;
    int64_t lower = low ? ranges.bounds(tap).low : 0;
    tap = tap - ranges.bounds(tap).low;
    position = Index::variable(pixel) * step + tap + lower;
    std::optional<int64_t> last =
        high ? (*high + position).asConstant() : ranges.bounds(position).high;
    if (!last || *last < 0)
      return false;
    offset = offset - position * (stride / step);
    copy.dimensions.push_back({rows, joined(position - tap), *last + 1, stride / step});
    copy.walks.push_back({lower, lower + (count - 1) * step - *last, step, tap});
    return true;
  }

  Ranges ranges;
  Index offset;
  std::vector<Index> conditions;
  TensorCopy copy;

private:
  Ranges whole;
  int next;
  std::map<int, Index> meanings;
};

} // namespace

std::optional<TensorCopy> describeIm2col(const std::vector<Index> &map,
                                         const std::vector<Index> &extents, int inner, int rows,
                                         const Point &tile) {
  // Rows past the last image are zeros by themselves.
  std::vector<Index> apart = map;
  std::erase(apart, extents[rows] - 1 - Index::variable(rows));
  // With no padding, nothing parts the channels of one tap from those of the next.
  std::set<int64_t> runs = divisorsOf(apart, inner);
  int64_t run = runs.empty() ? extents[inner].asConstant().value_or(0) : *runs.begin();
  if (int64_t pitch = map[0].strideOf(rows).asConstant().value_or(0); pitch > 0 && pitch < run)
    runs.insert(std::gcd(pitch, run));
  std::optional<Digits> pixels = Digits::of(extents[rows], divisorsOf(apart, rows)),
                        terms = Digits::of(extents[inner], runs);
  if (!pixels || !terms || !terms->extents[0].isMultipleOf(tile[inner]))
    return std::nullopt;
  Walker walker(extents);
  std::vector<int> spatial = walker.separate(apart, rows, *pixels);
  std::vector<int> taps = walker.separate(apart, inner, *terms);
  int channel = taps.front();
  taps.erase(taps.begin());
  walker.offset = apart[0];
  for (const Index &condition : std::span(apart).subspan(1))
    walker.require(inLowestTerms(condition));

  // The highest digit counts images, unless it has conditions or taps: then there is only one.
  Index image, images = 1, imageStride;
  auto isOfHighest = [&](const Index &index) { return index.axes().contains(spatial.back()); };
  if (taps.size() < spatial.size() && spatial.size() > 1 &&
      std::ranges::none_of(walker.conditions, isOfHighest)) {
    image = Index::variable(spatial.back());
    images = pixels->extents.back();
    imageStride = walker.offset.strideOf(spatial.back());
    spatial.pop_back();
  } else if (!extents[rows].asConstant()) {
    return std::nullopt;
  }
  if (spatial.size() > kMostWalks || imageStride.asConstant().value_or(-1) < 0)
    return std::nullopt;
  AxisSet moving{channel};
  std::vector<int64_t> spans{0};
  for (int pixel : spatial) {
    moving.insert(pixel);
    spans.push_back(
        walker.ranges.bounds(walker.offset.strideOf(pixel) * Index::variable(pixel)).high);
  }
  for (size_t i = spatial.size(); i-- > 0;)
    if (!walker.addWalk(rows, spatial[i], taps, spans[i]))
      return std::nullopt;

  TensorCopy &copy = walker.copy;
  Index column = walker.offset - image * imageStride;
  copy.start = column.constantTerm();
  column = column - copy.start;
  Interval columns = walker.ranges.bounds(column);
  if (!walker.conditions.empty() || copy.start.constantTerm() < 0 || columns.low < 0 ||
      !((column - Index::variable(channel)).axes() & moving).empty() ||
      columns.high >= copy.dimensions.back().stride.constantTerm())
    return std::nullopt;
  int64_t reach = int64_t{1} << (kCornerBits / spatial.size());
  for (TensorCopy::Walk &walk : copy.walks) {
    if (!(walk.tap.axes() & moving).empty() || walker.ranges.bounds(walk.tap).high >= reach ||
        std::min(walk.lower, walk.upper) < -reach / 2 ||
        std::max(walk.lower, walk.upper) >= reach / 2)
      return std::nullopt;
    walk.tap = walker.joined(walk.tap);
  }
  const TensorCopy::Dimension &outermost = copy.dimensions.front();
  TensorCopy::Dimension batch{rows, walker.joined(image), images,
                              image == 0 ? outermost.size * outermost.stride : imageStride};
  copy.dimensions.push_back({inner, walker.joined(column), columns.high + 1, 1});
  std::ranges::reverse(copy.dimensions);
  std::ranges::reverse(copy.walks);
  copy.dimensions.push_back(batch);
  return copy;
}

} // namespace luminal
