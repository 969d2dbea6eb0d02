// Luminal's ops are pure, so each waits until a foreign op, or another block, needs its value. An
// island is then all that this value still needs. A check waits for the next foreign op that has an
// effect. Foreign ops never move.
#include "Prepare.h"

#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace luminal::detail {
namespace {

/// A longer chain of views, or of arithmetic on sizes, is cut here.
constexpr int kMostCloned = 64;

/// Whether the value is better made again than stored: it is a view, or as large as a broadcast.
bool isCheap(Operation *op, int depth = 0) {
  if (!isLuminalOp(op) || depth == kMostCloned)
    return false;
  if (isa<ExpandOp, IotaOp, RandomOp, PermuteOp, ReshapeOp, SliceOp, WindowOp>(op))
    return true;
  return isa<MulOp, CastOp>(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
           Operation *source = operand.getDefiningOp();
           return isa_and_present<ExpandOp, WindowOp, CastOp>(source) && isCheap(source, depth + 1);
         });
}

/// The ops that an island's function is made of, and what it takes.
class Island {
public:
  /// `ops` are in their block's order.
  explicit Island(ArrayRef<Operation *> ops) {
    DenseSet<Operation *> inside(llvm::from_range, ops);
    auto isOutside = [&](Value value) { return !inside.contains(value.getDefiningOp()); };
    // Tensors first, since the sizes of those that it takes need not be passed.
    for (bool takesTensors : {true, false})
      for (Operation *op : ops)
        for (Value operand : llvm::make_filter_range(op->getOperands(), isOutside))
          if (isa<TensorType>(operand.getType()) == takesTensors)
            obtain(operand, 0);
    body.insert_range(ops);
  }

  SetVector<Value> inputs;
  SetVector<Operation *> body;

private:
  /// Constants and sizes are copied in, so that the search sees which sizes are equal.
  bool isCopied(Operation *op) const {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return isa<IntegerAttr, DenseElementsAttr, DenseResourceElementsAttr>(constant.getValue());
    if (auto dim = dyn_cast<tensor::DimOp>(op))
      return inputs.contains(dim.getSource()) && dim.getConstantIndex();
    if (auto scalar = dyn_cast<tensor::FromElementsOp>(op))
      return scalar.getType().getRank() == 0 && scalar.getType().getElementType().isInteger();
    return isIntegerArithmetic(op);
  }

  void obtain(Value value, int depth) {
    Operation *op = value.getDefiningOp();
    if (inputs.contains(value) || body.contains(op))
      return;
    if (!op || !isCopied(op) || (depth >= kMostCloned && op->getNumOperands() > 0)) {
      inputs.insert(value);
      return;
    }
    for (Value operand : op->getOperands())
      obtain(operand, depth + 1);
    body.insert(op);
  }
};

class Outliner : OpBuilder::Listener {
public:
  Outliner(Operation *root, SymbolTable &symbols) : root(root), symbols(symbols) {}

