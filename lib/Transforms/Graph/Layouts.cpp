// --luminal-offer-layouts: lets the search store an image with its channels last.

#include "Layouts.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Kernel/Access.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALOFFERLAYOUTS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

/// Fewer channels than this fill no vector.
constexpr int64_t kFewestChannels = 8;
constexpr int kMostViews = 64;

/// What a reduction does with an axis. Where a reshape joins axes, the later role wins.
enum class Role : uint8_t { Kept, Slides, Summed };

/// A tensor under the views of a reduction's terms.
struct Viewed {
  Value value;
  SmallVector<Role> roles;
};

ArrayRef<int64_t> shapeOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getShape(); }

/// Axes that have as many elements on both sides go together. A run-time size counts as a prime.
SmallVector<Role> beforeReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                                ArrayRef<Role> roles) {
  auto sizeOf = [](int64_t size) {
    return ShapedType::isDynamic(size) ? 10007.0 : static_cast<double>(size);
  };
  SmallVector<Role> before(from.size(), Role::Kept);
  double end = 1;
  for (size_t axis = from.size(); axis-- > 0;) {
    double begin = std::exchange(end, end * sizeOf(from[axis])), otherEnd = 1;
    for (size_t other = to.size(); other-- > 0;)
      if (double otherBegin = std::exchange(otherEnd, otherEnd * sizeOf(to[other]));
          std::max(begin, otherBegin) < std::min(end, otherEnd))
        before[axis] = std::max(before[axis], roles[other]);
  }
  return before;
}

Viewed findSource(Viewed source) {
  auto &[value, roles] = source;
  for (int depth = 0; depth < kMostViews; ++depth) {
    Operation *op = value.getDefiningOp();
    auto widening = dyn_cast_if_present<CastOp>(op);
    if (!rearranges(op) && !isa_and_present<PadOp>(op) &&
        !(widening && isHalf(elementOf(widening.getInput().getType())) && !widening.getBits()))
      break;
    if (auto permute = dyn_cast<PermuteOp>(op)) {
      roles = applyPermutation(roles, invertPermutationVector(permute.getAxes()));
    } else if (auto expand = dyn_cast<ExpandOp>(op)) {
      roles =
          llvm::map_to_vector(expand.getAxes(), [&](int64_t axis) { return source.roles[axis]; });
    } else if (auto window = dyn_cast<WindowOp>(op)) {
      Role &along = roles[window.getAxis()];
      along = roles.back() == Role::Summed && along == Role::Kept ? Role::Slides
                                                                  : std::max(along, roles.back());
      roles.pop_back();
    } else if (isa<ReshapeOp>(op)) {
      roles = beforeReshape(shapeOf(op->getOperand(0)), shapeOf(value), roles);
    }
    value = op->getOperand(0);
  }
  return source;
}

/// The axis that should be last, if the source is an image whose channels come first.
std::optional<int64_t> findChannels(const Viewed &source, bool isMatmul) {
  ArrayRef<int64_t> shape = shapeOf(source.value);
  ArrayRef<Role> roles = source.roles;
  const Role *slides = llvm::find(roles, Role::Slides);
  int64_t axis =
      isMatmul ? llvm::find(roles, Role::Summed) - roles.begin() : slides - roles.begin() - 1;
  // Without a matmul, a copy of an argument would cost more than any layout gains.
  if (llvm::count(roles, Role::Summed) != isMatmul || axis < 0 ||
      (!isMatmul && (slides == roles.end() || isa<BlockArgument>(source.value))))
    return std::nullopt;
  int64_t after =
      llvm::count_if(shape.drop_front(axis + 1), [](int64_t size) { return size != 1; });
  bool isImage =
      after > 1 || (after == 1 && llvm::is_contained(roles.drop_front(axis), Role::Slides));
  return isImage && shape[axis] >= kFewestChannels ? std::optional(axis) : std::nullopt;
}

/// Whether the product is a matmul, whose other factor is the same for all pixels of `factor`.
bool hasPixelsAsRows(MulOp product, Value factor, const Viewed &source, int64_t channels) {
  auto own = factor.getDefiningOp<ExpandOp>();
  auto other =
      (factor == product.getLhs() ? product.getRhs() : product.getLhs()).getDefiningOp<ExpandOp>();
  if (!own || !other || !isFloat(elementOf(product.getType())))
    return false;
  SmallVector<Role> rows;
  for (auto [axis, size] : llvm::enumerate(product.getType().getShape()))
    rows.push_back(size != 1 && !llvm::is_contained(other.getAxes(), axis) ? Role::Summed
                                                                           : Role::Kept);
  rows = findSource({factor, rows}).roles;
  return llvm::all_of(llvm::seq(channels + 1, std::ssize(rows)), [&](int64_t axis) {
    return rows[axis] != Role::Kept || shapeOf(source.value)[axis] == 1;
  });
}

/// Whether the use needs the buffer in the order that the program gave it.
bool needsOwnOrder(Operation *user) {
  return isa<func::ReturnOp, ScatterOp, tensor::DimOp>(user) ||
         (isa<ReshapeOp, ContiguousOp>(user) && llvm::any_of(user->getUsers(), [](Operation *next) {
            return !isa<tensor::DimOp>(next) && needsOwnOrder(next);
          }));
}

} // namespace

