// The loops fall into four groups, each of which counts as one: batch, rows, columns and depth.
// That leaves a batch of matmuls. Blocks of both matrices are copied to dense panels of
// f64, in which a tile of sums finds its terms in order.
#include "Contraction.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

namespace luminal::cpu {
namespace {

// A panel of rows stays in the first cache, and a block of columns in the second.
constexpr int64_t tileRows = 8, tileColumns = 16, blockDepth = 256, blockColumns = 256;
constexpr size_t sumsOperand = 2;

/// For each operand, the offsets of some consecutive positions of a group.
struct Offsets {
  int64_t count = 0;
  std::array<std::array<int64_t, std::max(blockDepth, blockColumns)>, 3> of;
};

class Group {
public:
  void add(const Loop &loop) {
    loops.push_back(loop);
    size *= loop.size;
  }

  /// Takes up to `limit` positions from `first` on. The last loop is the fastest.
  void locate(int64_t first, int64_t limit, Offsets &offsets) const {
    offsets.count = std::min(limit, size - first);
    const Loop &inner = loops.back();
    for (int64_t done = 0; done < offsets.count;) {
      std::array<int64_t, 3> start{};
      int64_t rest = first + done;
      int64_t run = std::min(inner.size - rest % inner.size, offsets.count - done);
      for (auto loop = loops.rbegin(); rest > 0; rest /= loop->size, ++loop)
        for (size_t operand = 0; operand < start.size(); ++operand)
          start[operand] += rest % loop->size * loop->strides[operand];
      for (size_t operand = 0; operand < start.size(); ++operand)
        for (int64_t step = 0; step < run; ++step)
          offsets.of[operand][done + step] = start[operand] + step * inner.strides[operand];
      done += run;
    }
  }