  void run() {
    SmallVector<Block *> blocks = findBlocks();
    for (Block *block : blocks)
      resolveSizes(*block);
    for (Block *block : blocks)
      for (Operation &op : *block)
        if (isLuminalOp(&op))
          bringCheapOperands(&op, 0);
    for (Block *block : blocks)
      eraseUnusedLuminalOps(*block);
    for (Block *block : blocks)
      outline(*block);
    while (!leftBehind.empty())
      if (Operation *op = leftBehind.pop_back_val(); op->use_empty()) {
        for (Value operand : op->getOperands())
          if (copied.contains(operand.getDefiningOp()))
            leftBehind.insert(operand.getDefiningOp());
        op->erase();
      }
  }

private:
  /// A call cannot name a function from inside another table of symbols.
  SmallVector<Block *> findBlocks() const {
    SetVector<Block *> blocks;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op != root && isLuminalOp(op))
        blocks.insert(op->getBlock());
      return op->hasTrait<OpTrait::SymbolTable>() ? WalkResult::skip() : WalkResult::advance();
    });
    return blocks.takeVector();
  }

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override { leave(op); }

  /// It goes at the end if nothing uses it then.
  void leave(Operation *op) {
    copied.insert(op);
    leftBehind.insert(op);
  }

  /// To ask for a value's size is not to need the value.
  void resolveSizes(Block &block) {
    OpBuilder builder(root->getContext(), this);
    SizeResolver resolver(builder);
    for (Operation &op : block) {
      if (!isLuminalOp(&op) || isa<CheckOp>(op))
        continue;
      builder.setInsertionPoint(&op);
      SmallVector<OpFoldResult> sizes = resolver.getSizes(op.getResult(0));
      for (Operation *user : llvm::to_vector(op.getUsers())) {
        auto dim = dyn_cast<tensor::DimOp>(user);
        int64_t axis = dim ? dim.getConstantIndex().value_or(-1) : -1;
        if (axis < 0 || axis >= std::ssize(sizes))
          continue;
        dim.replaceAllUsesWith(getValueOrCreateConstantIndexOp(builder, dim.getLoc(), sizes[axis]));
        leftBehind.remove(dim);
        copied.erase(dim);
        dim->erase();
      }
    }
  }

  /// An exact product's `recip` must never become a call's result.
  static bool needsOwnCopy(OpOperand &operand) {
    auto product = dyn_cast<MulOp>(operand.getOwner());
    return product && product.getExact() && operand.getOperandNumber() == 1;
  }

  void bringCheapOperands(Operation *op, int depth) {
    for (OpOperand &operand : op->getOpOperands())
      if (Operation *source = operand.get().getDefiningOp();
          needsOwnCopy(operand) ||
          (isCheap(source) && source->getBlock() != op->getBlock() && depth < kMostCloned)) {
        Operation *copy = OpBuilder(op).clone(*source);
        operand.set(copy->getResult(0));
        bringCheapOperands(copy, depth + 1);
      }
  }

  void eraseUnusedLuminalOps(Block &block) const {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (isLuminalOp(&op) && op.use_empty() && (!isa<CheckOp>(op) || done.contains(&op)))
        op.erase();
  }

  /// The foreign op of `block`, or null for its end, before which `use` needs its value.
  static std::optional<Operation *> deadlineOf(OpOperand &use, Block &block) {
    Operation *user = block.findAncestorOpInBlock(*use.getOwner());
    if (isLuminalOp(user))
      return std::nullopt;
    return user || !block.mightHaveTerminator() ? user : &block.back();
  }

  void outline(Block &block) {
    DenseMap<Operation *, SetVector<Operation *>> neededBefore;
    SmallVector<Operation *> deadlines, checks;
    for (Operation &op : block) {
      if (!isLuminalOp(&op)) {
        deadlines.push_back(&op);
        if (op.mightHaveTrait<OpTrait::IsTerminator>() || !isMemoryEffectFree(&op))
          neededBefore[&op].insert_range(std::exchange(checks, {}));
        continue;
      }
      if (isa<CheckOp>(op))
        checks.push_back(&op);
      for (OpOperand &use : op.getUses())
        if (std::optional<Operation *> deadline = deadlineOf(use, block))
          neededBefore[*deadline].insert(&op);
    }
    deadlines.push_back(nullptr);
    neededBefore[nullptr].insert_range(checks);
    for (Operation *deadline : deadlines) {
      SetVector<Operation *> needed = neededBefore.lookup(deadline);
      needed.remove_if([&](Operation *op) { return done.contains(op); });
      if (!needed.empty())
        outline(needed, block, deadline);
    }
    eraseUnusedLuminalOps(block);
    done.clear();
  }

  void outline(const SetVector<Operation *> &needed, Block &block, Operation *deadline) {
    SetVector<Operation *> slice = needed;
    for (size_t next = 0; next < slice.size(); ++next)
      for (Value operand : slice[next]->getOperands())
        if (Operation *source = operand.getDefiningOp();
            isLuminalOp(source) && source->getBlock() == &block)
          slice.insert(source);
    auto ops = llvm::to_vector(slice);
    llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });

    // What others still use becomes a result, unless they can make it again.
    SetVector<Value> results;
    for (Operation *op : llvm::reverse(ops)) {
      bool isUsedLater =
          llvm::any_of(op->getUsers(), [&](Operation *user) { return !done.contains(user); });
      if (isUsedLater && !needed.contains(op) && isCheap(op))
        continue;
      done.insert(op);
      if (isUsedLater)
        results.insert(op->getResult(0));
    }

    Island island(ops);
    OpBuilder builder(&block, deadline ? deadline->getIterator() : block.end());
    func::FuncOp function = buildFunction(island, results.getArrayRef(), ops.back()->getLoc());
    auto call =
        func::CallOp::create(builder, function.getLoc(), function, island.inputs.getArrayRef());
    for (OpResult result : call.getResults())
      Value(results[result.getResultNumber()]).replaceAllUsesWith(result);
    for (Operation *op : island.body)
      if (!isLuminalOp(op))
        leave(op);
  }

  func::FuncOp buildFunction(const Island &island, ValueRange results, Location loc) {
    ImplicitLocOpBuilder builder(loc, root->getContext());
    ValueRange inputs = island.inputs.getArrayRef();
    auto name = root->getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
    auto function =
        func::FuncOp::create(builder, (name ? name.getValue() : "luminal").str() + "_graph",
                             builder.getFunctionType(inputs.getTypes(), results.getTypes()));
    function.setPrivate();
    function->setAttr(graphAttrName, builder.getUnitAttr());
    symbols.insert(function, root->getIterator());
    builder.setInsertionPointToStart(function.addEntryBlock());
    IRMapping mapping;
    for (auto [input, argument] : llvm::zip(inputs, function.getArguments())) {
      argument.setLoc(input.getLoc());
      mapping.map(input, argument);
    }
    for (Operation *op : island.body)
      builder.clone(*op, mapping);
    func::ReturnOp::create(
        builder, llvm::map_to_vector(results, [&](Value v) { return mapping.lookup(v); }));
    return function;
  }

  Operation *root;
  SymbolTable &symbols;
  /// The luminal ops of the current block that no later island needs.
  DenseSet<Operation *> done;
  /// Arithmetic and constants that islands have copies of, or that were made for their sizes.
  DenseSet<Operation *> copied;
  SetVector<Operation *> leftBehind;
};

} // namespace

void outlineIslands(Operation *root, SymbolTable &symbols) { Outliner(root, symbols).run(); }

} // namespace luminal::detail
