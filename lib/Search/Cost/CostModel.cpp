// What the model knows of a kernel before any schedule, and whether a schedule fits the chip.
#include "Luminal/Search/Cost/CostModel.h"

#include "Luminal/Kernel/Tasks.h"
#include "Luminal/Search/Axes.h"
#include "Luminal/Target/Rates.h"

#include <algorithm>
#include <cmath>

namespace luminal::search {
namespace {

/// What the count of registers here misses.
constexpr int kRegisterMargin = 15;
constexpr int kBaseRegisters = 18;
/// A task also holds its place in the queue, and pointers that a kernel leaves in its parameters.
constexpr int kTaskRegisters = 24;
/// No tile may unroll to more instructions, which would take long to compile.
constexpr double kMaxCodeSize = 12000;
/// Of equals, the plainest schedule wins. These are too small to decide anything else.
constexpr double kCyclesPerSharedByte = 1e-5, kCyclesPerSetting = 1e-3;

// The instructions that the lowering writes for one element of 32 bits, roughly.
constexpr double kExp2Instructions = 2, kLogRootInstructions = 5, kDivideInstructions = 12;
constexpr double kSinInstructions = 50, kModInstructions = 50, kConstantModInstructions = 4;
/// One conversion packs two elements.
constexpr double kNarrowingInstructions = 0.5;
/// No special-function unit takes f64.
constexpr double kF64FunctionInstructions = 60;

/// Instructions for one element, or for one access.
double instructionsOf(const Kernel &kernel, const Term &term) {
  double width = bytesOf(term.type) == 8 ? 2 : 1;
  if (hasAccess(term.op))
    return static_cast<double>(kernel.accessOf(term).conditions.size()) + 1;
  switch (term.op) {
  case Op::Constant:
  case Op::Size:
  case Op::Bitcast:
    return 0;
  case Op::Exp2:
    return width > 1 ? kF64FunctionInstructions : kExp2Instructions;
  case Op::Log2:
  case Op::Sqrt:
  case Op::Recip:
    return width > 1 ? kF64FunctionInstructions : kLogRootInstructions;
  case Op::Divide:
    return kDivideInstructions * width * width;
  case Op::Sin:
    return kSinInstructions * width;
  case Op::Mod:
    // A known divisor becomes shifts or a product.
    return (!isFloat(term.type) && kernel[term.operands[1]].op == Op::Constant
                ? kConstantModInstructions
                : kModInstructions) *
           width;
  case Op::Cast:
    return isHalf(term.type) ? kNarrowingInstructions : width;
  default:
    return width;
  }
}

} // namespace

std::vector<CostModel::Division> CostModel::divisionsOf(const Kernel &kernel, const Term &term) {
  std::set<Index::Factor> quotients;
  std::vector<Index> pending;
  if (hasAccess(term.op)) {
    pending = kernel.accessOf(term).conditions;
    pending.push_back(kernel.accessOf(term).offset);
  }
  std::vector<Division> found;
  while (!pending.empty()) {
    Index index = std::move(pending.back());
    pending.pop_back();
    for (const auto &entry : index.terms())
      for (const Index::Factor &factor : entry.first)
        if (factor.quotient && quotients.insert(factor).second) {
          found.push_back(
              {factor.quotient->dividend.axes(), factor.quotient->divisor.asConstant()});
          pending.push_back(factor.quotient->dividend);
        }
  }
  return found;
}

CostModel::CostModel(const Kernel &kernel, const Options &options)
    : kernel(kernel), options(options), rates(*options.chip.rates), liveTiles(kernel),
      patterns(kernel.size()), operands(kernel.size()), dynamicStrides(kernel.size()),
      outlivesUse(kernel.size()), visits(kernel.size()) {
  for (const Axis &axis : kernel.axes())
    extents.push_back(kernel.estimate(axis.extent));
  std::map<int, double> bufferBytes;
  for (TermId id = 0; id < kernel.size(); ++id) {
    const Term &term = kernel[id];
    instructions.push_back(instructionsOf(kernel, term));
    divisions.push_back(divisionsOf(kernel, term));

    followsAnchor.push_back(
        hasAxis(term.op) ||
        (!hasAccess(term.op) && std::ranges::any_of(term.operands, [&](TermId operand) {
          return followsAnchor[operand] && kernel[operand].axes == term.axes;
        })));
    // A product goes into the one addition that uses it.
    if (term.op == Op::Add && isFloat(term.type) &&
        std::ranges::any_of(term.operands, [&](TermId operand) {
          return kernel[operand].op == Op::Mul && !kernel[operand].isUnfused &&
                 kernel[operand].axes == term.axes;
        }))
      instructions[id] = 0;
    if (term.op == Op::Load || term.op == Op::Store) {
      patterns[id] = kernel.patternOf(term);
      for (int axis : term.axes)
        if (!kernel.accessOf(term).offset.strideOf(axis).asConstant())
          dynamicStrides[id].insert(axis);
      bufferBytes[kernel.accessOf(term).buffer] += bytesMovedBy(id);
    }
    auto factors = factorsOf(kernel, term);
    if (!factors || term.type != ElementType::F32)
      continue;
    TermId first = kernel.narrowed(factors->first), second = kernel.narrowed(factors->second);
    if (isHalf(kernel[first].type) && kernel[first].type == kernel[second].type &&
        !options.chip.hasOpaqueFragments)
      operands[id] = {first, second};
    else if (options.allowTf32 || options.chip.hasOpaqueFragments)
      operands[id] = factors;
  }
  // The store or reduction that each term is computed for, if there is just one.
  std::vector<TermId> sinks(kernel.size(), -1);
  for (TermId id = kernel.size() - 1; id >= 0; --id) {
    TermId sink = hasAxis(kernel[id].op) || sinks[id] < 0 || outlivesUse[id] ? id : sinks[id];
    for (TermId operand : kernel[id].operands) {
      outlivesUse[operand] =
          outlivesUse[operand] || (sinks[operand] >= 0 && sinks[operand] != sink);
      sinks[operand] = sink;
    }
  }
  for (auto [buffer, bytes] : bufferBytes)
    memoryBytes += std::min(bytes, kernel.estimate(kernel.buffers[buffer].elements) *
                                       bytesOf(kernel.buffers[buffer].type));
  buffers = static_cast<int>(bufferBytes.size()) + 1;
}

double CostModel::bytesMovedBy(TermId access) const {
  double bytes = bytesOf(kernel[access].type);
  for (int axis : kernel[access].axes)
    bytes *= extents[axis];
  return bytes;
}

/// Of later passes over a buffer. By then the rows in flight may have pushed it out of the cache.
double CostModel::countBytesReadAgain() const {
  double again = 0;
  std::vector<std::optional<std::pair<int, AxisSet>>> firstPass(kernel.buffers.size());
  for (TermId id = 0; id < kernel.size(); ++id)
    for (const Visit &visit : visits[id])
      if (kernel[id].op == Op::Load && visit.scope >= 0) {
        std::pair pass(visit.scope, kernel[id].axes);
        auto &first = firstPass[kernel.accessOf(kernel[id]).buffer];
        first = first.value_or(pass);
        again += first == pass ? 0 : bytesMovedBy(id);
      }
  return again;
}

int64_t CostModel::countSharedBytes() const {
  // A task's rings may all start before anything else.
  if (schedule.task) {
    int64_t all = keptBytes;
    for (const Scope &scope : scopes)
      all += scope.otherBytes +
             scope.ringBytes * (scope.hasInnerLoop || scope.parent < 0 ? 1 : schedule.stages);
    return all;
  }
  std::vector<int64_t> bytes(scopes.size());
  int64_t most = scopes[0].otherBytes;
  for (size_t i = scopes.size() - 1; i > 0; --i) {
    const Scope &scope = scopes[i];
    bytes[i] += scope.otherBytes + scope.ringBytes * (scope.hasInnerLoop ? 1 : schedule.stages);
    bytes[scope.parent] += bytes[i];
    most = std::max(most, bytes[i]);
  }
  for (const Scope &scope : scopes)
    most += scope.channelBytes * (scope.hasInnerLoop ? 1 : schedule.stages);
  return most + keptBytes;
}

/// What a task can fetch before its turn, if none of it comes from other tasks.
double CostModel::countEarlyBytes() const {
  double bytes = 0;
  for (const Scope &scope : scopes)
    if (scope.parent <= 0 && !scope.stagesThroughRegisters)
      bytes += static_cast<double>(scope.ringBytes) *
               (scope.parent < 0     ? 1
                : scope.hasInnerLoop ? 0
                                     : std::min<double>(schedule.stages - 1, scope.trips));
  return bytes;
}

void CostModel::count(const Schedule &candidate) {
  schedule = candidate;
  looped = {};
  scopes.assign(1, {});
  std::ranges::for_each(visits, &std::vector<Visit>::clear);
  work = {.warps = schedule.warps,
          .stages = schedule.stages,
          .usesWgmma = schedule.warpgroups,
          .isTask = schedule.task,
          .memoryBytes = memoryBytes};
  registers = {};
  keptBytes = 0;
  reusesOperands = false;
  for (int axis = 0; axis < kernel.rank(); ++axis)
    if (schedule.grid.contains(axis))
      work.blocks *= std::ceil(extents[axis] / schedule.tile[axis]);
    else if (!kernel.axes()[axis].extent.asConstant() || extents[axis] > schedule.tile[axis])
      looped.insert(axis);
  // --luminal-tile parts blocks that would not load the same tiles.
  for (int axis : looped)
    if (schedule.clusterAxis >= 0 && liveTiles.variesAlong(axis, schedule.clusterAxis))
      schedule.clusterAxis = -1;
  // Random choices should try clusters on small kernels too.
  work.hasClusters = schedule.clusterAxis >= 0 && !options.randomSeed;

  std::map<AxisSet, int> storeScopes;
  for (TermId store : kernel.stores) {
    auto [entry, isNew] = storeScopes.try_emplace(kernel[store].axes & looped, 0);
    for (int axis : isNew ? entry->first : AxisSet())
      entry->second = openLoop(axis, entry->second);
    visitStore(store, entry->second);
  }

  work.registers = kBaseRegisters + (schedule.task ? kTaskRegisters : 0) + registers.throughout +
                   registers.operands + std::max(registers.loaded, registers.reused);
  work.sharedBytes = static_cast<double>(countSharedBytes());
  work.earlyBytes = schedule.task ? countEarlyBytes() : 0;
  work.bytesReadAgain = countBytesReadAgain();
  work.isUneven = !(liveTiles.ofUnequalLength() & looped).empty();
  work.endsEarly = !(liveTiles.endingEarly() & looped).empty();
  for (int axis : looped)
    work.maskWaste *= liveTiles.waste(axis, schedule.tile);
}

/// The most that the counted schedule needs of any resource, over what there is.
double CostModel::findExcess(bool hasProducer) const {
  const Chip &chip = options.chip;
  int available =
      std::min(chip.registersPerThread - kRegisterMargin, kRegisterFile / schedule.threads());
  if (hasProducer && schedule.threads() > kGroupThreads)
    available = kConsumerRegisters - kRegisterMargin;
  int mostShared =
      schedule.task ? sharedBytesOfTask(chip.sharedBytesPerBlock) : chip.sharedBytesPerBlock;
  bool unrolls = false;
  for (int axis = 0; axis < kernel.rank(); ++axis)
    unrolls |= schedule.claims[axis].countRegisters({axis}, schedule.tile) > 1;
  return std::max({work.registers / available, work.sharedBytes / mostShared,
                   static_cast<double>(buffers) / chip.mostBuffers,
                   unrolls ? work.codeSize / kMaxCodeSize : 0});
}

Estimate CostModel::evaluate(const Schedule &candidate) {
  count(candidate);
  Estimate estimate{priceOf(work, scopes, options.chip)};
  estimate.blocks = work.blocks;
  estimate.registers = static_cast<int>(std::min<double>(work.registers, INT_MAX));
  estimate.instructions = work.blocks * work.warps * (work.arithmetic + work.otherInstructions);
  estimate.hasProducer = std::ranges::any_of(scopes, &Scope::hasChannel);
  bool usesStages = std::ranges::any_of(
      scopes, [](const Scope &scope) { return scope.hasRing() && !scope.hasInnerLoop; });
  estimate.hasIdleSetting =
      (schedule.stages > 1 && !usesStages) || (schedule.keepInShared && !reusesOperands);
  estimate.cycles += kCyclesPerSharedByte * work.sharedBytes +
                     kCyclesPerSetting * (schedule.stages + schedule.keepInShared);
  double excess = findExcess(estimate.hasProducer);
  estimate.fits = excess <= 1;
  if (!estimate.fits)
    estimate.cycles = kUnfitCycles * excess;
  return estimate;
}

} // namespace luminal::search
