// Reads a matmul's sizes and strides off the offsets of its two loads and its store.
#include "Luminal/Search/LibraryCall.h"

namespace luminal::search {
namespace {

/// The three tensors of a contraction, as positions in arrays.
enum Role : uint8_t { First, Second, Result };
using PerRole = std::array<Index, 3>;

/// A loop of the contraction. By default, one that runs once.
struct Loop {
  Index extent = 1;
  PerRole strides;
  bool isReduced = false;
};

/// A contraction whose offsets are linear in its loops.
struct Nest {
  std::array<int, 3> buffers;
  PerRole starts;
  std::vector<Loop> loops;
};

bool isPlainAccess(const Kernel &kernel, const Term &term) {
  return kernel.indicesOf(term).empty() && kernel.accessOf(term).conditions.empty();
}

/// The sum of products that `store` writes, if the library has its types.
std::optional<TermId> findSum(const Kernel &kernel, const Term &store) {
  TermId id = store.operands[0];
  if (kernel[id].op == Op::Cast && isHalf(store.type))
    id = kernel[id].operands[0];
  const Term &sum = kernel[id];
  if (sum.op != Op::Sum || !isFloat(sum.type) || store.axes.contains(sum.axis()) ||
      store.accumulates || !isPlainAccess(kernel, store) || kernel[sum.operands[0]].op != Op::Mul)
    return std::nullopt;
  const std::vector<TermId> &factors = kernel[sum.operands[0]].operands;
  ElementType type = kernel[kernel.narrowed(factors[0])].type;
  for (TermId factor : factors)
    if (const Term &load = kernel[kernel.narrowed(factor)];
        load.op != Op::Load || load.type != type || !isPlainAccess(kernel, load))
      return std::nullopt;
  bool accumulatesAsAsked = sum.type == (isHalf(type) ? ElementType::F32 : type);
  bool storesOwnType = store.type == type || store.type == sum.type;
  return accumulatesAsAsked && storesOwnType ? std::optional(id) : std::nullopt;
}

/// An axis and a number that divides both its extent and, in one of the offsets, its position.
std::optional<std::pair<int, int64_t>> findDivision(const PerRole &offsets,
                                                    const std::map<int, Index> &extents) {
  for (const Index &offset : offsets)
    for (auto [axis, divisor] : offset.dividedAxes())
      if (divisor > 1 && extents.at(axis).isMultipleOf(divisor))
        return std::pair(axis, divisor);
  return std::nullopt;
}

std::optional<Nest> findLoops(const Kernel &kernel, const Term &store, const Term &sum) {
  const std::vector<TermId> &factors = kernel[sum.operands[0]].operands;
  Nest nest;
  for (Role role : {First, Second, Result}) {
    const Access &access =
        kernel.accessOf(role == Result ? store : kernel[kernel.narrowed(factors[role])]);
    nest.buffers[role] = access.buffer;
    nest.starts[role] = access.offset;
  }
  std::map<int, Index> extents;
  for (int axis : store.axes.with(sum.axis())) {
    if (kernel.axes()[axis].limit != 0)
      return std::nullopt;
    extents[axis] = kernel.axes()[axis].extent;
  }

  // Axes that were merged at the cost of a division come apart again.
  Ranges ranges = kernel.ranges();
  AxisSet reduced{sum.axis()};
  for (int outer = kernel.rank(); outer < AxisSet::kCapacity; ++outer) {
    std::optional<std::pair<int, int64_t>> division = findDivision(nest.starts, extents);
    if (!division)
      break;
    int inner = division->first;
    ranges.setExtent(outer, extents[outer] = ranges.floorDiv(extents[inner], division->second));
    ranges.setExtent(inner, extents[inner] = division->second);
    if (reduced.contains(inner))
      reduced.insert(outer);
    Index both = Index::variable(outer) * division->second + Index::variable(inner);
    for (Index &offset : nest.starts)
      offset = ranges.substitute(offset, inner, both);
  }

  for (const auto &[axis, extent] : extents) {
    Loop loop{extent, {}, reduced.contains(axis)};
    for (Role role : {First, Second, Result}) {
      loop.strides[role] = nest.starts[role].strideOf(axis);
      nest.starts[role] = nest.starts[role] - loop.strides[role] * Index::variable(axis);
      if (!loop.strides[role].axes().empty() || nest.starts[role].axes().contains(axis))
        return std::nullopt;
    }
    if (extent != 1)
      nest.loops.push_back(loop);
  }
  return nest;
}

/// Makes two loops one where each tensor's outer stride is all of the inner loop.
bool mergeTwoLoops(std::vector<Loop> &loops) {
  for (auto outer = loops.begin(); outer != loops.end(); ++outer)
    for (Loop &inner : loops) {
      auto continues = [&](Role role) {
        return outer->strides[role] == inner.strides[role] * inner.extent;
      };
      if (&inner == &*outer || inner.isReduced != outer->isReduced || !continues(First) ||
          !continues(Second) || !continues(Result))
        continue;
      inner.extent = inner.extent * outer->extent;
      loops.erase(outer);
      return true;
    }
  return false;
}

/// One tensor as matrices of `rows` by `columns`. The library needs columns that are contiguous and
/// do not overlap.
std::optional<StridedMatrix> asColumnMajor(const Kernel &kernel, const Nest &nest, Role role,
                                           const Loop &rows, const Loop &columns,
                                           const Loop &batch) {
  Ranges sizes;
  Index leading = columns.extent == 1 ? rows.extent : columns.strides[role];
  // No access leaves its buffer, which bounds a column whose run-time length says nothing itself.
  Index room = kernel.buffers[nest.buffers[role]].elements - nest.starts[role] -
               (columns.extent - 1) * leading - (batch.extent - 1) * batch.strides[role];
  if ((rows.extent != 1 && rows.strides[role] != 1) || !sizes.isNonNegative(batch.strides[role]) ||
      !(sizes.isNonNegative(leading - rows.extent) || sizes.isNonNegative(leading - room)))
    return std::nullopt;
  return StridedMatrix{nest.buffers[role], false, nest.starts[role], leading, batch.strides[role]};
}

/// The matmul with `left` as its first factor, if these loops can be its m, n and batch.
std::optional<PlainMatmul> arrange(const Kernel &kernel, const Nest &nest, Role left, const Loop &m,
                                   const Loop &n, const Loop &k, const Loop &batch) {
  Role right = left == First ? Second : First;
  // The rows of a matrix that the library cannot take would pass as a batch of vectors, which is
  // right but reads the other factor once for each.
  if (batch.extent != 1 &&
      ((m.extent == 1 && batch.strides[right] == 0) || (n.extent == 1 && batch.strides[left] == 0)))
    return std::nullopt;
  auto asFactor = [&](Role role, const Loop &rows, const Loop &columns) {
    std::optional<StridedMatrix> matrix = asColumnMajor(kernel, nest, role, rows, columns, batch);
    if (matrix)
      return matrix;
    // NOLINTNEXTLINE(readability-suspicious-call-argument): that is the transpose.
    matrix = asColumnMajor(kernel, nest, role, columns, rows, batch);
    if (matrix)
      matrix->transposed = true;
    return matrix;
  };
  std::optional<StridedMatrix> a = asFactor(left, m, k), b = asFactor(right, k, n),
                               c = asColumnMajor(kernel, nest, Result, m, n, batch);
  if (!a || !b || !c || m.strides[right] != 0 || n.strides[left] != 0 ||
      kernel.buffers[c->buffer].elements != m.extent * n.extent * batch.extent)
    return std::nullopt;
  return PlainMatmul{batch.extent, m.extent, n.extent, k.extent, *a, *b, *c, false};
}

/// Of the arrangements that the library takes, the one with the fewest and tallest matrices.
std::optional<PlainMatmul> findMatmul(const Kernel &kernel, Nest nest) {
  while (mergeTwoLoops(nest.loops)) {
  }
  std::vector<Loop> kept, reduced;
  for (const Loop &loop : nest.loops) {
    if (loop.extent.asConstant() > INT32_MAX)
      return std::nullopt;
    (loop.isReduced ? reduced : kept).push_back(loop);
  }
  std::array<size_t, 3> order{0, 1, 2};
  if (reduced.size() != 1 || kept.size() > order.size())
    return std::nullopt;
  kept.resize(order.size());

  auto rank = [&](const PlainMatmul &matmul) {
    return std::pair(kernel.estimate(matmul.batch), -kernel.estimate(matmul.m));
  };
  std::optional<PlainMatmul> best;
  do {
    for (Role left : {First, Second})
      if (auto matmul = arrange(kernel, nest, left, kept[order[0]], kept[order[1]], reduced[0],
                                kept[order[2]]);
          matmul && (!best || rank(*matmul) < rank(*best)))
        best = matmul;
  } while (std::ranges::next_permutation(order).found);
  return best;
}

} // namespace

static bool asksForTf32(const Kernel &kernel) {
  for (TermId id = 0; id < kernel.size(); ++id)
    if (kernel[id].mayUseTf32)
      return true;
  return false;
}

std::optional<LibraryCall> matchLibraryCall(const Kernel &kernel, const Options &options) {
  // The sizes that cuBLAS's manual recommends.
  LibraryCall call{{}, options.chip.computeCapability >= 90 ? 32 << 20 : 4 << 20};
  std::set<int> sumsUnderMaxima;
  for (TermId store : kernel.stores) {
    std::optional<TermId> sum = findSum(kernel, kernel[store]);
    // Two calls for one sum may round differently.
    if (!sum ||
        (kernel[*sum].exclusiveId && !sumsUnderMaxima.insert(kernel[*sum].exclusiveId).second))
      return std::nullopt;
    std::optional<Nest> nest = findLoops(kernel, kernel[store], kernel[*sum]);
    std::optional<PlainMatmul> matmul = nest ? findMatmul(kernel, *nest) : std::nullopt;
    if (!matmul)
      return std::nullopt;
    matmul->allowTf32 = (options.allowTf32 || asksForTf32(kernel)) &&
                        kernel.buffers[matmul->a.buffer].type == ElementType::F32;
    call.matmuls.push_back(*matmul);
  }
  if (call.matmuls.empty() || !kernel.dividedSizes.empty())
    return std::nullopt;
  return call;
}

} // namespace luminal::search