PermuteOp passChannelsLast(Value image, int64_t channels) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shapeOf(image))));
  std::rotate(order.begin() + channels, order.begin() + channels + 1, order.end());
  ImplicitLocOpBuilder builder(image.getLoc(), image.getContext());
  builder.setInsertionPointAfterValue(image);
  auto relaid = PermuteOp::create(builder, image, order);
  image.replaceUsesWithIf(
      PermuteOp::create(builder, relaid, invertPermutationVector(order)),
      [&](OpOperand &use) { return use.getOwner() != relaid && !needsOwnOrder(use.getOwner()); });
  return relaid;
}

PadOp passAlignedRows(Value matrix) {
  constexpr int64_t kShortestRow = 1024;
  ArrayRef<int64_t> shape = shapeOf(matrix);
  int64_t bytes = bytesOf(elementOf(matrix.getType()));
  if (shape.size() < 2 || shape.back() < kShortestRow || shape.back() * bytes % kVectorBytes == 0)
    return {};
  ImplicitLocOpBuilder builder(matrix.getLoc(), matrix.getContext());
  builder.setInsertionPointAfterValue(matrix);
  SizeResolver resolver(builder);
  SmallVector<int64_t> zeros(shape.size()), high = zeros;
  high.back() = llvm::alignTo(shape.back(), kLineBytes / bytes) - shape.back();
  auto pad = PadOp::create(builder, matrix, scalarOf(builder, getElementTypeOrSelf(matrix), 0),
                           ValueRange(), ValueRange(), zeros, high);
  Value rows = SliceOp::create(builder, matrix.getType(), pad, {}, zeros,
                               SmallVector<int64_t>(shape.size(), 1),
                               dynamicSizes(builder, resolver, matrix));
  matrix.replaceUsesWithIf(rows, [&](OpOperand &use) {
    return use.getOwner() != pad && !needsOwnOrder(use.getOwner());
  });
  return pad;
}

llvm::MapVector<Value, int64_t> findImages(func::FuncOp function,
                                           const DenseSet<Operation *> &fixed) {
  llvm::MapVector<Value, int64_t> images;
  bool hasMatmul = false;
  for (Operation &op : function.front()) {
    if (!isa<SumReduceOp, MaxReduceOp>(op) || fixed.contains(&op))
      continue;
    Value terms = op.getOperand(0);
    SmallVector<Role> roles(shapeOf(terms).size(), Role::Kept);
    for (int64_t axis :
         isa<SumReduceOp>(op) ? cast<SumReduceOp>(op).getAxes() : cast<MaxReduceOp>(op).getAxes())
      roles[axis] = shapeOf(terms)[axis] == 1 ? Role::Kept : Role::Summed;
    auto product = terms.getDefiningOp<MulOp>();
    for (Value factor : product ? sourcesOf(product) : SmallVector<Value>{terms}) {
      Viewed source = findSource({factor, roles});
      bool isMatmul = llvm::is_contained(source.roles, Role::Summed);
      if (std::optional<int64_t> channels = findChannels(source, isMatmul);
          channels &&
          (!isMatmul || (product && hasPixelsAsRows(product, factor, source, *channels)))) {
        images.insert({source.value, *channels});
        hasMatmul |= isMatmul;
      }
    }
  }
  return hasMatmul ? images : decltype(images)();
}

namespace {

/// Rows of a table that are only read across, as a bias for each head is, may be stored that way.
void offerTransposedRows(GatherOp gather) {
  auto permute = gather->hasOneUse() ? dyn_cast<PermuteOp>(*gather->user_begin()) : PermuteOp();
  if (permute && permute.getAxes().back() != permute.getType().getRank() - 1)
    permute->setDiscardableAttr(search::relaidAttrName, UnitAttr::get(gather.getContext()));
}

void offerLayouts(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  for (GatherOp gather : function.getOps<GatherOp>())
    if (!fixed.contains(gather))
      offerTransposedRows(gather);
  llvm::MapVector<Value, int64_t> images = findImages(function, fixed);
  // An image that is returned with its channels last has that buffer anyway.
  SmallVector<PermuteOp> returned;
  for (Value result : function.front().getTerminator()->getOperands())
    if (auto permute = result.getDefiningOp<PermuteOp>();
        permute && permute.getAxes().size() > 3 && permute.getInput().getDefiningOp() &&
        !permute.getInput().hasOneUse() && permute.getAxes().back() == 1 &&
        llvm::is_sorted(permute.getAxes().drop_back()) &&
        images.insert({permute.getInput(), 1}).second)
      returned.push_back(permute);
  for (auto [image, channels] : images) {
    if (llvm::any_of(image.getUsers(), [&](Operation *user) { return fixed.contains(user); }))
      continue;
    auto *twin = llvm::find_if(returned, [&](PermuteOp each) { return each.getInput() == image; });
    PermuteOp relaid = passChannelsLast(image, channels);
    relaid->setDiscardableAttr(search::relaidAttrName, UnitAttr::get(image.getContext()));
    if (twin != returned.end()) {
      twin->replaceAllUsesWith(relaid.getResult());
      twin->erase();
      returned.erase(twin);
    }
  }
}

struct LuminalOfferLayouts : luminal::impl::LuminalOfferLayoutsBase<LuminalOfferLayouts> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), offerLayouts)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