  int64_t size = 1;

private:
  std::vector<Loop> loops{{1, {}}};
};

using Span = std::span<const int64_t>;

bool isConsecutive(Span offsets) {
  return std::ranges::adjacent_find(offsets, [](int64_t a, int64_t b) { return b != a + 1; }) ==
         offsets.end();
}

/// Writes the first four elements of four lines as the columns of a square.
template <typename Element>
[[gnu::always_inline]] inline void transpose(const Element *data, const int64_t *lines,
                                             double *square, int64_t stride) {
  using Four [[gnu::vector_size(32)]] = double;
  Four in[4];
  for (int64_t line = 0; line < 4; ++line) {
    const Element *from = data + lines[line];
    in[line] = Four{from[0], from[1], from[2], from[3]};
  }
  Four evenTop = __builtin_shufflevector(in[0], in[1], 0, 4, 2, 6);
  Four oddTop = __builtin_shufflevector(in[0], in[1], 1, 5, 3, 7);
  Four evenBottom = __builtin_shufflevector(in[2], in[3], 0, 4, 2, 6);
  Four oddBottom = __builtin_shufflevector(in[2], in[3], 1, 5, 3, 7);
  Four out[] = {__builtin_shufflevector(evenTop, evenBottom, 0, 1, 4, 5),
                __builtin_shufflevector(oddTop, oddBottom, 0, 1, 4, 5),
                __builtin_shufflevector(evenTop, evenBottom, 2, 3, 6, 7),
                __builtin_shufflevector(oddTop, oddBottom, 2, 3, 6, 7)};
  for (int64_t row = 0; row < 4; ++row)
    std::memcpy(square + row * stride, &out[row], sizeof(Four));
}

/// Writes element (lane, step) to `panels[lane / width][step][lane % width]`, with zeros for the
/// lanes that the last panel lacks. The reads follow the memory, but in runs too short for the
/// processor to fetch ahead by itself.
template <int64_t width, typename Element>
[[gnu::always_inline]] inline void pack(const Element *data, Span lanes, Span steps,
                                        double *panels) {
  int64_t count = std::ssize(lanes), depth = std::ssize(steps);
  auto place = [&](int64_t lane, int64_t step) {
    return panels + (lane / width * depth + step) * width + lane % width;
  };
  if (count % width != 0)
    std::fill_n(place(count - count % width, 0), depth * width, 0.0);

  int64_t doneLanes = 0, doneSteps = 0;
  if (isConsecutive(lanes)) {
    doneLanes = count - count % width;
    doneSteps = depth;
    for (int64_t step = 0; step < doneSteps; ++step)
      for (int64_t lane = 0; lane < doneLanes; lane += width) {
        __builtin_prefetch(data + steps[std::min(step + 4, depth - 1)] + lanes[lane]);
        std::copy_n(data + steps[step] + lanes[lane], width, place(lane, step));
      }
  } else if (isConsecutive(steps)) {
    doneLanes = count - count % 4;
    doneSteps = depth - depth % 4;
    for (int64_t lane = 0; lane < doneLanes; lane += 4)
      for (int64_t step = 0; step < doneSteps; step += 4) {
        __builtin_prefetch(data + steps[step] +
                           lanes[std::min(lane + 8 + step / 4 % 4, count - 1)]);
        transpose(data + steps[step], &lanes[lane], place(lane, step), width);
      }
  }
  for (int64_t lane = 0; lane < count; ++lane)
    for (int64_t step = lane < doneLanes ? doneSteps : 0; step < depth; ++step)
      *place(lane, step) = data[lanes[lane] + steps[step]];
}

template <int64_t width>
[[gnu::always_inline]] inline void pack(Factor factor, int64_t start, Span lanes, Span steps,
                                        double *panels) {
  if (factor.isF64)
    pack<width>(static_cast<const double *>(factor.data) + start, lanes, steps, panels);
  else
    pack<width>(static_cast<const float *>(factor.data) + start, lanes, steps, panels);
}

/// Multiplies two panels, `height` rows by two vectors at a time, which is what the registers hold.
template <typename Vector, int64_t height>
[[gnu::always_inline]] inline void addTile(const double *left, const double *right, int64_t depth,
                                           Span rows, Span columns, double *sums) {
  constexpr int64_t lanes = sizeof(Vector) / sizeof(double), width = 2 * lanes;
  for (int64_t top = 0; top < std::ssize(rows); top += height)
    for (int64_t side = 0; side < std::ssize(columns); side += width) {
      Vector totals[height][2] = {};
      for (int64_t step = 0; step < depth; ++step) {
        Vector first, second;
        std::memcpy(&first, right + step * tileColumns + side, sizeof(Vector));
        std::memcpy(&second, right + step * tileColumns + side + lanes, sizeof(Vector));
        for (int64_t row = 0; row < height; ++row) {
          totals[row][0] += left[step * tileRows + top + row] * first;
          totals[row][1] += left[step * tileRows + top + row] * second;
        }
      }
      double tile[height][width];
      std::memcpy(tile, totals, sizeof(tile));
      Span some = columns.subspan(side, std::min(width, std::ssize(columns) - side));
      bool isDense = std::ssize(some) == width && isConsecutive(some);
      for (int64_t row = 0; row < std::min(height, std::ssize(rows) - top); ++row) {
        double *line = sums + rows[top + row];
        if (isDense)
          for (int64_t column = 0; column < width; ++column)
            line[some.front() + column] += tile[row][column];
        else
          for (int64_t column = 0; column < std::ssize(some); ++column)
            line[some[column]] += tile[row][column];
      }
    }
}

struct Product {
  std::array<Factor, 2> factors;
  double *sums;
  Interrupt isInterrupted;
  Group batch, rows, columns, depth;
};

struct Workspace {
  alignas(64) std::array<double, tileRows * blockDepth> left;
  alignas(64) std::array<double, blockColumns * blockDepth> right;
  Offsets batch, rows, columns, depth;
};

template <typename Vector, int64_t height>
[[gnu::always_inline]] inline bool multiply(const Product &product) {
  auto work = std::make_unique_for_overwrite<Workspace>();
  auto &[left, right, batch, rows, columns, depth] = *work;
  auto span = [](const Offsets &offsets, size_t operand) {
    return Span(offsets.of[operand]).first(offsets.count);
  };
  for (int64_t matrix = 0; matrix < product.batch.size; ++matrix) {
    product.batch.locate(matrix, 1, batch);
    for (int64_t column = 0; column < product.columns.size; column += blockColumns) {
      product.columns.locate(column, blockColumns, columns);
      for (int64_t step = 0; step < product.depth.size; step += blockDepth) {
        product.depth.locate(step, blockDepth, depth);
        pack<tileColumns>(product.factors[1], batch.of[1][0], span(columns, 1), span(depth, 1),
                          right.data());
        for (int64_t row = 0; row < product.rows.size; row += tileRows) {
          if (product.isInterrupted())
            return false;
          product.rows.locate(row, tileRows, rows);
          pack<tileRows>(product.factors[0], batch.of[0][0], span(rows, 0), span(depth, 0),
                         left.data());
          for (int64_t side = 0; side < columns.count; side += tileColumns)
            addTile<Vector, height>(left.data(), right.data() + side * depth.count, depth.count,
                                    span(rows, sumsOperand),
                                    span(columns, sumsOperand)
                                        .subspan(side, std::min(tileColumns, columns.count - side)),
                                    product.sums + batch.of[sumsOperand][0]);
        }
      }
    }
  }
  return true;
}

// Everything above is inlined into these, and so is compiled for each one's instructions.
#ifdef __x86_64__
[[gnu::target("avx512f")]] bool multiplyWithAvx512(const Product &product) {
  using Vector [[gnu::vector_size(64)]] = double;
  return multiply<Vector, 8>(product);
}

[[gnu::target("avx2,fma")]] bool multiplyWithAvx2(const Product &product) {
  using Vector [[gnu::vector_size(32)]] = double;
  return multiply<Vector, 4>(product);
}
#endif

bool multiplyOnThisProcessor(const Product &product) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return multiplyWithAvx512(product);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return multiplyWithAvx2(product);
#endif
  using Vector [[gnu::vector_size(16)]] = double;
  return multiply<Vector, 4>(product);
}

Product groupLoops(std::array<Factor, 2> factors, std::span<const Loop> loops, double *sums,
                   Interrupt isInterrupted) {
  Product product{factors, sums, isInterrupted};
  for (const Loop &loop : loops) {
    auto [left, right, result] = loop.strides;
    if (loop.size == 1)
      continue;
    if (result == 0)
      product.depth.add(loop);
    else if (right == 0)
      product.rows.add(loop);
    else
      (left == 0 ? product.columns : product.batch).add(loop);
  }
  return product;
}

} // namespace

bool addProducts(std::array<Factor, 2> factors, std::span<const Loop> loops, double *sums,
                 Interrupt isInterrupted) {
  if (std::ranges::any_of(loops, [](const Loop &loop) { return loop.size == 0; }))
    return true;
  Product product = groupLoops(factors, loops, sums, isInterrupted);
  // Vectors run along the columns. So those should fill a tile, and be neighbours among the sums.
  auto last = std::find_if(loops.rbegin(), loops.rend(), [](const Loop &loop) {
    return loop.size > 1 && loop.strides[sumsOperand] != 0;
  });
  bool isBetterSwapped = std::min(product.rows.size, product.columns.size) < tileColumns
                             ? product.rows.size > product.columns.size
                             : last->strides[1] == 0;
  if (!isBetterSwapped)
    return multiplyOnThisProcessor(product);
  std::vector<Loop> swapped(loops.begin(), loops.end());
  for (Loop &loop : swapped)
    std::swap(loop.strides[0], loop.strides[1]);
  return multiplyOnThisProcessor(
      groupLoops({factors[1], factors[0]}, swapped, sums, isInterrupted));
}

} // namespace luminal::cpu
