// --luminal-lay-out: gives every tile a register layout, and moves tiles through shared memory.
//
// Reductions, products and loop-carried values are anchors: they have the schedule's home layout.
// Everything else is made anew in each layout that a user asks for, back to the loads.
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALLAYOUT
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

namespace {

/// Each takes 128 of the 4096 bytes that a kernel's parameters may have.
constexpr int kMostTensorMaps = 12;

class LayoutAssigner {
public:
  explicit LayoutAssigner(KernelOp kernel) : kernel(kernel), schedule(kernel.readSchedule()) {}

  void run() {
    visit(*kernel.getBody());
    kernel.setForm(Form::LaidOut);
    eraseDeadOps(*kernel.getBody());
    if (schedule.warpgroups)
      chooseBulkLoads();
    kernel.walk(chooseSwizzles);
  }

private:
  RankedTensorType typeIn(Value value, const Layout &layout) {
    return tileType(getElementTypeOrSelf(value), axesOf(value), schedule.tile, layout);
  }

  Layout homeOf(Value value) { return schedule.home(axesOf(value)); }

  void assign(OpOperand &operand, const Layout &layout) {
    operand.set(inLayout(operand.get(), layout));
  }

  void anchor(Value value) {
    value.setType(typeIn(value, homeOf(value)));
    anchors[value] = value;
  }

  Value allocate(Value like, int inner, int slots = 1) {
    Type element = getElementTypeOrSelf(like);
    auto builder = OpBuilder::atBlockBegin(kernel.getBody());
    SharedLayout layout{axesOf(like), schedule.tile, storageBytes(element), inner};
    return SharedOp::create(builder, like.getLoc(), bufferType(element, layout, slots), nullptr);
  }

  /// Writes a tile that has its layout to a new buffer, as soon as it exists.
  Value share(Value value, int inner, bool async = false) {
    Value buffer = allocate(value, inner);
    OpBuilder builder(kernel.getContext());
    builder.setInsertionPointAfterValue(value);
    lastWrite[buffer] =
        WriteOp::create(builder, value.getLoc(), value, buffer, Value(), async, false, false);
    return buffer;
  }

  /// `share`, contiguous along the axis where the writers hold the longest runs.
  Value share(Value value) {
    int inner = -1;
    for (int axis : axesOf(value))
      if (inner < 0 || schedule.tile[inner] == 1 ||
          (schedule.tile[axis] > 1 && layoutOf(value).contiguity(axis, schedule.tile) >=
                                          layoutOf(value).contiguity(inner, schedule.tile)))
        inner = axis;
    return share(value, inner);
  }

  Value read(Value buffer, Value like, const Layout &layout) {
    OpBuilder builder(kernel.getContext());
    builder.setInsertionPointAfter(lastWrite[buffer]);
    return ReadOp::create(builder, like.getLoc(), typeIn(like, layout), buffer, Value(), false);
  }

  /// Makes `operand`'s owner read the buffer itself: in `layout`, or without one in place.
  void readAtUse(OpOperand &operand, Value buffer, std::optional<Layout> layout = {}) {
    OpBuilder builder(operand.getOwner());
    operand.set(ReadOp::create(builder, operand.get().getLoc(),
                               typeIn(operand.get(), layout.value_or(Layout())), buffer, Value(),
                               !layout));
  }

