// An analytic model of one launch: what its schedule makes each multiprocessor do, and how long
// that takes.
#ifndef LUMINAL_SEARCH_COST_COSTMODEL_H
#define LUMINAL_SEARCH_COST_COSTMODEL_H

#include "Luminal/Kernel/LiveTiles.h"
#include "Luminal/Kernel/TensorCopy.h"
#include "Luminal/Search/Cost/Price.h"
#include "Luminal/Search/Options.h"

namespace luminal::search {

/// More than any schedule that fits takes.
constexpr double kUnfitCycles = 1e30;

/// For a schedule that does not fit, `cycles` is a penalty that grows with the excess.
struct Estimate : Price {
  bool fits = false;
  double blocks = 0;
  int registers = 0;
  /// Whether some load is a bulk copy, which a warp of its own asks for.
  bool hasProducer = false;
  /// Whether it asks for stages, or for operands in shared memory, that nothing uses.
  bool hasIdleSetting = false;
  /// Of all warps of all blocks.
  double instructions = 0;
};

class CostModel {
public:
  CostModel(const Kernel &kernel, const Options &options);

  Estimate evaluate(const Schedule &candidate);
  /// What the last evaluation counted.
  const Work &countedWork() const { return work; }
  const std::vector<Scope> &countedScopes() const { return scopes; }

  const AccessPattern &patternOf(TermId access) const { return patterns[access]; }
  /// The operands that tensor cores could take for this sum.
  const std::optional<std::pair<TermId, TermId>> &operandsOf(TermId sum) const {
    return operands[sum];
  }
  /// Bytes that the kernel cannot avoid moving for an access.
  double bytesMovedBy(TermId access) const;

private:
  struct Visit {
    int scope;
    Layout layout;
  };
  /// Of one thread.
  struct Registers {
    double throughout = 0, loaded = 0, reused = 0, operands = 0;
  };

  /// A quotient in an index. A divisor that is only known at run time is far dearer.
  struct Division {
    AxisSet axes;
    std::optional<int64_t> divisor;
  };

  static std::vector<Division> divisionsOf(const Kernel &kernel, const Term &term);
  int placeOf(TermId id, int scope) const;
  int openLoop(int axis, int scope);
  bool firstVisit(TermId id, int scope, const Layout &layout);
  double registersOf(TermId id, const Layout &layout) const;
  int64_t tileBytesOf(const Term &term) const;
  void countInstructions(double each, int scope, bool isArithmetic);
  void holdShared(int64_t bytes, int scope, bool isRing);
  void countSharedAccess(const Term &term, int inner, const Layout &layout, int scope);
  void exchange(const Term &term, int inner, const Layout &from, const Layout &to, int scope);
  void countDivisions(TermId id, const Layout &layout, int scope, int vectorWidth);
  void countGlobalAccess(TermId id, const Layout &layout, int scope, bool throughRegisters);
  void visit(TermId id, int userScope, Layout layout);
  const std::optional<TensorCopy> &tensorCopyOf(TermId id);
  void countCacheBytes(TermId id, int scope, double share);
  bool visitBulkLoad(TermId id, int scope);
  void visitLoad(TermId id, int scope, const Layout &layout, bool staged);
  void visitStore(TermId id, int scope);
  void visitReductions(TermId first, int scope);
  void visitStep(TermId id, int scope);
  void visitFragment(TermId id, int scope, const Layout &layout);
  void visitInPlace(TermId id, int scope, const Layout &layout);
  void visitGroupProduct(TermId id, int scope, const Fragments &fragments, TermId lhs, TermId rhs);
  std::optional<TermId> findLoadUnder(TermId id) const;
  void visitOpaqueOperand(TermId id, int scope, const Layout &layout);
  void visitOpaqueProduct(TermId id, int scope, const Fragments &fragments, TermId lhs, TermId rhs);
  void countCombine(const Term &term, unsigned threads, int scope);
  double countBytesReadAgain() const;
  int64_t countSharedBytes() const;
  double countEarlyBytes() const;
  void count(const Schedule &candidate);
  double findExcess(bool hasProducer) const;

  const Kernel &kernel;
  Options options;
  const Rates &rates;
  std::vector<double> extents;
  LiveTiles liveTiles;
  std::vector<AccessPattern> patterns;
  std::vector<std::optional<std::pair<TermId, TermId>>> operands;
  std::vector<double> instructions;
  std::vector<std::vector<Division>> divisions;
  std::vector<AxisSet> dynamicStrides;
  /// Terms that several stores or reductions need. Others die an element at a time.
  std::vector<bool> outlivesUse;
  /// Reductions, and pointwise work on them: computed in their home layout, and moved from there.
  std::vector<bool> followsAnchor;
  double memoryBytes = 0;
  int buffers = 0;
  std::map<std::pair<TermId, Point>, std::optional<TensorCopy>> tensorCopies;

  // The state of one evaluation.
  Schedule schedule;
  AxisSet looped;
  std::vector<Scope> scopes;
  std::vector<std::vector<Visit>> visits;
  Work work;
  Registers registers;
  int64_t keptBytes = 0;
  bool reusesOperands = false;
};

} // namespace luminal::search

#endif // LUMINAL_SEARCH_COST_COSTMODEL_H
