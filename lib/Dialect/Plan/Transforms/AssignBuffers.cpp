// Decides which tensors share a buffer, and where a copy is needed.
#include "Placement.h"

#include "Luminal/Dialect/Luminal/Luminal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace luminal::plan::detail {

Value aliasedTensor(Operation *op) {
  return isa<luminal::ReshapeOp, tensor::CastOp>(op) ? op->getOperand(0) : Value();
}

static SmallVector<Value> tensorsOf(Operation *launch) {
  return llvm::filter_to_vector(ValueRange(launch->getOperands()),
                                [](Value operand) { return isa<TensorType>(operand.getType()); });
}

SmallVector<Value> outputsOf(Operation *launch) {
  return llvm::to_vector(ArrayRef<Value>(tensorsOf(launch)).take_back(launch->getNumResults()));
}

namespace {

using Kind = Buffer::Kind;

class BufferAssigner {
public:
  explicit BufferAssigner(func::FuncOp function) : function(function) {}

  BufferAssignment run() && {
    assignment.donors.resize(function.getNumResults());
    for (BlockArgument argument : function.getArguments()) {
      Buffer *buffer = homes[argument] = create(Kind::Argument, argument);
      if (auto result =
              function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), donatedToAttrName)) {
        assignment.donors[result.getInt()] = argument;
        donated.insert(buffer);
      }
    }
    findLastUses();
    for (Operation &op : function.getOps())
      if (isa<LaunchOp, CublasOp>(op))
        assignLaunch(&op);
    assignResults(function.front().getTerminator());
    for (CheckOp check : function.getOps<CheckOp>())
      assignLaunch(check);
    return std::move(assignment);
  }

private:
  /// The value that first held this tensor's elements, before any reshape.
  Value originOf(Value tensor) const { return origins.lookup_or(tensor, tensor); }

  void findLastUses() {
    for (Operation &op : function.getOps()) {
      if (Value source = aliasedTensor(&op))
        origins.try_emplace(op.getResult(0), originOf(source));
      else if (isa<LaunchOp, CublasOp, CheckOp, func::ReturnOp>(op))
        for (Value operand : op.getOperands())
          lastUses[originOf(operand)] = &op;
    }
  }

  Buffer *create(Kind kind, Value tensor) {
    return &assignment.buffers.emplace_back(Buffer{kind, tensor});
  }

  Buffer *homeOf(Value tensor) {
    Value origin = originOf(tensor);
    Buffer *&home = homes[origin];
    if (!home)
      home = create(origin.getDefiningOp<arith::ConstantOp>() ? Kind::Constant : Kind::Temporary,
                    origin);
    return home;
  }

  void addStep(Operation *launch, ArrayRef<Buffer *> buffers, Location location) {
    for (Buffer *buffer : buffers) {
      buffer->last = std::ssize(assignment.steps);
      if (buffer->first < 0)
        buffer->first = buffer->last;
    }
    assignment.steps.push_back({launch, llvm::to_vector<6>(buffers), location});
  }

  Buffer *copyToNew(Buffer *source, Kind kind, Location location) {
    Buffer *target = create(kind, source->tensor);
    addStep({}, {source, target}, location);
    return target;
  }

  void assignLaunch(Operation *launch) {
    SmallVector<Buffer *> buffers;
    SmallVector<Value> tensors = tensorsOf(launch);
    for (Value input : ArrayRef(tensors).drop_back(launch->getNumResults()))
      buffers.push_back(homeOf(input));
    for (auto [output, result] : llvm::zip(outputsOf(launch), launch->getResults())) {
      Buffer *buffer = nullptr;
      // Each use of an empty tensor is a buffer of its own, even if CSE merged the ops.
      if (originOf(output).getDefiningOp<tensor::EmptyOp>()) {
        buffer = create(Kind::Temporary, output);
      } else {
        buffer = homeOf(output);
        bool writable = buffer->kind == Kind::Temporary || donated.contains(buffer);
        if (!writable || lastUses[originOf(output)] != launch || is_contained(buffers, buffer))
          buffer = copyToNew(buffer, Kind::Temporary, launch->getLoc());
      }
      buffers.push_back(homes[result] = buffer);
    }
    addStep(launch, buffers, launch->getLoc());
  }

  void assignResults(Operation *terminator) {
    Location location = terminator->getLoc();
    SmallVector<Buffer *> sources =
        llvm::map_to_vector(terminator->getOperands(), [&](Value value) { return homeOf(value); });
    DenseSet<Buffer *> returned(llvm::from_range, sources);
    SmallVector<unsigned> copiesIntoDonors;
    for (auto [index, source] : llvm::enumerate(sources)) {
      Buffer *donor = assignment.donors[index] ? homeOf(assignment.donors[index]) : nullptr;
      if (source == donor)
        continue;
      // A temporary becomes the result itself; in a donor, only once nothing reads the donor.
      if (source->kind == Kind::Temporary &&
          (!donor || (donor->last < source->first && !returned.contains(donor)))) {
        source->kind = Kind::Result;
        source->result = index;
      } else if (!donor) {
        copyToNew(source, Kind::Result, location)->result = index;
      } else {
        // Two donated arguments may be changing places.
        if (donated.contains(source))
          source = copyToNew(source, Kind::Temporary, location);
        copiesIntoDonors.push_back(index);
      }
    }
    // These come last, since the other results may need a donor's old contents.
    for (unsigned index : copiesIntoDonors)
      copyToNew(sources[index], Kind::Result, location)->result = index;
  }

  func::FuncOp function;
  BufferAssignment assignment;
  DenseMap<Value, Value> origins;
  /// Both are keyed by origin.
  DenseMap<Value, Operation *> lastUses;
  DenseMap<Value, Buffer *> homes;
  DenseSet<Buffer *> donated;
};

} // namespace

BufferAssignment assignBuffers(func::FuncOp function) { return BufferAssigner(function).run(); }

} // namespace luminal::plan::detail