  Value remake(Value value, const Layout &layout) {
    Operation *op = value.getDefiningOp();
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return isKernelTensor(operand.getType()) ? inLayout(operand, layout) : operand;
    });
    OpBuilder builder(op);
    return rebuild(builder, op, operands, typeIn(value, layout))->getResult(0);
  }

  Value stage(LoadOp load) {
    if (Value known = buffers.lookup(load))
      return known;
    AccessPattern pattern = patternOf(load);
    Value buffer =
        share(remake(load, pattern.copyLayout(schedule)), pattern.stagingAxis(schedule.tile),
              pattern.copiesAsynchronously(schedule));
    return buffers[load] = buffer;
  }

  /// Whether `value` is an anchor, or pointwise work on one of its size. That work is done at home,
  /// where each element has one owner, and only its result moves.
  bool followsAnchor(Value value) {
    if (anchors.contains(value))
      return true;
    if (auto known = following.find(value); known != following.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    bool follows =
        op && !isa<ExpandOp, MappedOp>(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
          return isKernelTensor(operand.getType()) && followsAnchor(operand);
        });
    return following[value] = follows;
  }

  Value inLayout(Value value, Layout layout) {
    layout = layout.restrictedTo(axesOf(value));
    std::pair<Value, Type> key(value, typeIn(value, layout));
    if (Value known = made.lookup(key))
      return known;
    Value result = anchors.lookup(value);
    auto load = value.getDefiningOp<LoadOp>();
    if (layout != homeOf(value) && followsAnchor(value)) {
      if (!buffers.contains(value))
        buffers.try_emplace(value, share(inLayout(value, homeOf(value))));
      result = read(buffers[value], value, layout);
    } else if (load && patternOf(load).needsStaging(layout, schedule, true)) {
      result = read(stage(load), value, layout);
    } else if (!result) {
      result = remake(value, layout);
    }
    return made[key] = result;
  }

  /// Thread-local totals become whole ones. A total that only its loop reads is combined once,
  /// after the loop.
  void combine(Operation *step, Reduction kind, unsigned threads) {
    Value partial = step->getResult(0);
    anchor(partial);
    if (!threads)
      return;
    if (partial.hasOneUse() && isa<scf::YieldOp>(*partial.user_begin()))
      partial = step->getParentOp()->getResult(partial.use_begin()->getOperandNumber());
    int warps = 1 << std::popcount(threads >> kLaneBits);
    AxisSet axes = axesOf(partial);
    Value scratch = warps > 1 ? allocate(partial, axes.empty() ? -1 : axes.last(), warps) : Value();
    OpBuilder builder(kernel.getContext());
    builder.setInsertionPointAfterValue(partial);
    anchors[partial] = CombineOp::create(builder, partial.getLoc(), partial.getType(), kind,
                                         partial, threads, scratch);
  }

  void visit(ReduceOp reduce) {
    int axis = reducedAxis(reduce.getInput(), reduce);
    Layout layout = schedule.reducing(axesOf(reduce), axis);
    assign(reduce.getInputMutable(), layout);
    assign(reduce.getTotalMutable(), layout);
    combine(reduce, reduce.getKind(), layout.threadBitsOn(axis));
  }

  void assignFragment(OpOperand &operand, const Layout &layout) {
    if (schedule.opaque)
      return assignOpaque(operand, layout);
    Value value = operand.get();
    Operation *mma = operand.getOwner();
    if (!schedule.keepInShared || value.getParentBlock() == mma->getBlock())
      return assign(operand, layout);
    auto load = value.getDefiningOp<LoadOp>();
    readAtUse(operand, load ? stage(load) : share(inLayout(value, layout)), layout);
  }

  /// Warpgroups read an operand where it lies. One that is computed goes there from `layout`.
  void assignInPlace(OpOperand &operand, const Layout &layout) {
    Value value = operand.get();
    if (auto load = value.getDefiningOp<LoadOp>())
      return readAtUse(operand, stage(load));
    if (!buffers.contains(value))
      buffers.try_emplace(value,
                          share(inLayout(value, followsAnchor(value) ? homeOf(value) : layout)));
    readAtUse(operand, buffers[value]);
  }

  /// The first load of the same size that `value` is pointwise work on.
  static LoadOp findLoadUnder(Value value, DenseSet<Value> &seen) {
    Operation *op = value.getDefiningOp();
    if (isa<ExpandOp, MappedOp>(op) || !seen.insert(value).second)
      return dyn_cast<LoadOp>(op);
    for (Value operand : op->getOperands())
      if (LoadOp load = isKernelTensor(operand.getType()) ? findLoadUnder(operand, seen) : LoadOp())
        return load;
    return {};
  }

  /// Opaque matrices come only from shared memory and cannot be converted, so an operand goes there
  /// finished: from its home, or from the layout that suits its load.
  Value shareOperand(Value value, int k) {
    if (followsAnchor(value))
      return share(inLayout(value, homeOf(value)));
    DenseSet<Value> seen;
    LoadOp load = findLoadUnder(value, seen);
    if (!load)
      return share(inLayout(value, spreadOperand(schedule, axesOf(value), k)), k);
    AccessPattern pattern = patternOf(load);
    return share(inLayout(value, pattern.wideningLayout(schedule)),
                 pattern.stagingAxis(schedule.tile));
  }

  void assignOpaque(OpOperand &operand, const Layout &layout) {
    Value value = operand.get(), &buffer = operandBuffers[value];
    if (!buffer)
      buffer = shareOperand(value, layout.moves[0].axis);
    if (schedule.keepInShared || value.getParentBlock() == operand.getOwner()->getBlock())
      readAtUse(operand, buffer, layout);
    else
      operand.set(read(buffer, value, layout));
  }

  void visit(MmaOp mma) {
    // The verifier has seen that they match.
    Fragments fragments = matchFragments(schedule, axesOf(mma.getLhs()), axesOf(mma.getRhs()),
                                         reducedAxis(mma.getLhs(), mma))
                              .value_or(Fragments());
    Value lhs = mma.getLhs(), rhs = mma.getRhs();
    bool grouped = usesWarpgroups(schedule, fragments, storageBytes(getElementTypeOrSelf(lhs)));
    if (grouped && (lhs.getDefiningOp<LoadOp>() ||
                    (schedule.keepInShared && lhs.getParentBlock() != mma->getBlock())))
      assignInPlace(mma.getLhsMutable(), fragments.lhs);
    else
      assignFragment(mma.getLhsMutable(), fragments.lhs);
    if (grouped)
      assignInPlace(mma.getRhsMutable(), spreadOperand(schedule, axesOf(rhs), fragments.k));
    else
      assignFragment(mma.getRhsMutable(), fragments.rhs);
    assign(mma.getTotalMutable(), homeOf(mma));
    combine(mma, Reduction::Sum, fragments.lhs.threadBitsOn(fragments.k) & ~kLaneMask);
  }

  void visit(StoreOp store) {
    Layout layout = homeOf(store.getValue());
    assign(store.getValueMutable(), layout);
    if (AccessPattern pattern = patternOf(store); pattern.needsStaging(layout, schedule, false)) {
      layout = pattern.copyLayout(schedule);
      Value buffer = share(store.getValue(), pattern.stagingAxis(schedule.tile));
      // A constant's tile may stand far earlier than its store.
      lastWrite[buffer]->moveBefore(store);
      if (schedule.warpgroups && isBulkCopy(store, buffer))
        readAtUse(store.getValueMutable(), buffer);
      else
        store.getValueMutable().assign(read(buffer, store.getValue(), layout));
    }
    for (OpOperand &index : store.getIndicesMutable())
      assign(index, layout);
  }

  void visit(scf::ForOp loop) {
    for (OpOperand &initial : loop.getInitArgsMutable())
      assign(initial, homeOf(initial.get()));
    llvm::for_each(loop.getRegionIterArgs(), [&](Value carried) { anchor(carried); });
    llvm::for_each(loop.getResults(), [&](Value result) { anchor(result); });
    visit(*loop.getBody());
    for (OpOperand &yielded : loop.getBody()->getTerminator()->getOpOperands())
      assign(yielded, homeOf(yielded.get()));
  }

  void visit(ScalarOp scalar) { assign(scalar.getTileMutable(), Layout()); }

  void visit(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      llvm::TypeSwitch<Operation *>(op).Case<ReduceOp, MmaOp, StoreOp, ScalarOp, scf::ForOp>(
          [&](auto anchored) { visit(anchored); });
  }

  bool isBulkCopy(MappedOp access, Value buffer) {
    std::optional<TensorCopy> copy = tensorCopyOf(access);
    return copy && copy->inner() == sharedLayoutOf(buffer).inner && ++tensorMaps <= kMostTensorMaps;
  }

  /// A producer's buffer is never free for another, so it fetches only what loops and products
  /// read.
  void chooseBulkLoads() {
    kernel.walk([&](WriteOp write) {
      auto load = write.getValue().getDefiningOp<LoadOp>();
      if (load && load->hasOneUse() && load.getIndices().empty() &&
          (isa<scf::ForOp>(write->getParentOp()) || isReadInPlaceBy<MmaOp>(write.getBuffer())) &&
          !isReadInPlaceBy<StoreOp>(write.getBuffer()) && isBulkCopy(load, write.getBuffer())) {
        write.setAsync(false);
        write.setBulk(true);
      }
    });
  }

  template <typename User>
  static bool isReadInPlaceBy(Value buffer) {
    return llvm::any_of(buffer.getUsers(), [](Operation *user) {
      return isa<ReadOp>(user) && asInPlace(user->getResult(0)) && isa<User>(*user->user_begin());
    });
  }

  static void chooseSwizzles(SharedOp shared) {
    SharedLayout layout = sharedLayoutOf(shared);
    std::vector<SharedLayout::Phase> phases;
    bool meetsHardware = isReadInPlace(shared);
    for (Operation *user : shared->getUsers()) {
      if (isa<ReadOp>(user) && isOpaqueOperand(user->getResult(0)))
        return;
      auto write = dyn_cast<WriteOp>(user);
      meetsHardware |= write && write.getBulk();
      Layout threads = layoutOf(write ? user->getOperand(0) : user->getResult(0));
      Schedule schedule = user->getParentOfType<KernelOp>().readSchedule();
      bool movesMatrices = write ? schedule.warpgroups : !schedule.opaque;
      if (auto matrix = matchMatrixRead(threads, layout); matrix && movesMatrices)
        phases.push_back({{matrix->rows.begin(), matrix->rows.end()}, kVectorBytes});
      else
        phases.push_back(layout.phaseOf(threads));
    }
    if (meetsHardware)
      layout.useHardwareSwizzles();
    else
      layout.chooseSwizzles(phases);
    shared.getBuffer().setType(
        bufferType(shared.getType().getElementType(), layout, countSlots(shared)));
  }

  KernelOp kernel;
  Schedule schedule;
  /// Each anchor's finished value.
  DenseMap<Value, Value> anchors;
  DenseMap<std::pair<Value, Type>, Value> made;
  DenseMap<Value, bool> following;
  DenseMap<Value, Value> buffers, operandBuffers;
  DenseMap<Value, Operation *> lastWrite;
  int tensorMaps = 0;
};

struct LuminalLayOut : luminal::impl::LuminalLayOutBase<LuminalLayOut> {
  void runOnOperation() override {
    auto layOut = [](KernelOp kernel) {
      LayoutAssigner(kernel).run();
      return success();
    };
    if (failed(forEachKernel(getOperation(), Form::Tiled, layOut)))
      signalPassFailure();
  }
};

} // namespace
