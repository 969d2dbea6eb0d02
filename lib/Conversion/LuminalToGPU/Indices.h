// One thread's index arithmetic.
//
// An axis is `tile number * tile size + the thread's start + the register's position`. Putting
// that into a map and simplifying leaves, for most maps, one sum that all of a thread's registers
// share and a constant for each, which instructions take as an immediate.
#ifndef LUMINAL_LIB_CONVERSION_LUMINALTOGPU_INDICES_H
#define LUMINAL_LIB_CONVERSION_LUMINALTOGPU_INDICES_H

#include "Luminal/Conversion/Scalars.h"
#include "Luminal/Kernel/Index.h"

namespace luminal::lowering {

class Indices {
public:
  /// `sizes` are the kernel's i64 parameters. The builder is at the start of the function.
  /// `thread` is null unless a launcher gives the thread its number.
  Indices(Builder &builder, tile::KernelOp kernel, mlir::ValueRange sizes, mlir::Value thread);

  mlir::Value threadId() const { return thread; }
  /// True in one of the threads that differ only outside `distinct`. Null if there is only one.
  mlir::Value isFirstCopy(unsigned distinct);

  /// The results of a map at a register's position. `tiles` are by kernel axis.
  std::vector<Index> evaluate(const std::vector<Index> &map, const Layout &layout, AxisSet axes,
                              const Point &point, llvm::ArrayRef<mlir::Value> tiles,
                              mlir::ValueRange operands);
  mlir::Value emit(const Index &index, unsigned width);
  /// Whether no condition is negative. Null when that is certain.
  mlir::Value emitHolds(llvm::ArrayRef<Index> conditions);
  mlir::Value emitAddress(mlir::Value base, const Index &offset, int elementBytes);

  void enterLoop() { emitted.emplace_back(); }
  void leaveLoop() { emitted.pop_back(); }

private:
  struct Variable {
    mlir::Value value;
    /// How many loops it changes with. Sums add shallow terms first, so that they can be hoisted.
    int depth;
  };
  Index define(mlir::Value value, int axis, const std::optional<Index> &extent);
  Index threadStart(const Layout &layout, int axis);
  int depthOf(const Index::Product &product) const;
  unsigned widthOf(const Index &index) const;
  mlir::Value resize(mlir::Value value, unsigned width);
  mlir::Value emitFactor(const Index::Factor &factor, unsigned width);
  mlir::Value emitQuotient(const Index::Quotient &quotient);
  mlir::Value emitUncached(const Index &index, unsigned width);

  Builder &builder;
  Schedule schedule;
  std::vector<Index> tileCounts;
  mlir::Value thread;
  Ranges ranges;
  std::map<int, Variable> variables;
  llvm::DenseMap<std::pair<mlir::Value, int>, int> variableOf;
  llvm::DenseMap<std::pair<int, int>, mlir::Value> threadFields;
  /// What has been computed, for each open loop.
  std::vector<std::map<std::pair<Index, unsigned>, mlir::Value>> emitted{1};
};

} // namespace luminal::lowering

#endif // LUMINAL_LIB_CONVERSION_LUMINALTOGPU_INDICES_H
