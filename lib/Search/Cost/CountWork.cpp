// Counts one block's work under a schedule, by walking the terms the way that --luminal-tile and
// --luminal-lay-out will.
#include "Luminal/Search/Axes.h"
#include "Luminal/Search/Cost/CostModel.h"
#include "Luminal/Target/Rates.h"

#include <algorithm>
#include <cmath>

namespace luminal::search {

constexpr double kSectorBytes = 32;
/// What a thread gets from shared memory in one pass, at most.
constexpr double kBytesPerPass = 8;
/// The elements that a thread gets from one `ldmatrix`.
constexpr double kMatrixReadElements = 8;

// The instructions that the lowering writes, roughly. They are the same for every chip.
constexpr double kLoopInstructions = 6, kTmaInstructions = 12;
constexpr double kConstantQuotientInstructions = 4, kQuotientInstructions = 80;
/// An access with its share of the addressing, and what an address of its own adds.
constexpr double kAccessInstructions = 1.5, kOwnAddressInstructions = 2;
/// Each `wgmma` with its descriptors, and the fence and commit around all of them.
constexpr double kWgmmaInstructions = 4, kWgmmaGroupInstructions = 2;
/// For each element. Packing vectors is free on the chip, but is code until LLVM has folded it.
constexpr double kPackingInstructions = 4;

// The registers that ptxas gives a thread beyond its tiles, roughly.
constexpr double kAddressRegisters = 2;
/// A masked loop's bounds, and the positions that its mask compares.
constexpr double kMaskRegisters = 18;
/// For the conditions of a load or store in a loop, and for each of its accesses.
constexpr double kConditionRegisters = 4, kPredicateRegisters = 0.5;
/// A staged tile's addresses. One of several panels takes more, on its way in and out.
constexpr double kStagingRegisters = 3, kPanelRegisters = 15;
/// For each pointwise op that ptxas spreads between the products around it.
constexpr double kSpreadRegisters = 0.75;
/// For each of the sines that ptxas interleaves.
constexpr double kSineRegisters = 4, kMostSineRegisters = 32;
/// One step's fragments of the columns.
constexpr double kColumnRegisters = 8;
/// How much of a tile is live at once, as it is read from an exchange, from a stage, or combined.
constexpr double kMostExchangedRegisters = 24, kMostStagedRegisters = 32,
                 kMostCombinedRegisters = 64;

/// Whether the op's instructions go to the floating-point lanes, which some chips have fewer of
/// than they can issue to.
static bool usesLanes(const Term &term) {
  return isFloat(term.type) &&
         (term.op == Op::Add || term.op == Op::Mul || term.type == ElementType::F64);
}

/// Whether one of the op's instructions goes to the special-function units.
static bool isSpecialFunction(const Term &term) {
  return isFloat(term.type) && term.type != ElementType::F64 &&
         (term.op == Op::Exp2 || term.op == Op::Log2 || term.op == Op::Sqrt ||
          term.op == Op::Recip || term.op == Op::Divide);
}

/// An asynchronous copy asks for a row at a time. It loses by rows that start within a sector, and
/// by rows that are not whole lines.
static double lossOfRows(int64_t pitchBytes, bool isShort, const Rates &rates) {
  if (pitchBytes % static_cast<int>(kSectorBytes) != 0)
    return 1 + (isShort ? rates.skewedShortRowWaste : rates.skewedRowWaste);
  return 1 + (isShort ? rates.shortRowWaste : 0);
}

int CostModel::placeOf(TermId id, int scope) const {
  while (scope > 0 && !kernel[id].varies.contains(scopes[scope].axis))
    scope = scopes[scope].parent;
  return scope;
}

int CostModel::openLoop(int axis, int scope) {
  double trips = liveTiles.count(axis, schedule.tile);
  scopes[scope].hasInnerLoop = true;
  scopes.push_back({scope, axis, trips, trips * scopes[scope].runs});
  int inner = static_cast<int>(scopes.size()) - 1;
  countInstructions(kLoopInstructions, inner, false);
  registers.throughout +=
      (liveTiles.ofUnequalLength() | liveTiles.endingEarly()).contains(axis) ? kMaskRegisters : 0;
  return inner;
}

bool CostModel::firstVisit(TermId id, int scope, const Layout &layout) {
  for (const Visit &visit : visits[id])
    if (visit.scope == scope && visit.layout == layout)
      return false;
  visits[id].push_back({scope, layout});
  return true;
}

double CostModel::registersOf(TermId id, const Layout &layout) const {
  auto count = static_cast<double>(layout.countRegisters(kernel[id].axes, schedule.tile));
  return count * std::max(bytesOf(kernel[id].type), 2) / 4;
}

int64_t CostModel::tileBytesOf(const Term &term) const {
  return countElements(term.axes, schedule.tile) * bytesOf(term.type);
}

void CostModel::countInstructions(double each, int scope, bool isArithmetic) {
  (isArithmetic ? work.arithmetic : work.otherInstructions) += each * scopes[scope].runs;
  work.codeSize += each;
}

void CostModel::holdShared(int64_t bytes, int scope, bool isRing) {
  int granule = schedule.warpgroups ? kSwizzleRepeatBytes : kLineBytes;
  bytes = divideUp(bytes, granule) * granule;
  Scope &owner = scopes[scope];
  // Outside loops a buffer is read as soon as it is written, and its space is free again.
  // Only a task's loads are there from its start.
  if (scope == 0 && !(isRing && schedule.task))
    owner.otherBytes = std::max(owner.otherBytes, bytes);
  else
    (isRing ? owner.ringBytes : owner.otherBytes) += bytes;
}

void CostModel::countSharedAccess(const Term &term, int inner, const Layout &layout, int scope) {
  SharedLayout shared{term.axes, schedule.tile, bytesOf(term.type), inner};
  auto elements = static_cast<double>(layout.countRegisters(term.axes, schedule.tile));
  bool usesMatrices = !schedule.opaque && matchMatrixRead(layout, shared);
  double accesses = elements / (usesMatrices ? kMatrixReadElements : shared.vectorWidth(layout));
  double lanes = 1 << std::popcount(layout.usedThreadBits() & kLaneMask);
  countInstructions(accesses, scope, false);
  work.memoryPasses +=
      scopes[scope].runs * std::max({accesses, elements * shared.elementBytes / kBytesPerPass,
                                     elements * lanes * shared.elementBytes / kLineBytes});
}

void CostModel::exchange(const Term &term, int inner, const Layout &from, const Layout &to,
                         int scope) {
  holdShared(tileBytesOf(term), scope, false);
  countSharedAccess(term, inner, from, scope);
  countSharedAccess(term, inner, to, scope);
  work.barriers += 2 * scopes[scope].runs;
}

/// A quotient is computed for each of a thread's positions that it tells apart, in the outermost
/// loop that it changes with.
void CostModel::countDivisions(TermId id, const Layout &layout, int scope, int vectorWidth) {
  for (const Division &division : divisions[id]) {
    AxisSet apart;
    for (int axis : division.axes)
      if (division.axes.size() > 1 || division.divisor.value_or(1) % schedule.tile[axis] != 0)
        apart.insert(axis);
    auto count = static_cast<double>(layout.countRegisters(apart, schedule.tile));
    if (apart.contains(patterns[id].inner))
      count /= vectorWidth;
    int owner = scope;
    while (owner > 0 && !division.axes.contains(scopes[owner].axis))
      owner = scopes[owner].parent;
    countInstructions(
        count * (division.divisor ? kConstantQuotientInstructions : kQuotientInstructions), owner,
        false);
  }
}

void CostModel::countGlobalAccess(TermId id, const Layout &layout, int scope,
                                  bool throughRegisters) {
  const AccessPattern &pattern = patterns[id];
  const Point &tile = schedule.tile;
  double accesses = static_cast<double>(layout.countRegisters(pattern.axes, tile)) /
                    pattern.vectorWidth(layout, tile);
  // Conditions and run-time strides leave each access an address and a predicate of its own.
  const Access &access = kernel.accessOf(kernel[id]);
  double conditions = instructions[id] - 1;
  for (int axis : pattern.axes)
    conditions += kernel.axes()[axis].extent.isMultipleOf(tile[axis]) ? 0 : 1;
  bool ownAddresses = !access.conditions.empty() || !spannedAxes(dynamicStrides[id], tile).empty();
  countInstructions(accesses *
                        (kAccessInstructions + conditions + kOwnAddressInstructions * ownAddresses),
                    scope, false);
  countDivisions(id, layout, scope, pattern.vectorWidth(layout, tile));
  if (kernel[id].op == Op::Load)
    work.narrowBytes += std::min(bytesMovedBy(id), memoryBytes) *
                        log2Of(pattern.vector / pattern.vectorWidth(layout, tile));
  if (throughRegisters)
    registers.loaded +=
        std::max(registersOf(id, layout), accesses * (ownAddresses ? kAddressRegisters : 1));
  if (scope > 0)
    registers.throughout +=
        kAddressRegisters * (1 + (ownAddresses ? accesses : 0)) +
        (conditions > 0 ? kConditionRegisters + kPredicateRegisters * accesses : 0);
  work.memoryPasses += scopes[scope].runs * static_cast<double>(pattern.countLines(layout, tile));

  // Threads that ask for the same element mostly meet in the first-level cache.
  int copies = throughRegisters ? schedule.threads() >> std::popcount(layout.usedThreadBits()) : 1;
  double loss = 1 + rates.duplicateLoadMisses * (copies - 1);
  if (schedule.warpgroups && kernel[id].op == Op::Load && !throughRegisters)
    for (int axis : pattern.axes)
      if (axis != pattern.inner)
        loss = std::max(loss, lossOfRows(pattern.strides[axis], false, rates));
  countCacheBytes(id, scope, loss);
  // A loop that has all threads ask again for the same few elements holds up its other loads.
  if (scope > 0 && copies >= kWarpSize &&
      (scopes[scope].parent > 0 || registersOf(id, layout) > kMmaSide))
    ++work.repeatedLoads;
}

void CostModel::countCacheBytes(TermId id, int scope, double share) {
  const AccessPattern &pattern = patterns[id];
  const Point &tile = schedule.tile;
  // The cache moves whole sectors, however little of each the tile uses.
  double elements = 1, run = pattern.elementBytes;
  for (int axis : pattern.axes)
    elements *= extents[axis] / std::ceil(extents[axis] / tile[axis]);
  for (AxisSet left = spannedAxes(pattern.axes, tile), last; left != last;) {
    last = left;
    for (int axis : last)
      if (static_cast<double>(pattern.strides[axis]) <= run) {
        run = std::max(run, static_cast<double>(pattern.strides[axis]) *
                                std::min<double>(tile[axis], extents[axis]));
        left = left.without(axis);
      }
  }
  double waste =
      1 + kSectorBytes / run * (run < 2 * kSectorBytes ? rates.shortRunWaste : rates.longRunWaste);
  double bytes = scopes[scope].runs * elements * pattern.elementBytes * waste * share;
  work.cacheBytes += bytes;
  scopes[scope].cacheBytes += bytes;
}

const std::optional<TensorCopy> &CostModel::tensorCopyOf(TermId id) {
  const Term &term = kernel[id];
  Point tile{};
  for (int axis : term.axes)
    tile[axis] = schedule.tile[axis];
  auto [entry, isNew] = tensorCopies.try_emplace({id, tile});
  if (!isNew || (term.op == Op::Store && term.accumulates))
    return entry->second;
  std::vector<Index> map = kernel.accessOf(term).conditions, sizes;
  map.insert(map.begin(), kernel.accessOf(term).offset);
  for (const Axis &axis : kernel.axes())
    sizes.push_back(axis.extent);
  for (int axis : term.axes)
    for (const Index &edge :
         edgeConditions(schedule, axis, sizes[axis], kernel.axes()[axis].limit, term.axes))
      map.push_back(edge);
  return entry->second = TensorCopy::describe(map, sizes, term.axes, tile, bytesOf(term.type),
                                              term.op == Op::Store);
}

/// False if the producer cannot fetch this tile.
bool CostModel::visitBulkLoad(TermId id, int scope) {
  if (!schedule.warpgroups)
    return false;
  const std::optional<TensorCopy> &copy = tensorCopyOf(id);
  if (copy && firstVisit(id, -1 - scope, {})) {
    int64_t bytes = tileBytesOf(kernel[id]);
    scopes[scope].hasChannel = true;
    scopes[scope].channelBytes += bytes;
    keptBytes += kSwizzleRepeatBytes;
    countInstructions(kTmaInstructions, scope, false);
    work.memoryPasses +=
        scopes[scope].runs * static_cast<double>(bytes) / kLineBytes / schedule.warps;
    int width = bytesOf(kernel[id].type);
    int64_t pitch = copy->dimensions[1].stride.asConstant().value_or(0) * width;
    bool isShort = schedule.tile[copy->inner()] * width % kLineBytes != 0;
    double loss = lossOfRows(pitch, isShort, rates);
    countCacheBytes(id, scope, loss / (copy->isMulticast(schedule) ? kClusterBlocks : 1));
  }
  return copy.has_value();
}

void CostModel::visitLoad(TermId id, int scope, const Layout &layout, bool staged) {
  const Term &term = kernel[id];
  const AccessPattern &pattern = patterns[id];
  if (staged && scope > 0 && visitBulkLoad(id, scope))
    return;
  Layout moving = staged ? pattern.copyLayout(schedule) : layout;
  for (TermId index : term.operands)
    visit(index, scope, moving);
  if (!staged) {
    scopes[scope].loadsDirectly = true;
    return countGlobalAccess(id, layout, scope, true);
  }
  // A negative scope records that the tile is in shared memory, whatever layouts read it.
  int inner = pattern.stagingAxis(schedule.tile);
  if (firstVisit(id, -1 - scope, {})) {
    scopes[scope].stagesLoads = true;
    scopes[scope].stagesThroughRegisters |= !pattern.copiesAsynchronously(schedule);
    if (scope > 0)
      registers.throughout +=
          std::has_single_bit<unsigned>(schedule.tile[inner]) ? kStagingRegisters : kPanelRegisters;
    countGlobalAccess(id, moving, scope, !pattern.copiesAsynchronously(schedule));
    countSharedAccess(term, inner, moving, scope);
    holdShared(tileBytesOf(term), scope, true);
  }
}

void CostModel::visit(TermId id, int userScope, Layout layout) {
  const Term &term = kernel[id];
  if (term.op == Op::Constant)
    return;
  layout = layout.restrictedTo(term.axes);
  int scope = placeOf(id, userScope);
  if (Layout home = followsAnchor[id] ? schedule.home(term.axes) : layout; home != layout) {
    visit(id, scope, home);
    if (firstVisit(id, scope, layout)) {
      exchange(term, term.axes.last(), home, layout, scope);
      registers.operands +=
          isFragment(layout) ? 0 : std::min(registersOf(id, layout), kMostExchangedRegisters);
    }
    return;
  }
  if (hasAxis(term.op))
    return visitReductions(id, scope);
  if (!firstVisit(id, scope, layout))
    return;
  bool staged = term.op == Op::Load && patterns[id].needsStaging(layout, schedule, true);
  if (scope != userScope)
    registers.throughout += registersOf(id, layout);
  else if (outlivesUse[id] && !followsAnchor[id])
    registers.reused = std::max(registers.reused, registersOf(id, layout));
  if (term.op == Op::Load) {
    visitLoad(id, scope, layout, staged);
    if (staged) {
      countSharedAccess(term, patterns[id].stagingAxis(schedule.tile), layout, scope);
      if (scope > 0 && !isFragment(layout))
        registers.operands += std::min(registersOf(id, layout), kMostStagedRegisters);
    }
    return;
  }
  auto elements = static_cast<double>(layout.countRegisters(term.axes, schedule.tile));
  countInstructions(instructions[id] * elements, scope, usesLanes(term));
  if (term.op == Op::Sin)
    registers.operands += std::min(kSineRegisters * elements, kMostSineRegisters);
  if (isSpecialFunction(term))
    work.specialInstructions += elements * scopes[scope].runs;
  countDivisions(id, layout, scope, 1);
  scopes[scope].worksOnTotals |= followsAnchor[id];
  if (scope > 0 && !schedule.warpgroups && followsAnchor[id] && isFragment(layout))
    registers.throughout += kSpreadRegisters;
  for (TermId operand : term.operands)
    visit(operand, scope, layout);
}

void CostModel::visitFragment(TermId id, int scope, const Layout &layout) {
  const Term &term = kernel[id];
  int own = placeOf(id, scope);
  reusesOperands |= own != scope;
  if (!schedule.keepInShared || own == scope)
    return visit(id, scope, layout);
  if (term.op == Op::Load)
    visitLoad(id, own, layout, true);
  else
    visit(id, own, layout);
  keptBytes += tileBytesOf(term);
  countSharedAccess(term, term.axes.last(), layout, scope);
}

/// An operand that warpgroups read from shared memory. One that is computed goes there from
/// `layout`.
void CostModel::visitInPlace(TermId id, int scope, const Layout &layout) {
  const Term &term = kernel[id];
  int own = placeOf(id, scope);
  int64_t bytes = tileBytesOf(term);
  if (term.op == Op::Load && visitBulkLoad(id, own))
    return;
  if (term.op == Op::Load) {
    visitLoad(id, own, layout, true);
  } else {
    Layout writing = followsAnchor[id] ? schedule.home(term.axes) : layout;
    visit(id, own, writing);
    countSharedAccess(term, term.axes.last(), writing, own);
    holdShared(bytes, own, false);
    work.barriers += 2 * scopes[own].runs;
  }
  // Outside loops both operands are there at once.
  keptBytes += own == 0 ? bytes : 0;
}

void CostModel::visitGroupProduct(TermId id, int scope, const Fragments &fragments, TermId lhs,
                                  TermId rhs) {
  reusesOperands |= kernel[lhs].op != Op::Load && placeOf(lhs, scope) != scope;
  bool rowsInPlace =
      kernel[lhs].op == Op::Load || (schedule.keepInShared && placeOf(lhs, scope) != scope);
  if (rowsInPlace)
    visitInPlace(lhs, scope, fragments.lhs);
  else
    visit(lhs, scope, fragments.lhs);
  visitInPlace(rhs, scope, spreadOperand(schedule, kernel[rhs].axes, fragments.k));
  // All of an operand's registers are in use until the last instruction is done.
  if (!rowsInPlace && placeOf(lhs, scope) == scope)
    registers.operands = std::max(registers.operands, registersOf(lhs, fragments.lhs));

  const Point &tile = schedule.tile;
  int count = tile[fragments.m] / (kMmaSide * schedule.warps) * tile[fragments.k] / kMmaSide;
  double flops =
      2 * registersOf(id, schedule.home(kernel[id].axes)) * kWarpSize * tile[fragments.k];
  // A pass reads four rows of an operand, and each warp has a quarter of an instruction's reads.
  constexpr double kRowsPerPass = 16;
  double passes = count * (tile[fragments.n] + (rowsInPlace ? kGroupRows : 0)) / kRowsPerPass;
  work.wgmmaFlops += scopes[scope].runs * flops;
  work.operandCycles +=
      scopes[scope].runs * std::max(0.0, rates.wgmmaCyclesPerPass * passes -
                                             flops / options.chip.warpgroupFlopsPerCycle);
  work.memoryPasses += scopes[scope].runs * passes;
  countInstructions(kWgmmaInstructions * count + kWgmmaGroupInstructions, scope, false);
}

void CostModel::countCombine(const Term &term, unsigned threads, int scope) {
  auto totals =
      static_cast<double>(schedule.home(term.axes).countRegisters(term.axes, schedule.tile));
  int shuffles = std::popcount(threads & kLaneMask),
      warps = 1 << std::popcount(threads >> kLaneBits);
  int helpers = countHelperLanes(threads);
  shuffles += helpers;
  double moves = totals * (shuffles + (warps > 1 ? (warps >> helpers) + 1 : 0));
  countInstructions(2 * moves, scope, false);
  work.memoryPasses += moves * scopes[scope].runs;
  work.shuffles += shuffles * scopes[scope].runs;
  if (warps == 1)
    return;
  work.barriers += 2 * scopes[scope].runs;
  registers.reused = std::max(registers.reused, std::min(totals, kMostCombinedRegisters));
  holdShared(warps * tileBytesOf(term), scope, false);
}

/// One tile's part of a reduction, in the loop over its axis if there is one.
void CostModel::visitStep(TermId id, int scope) {
  const Term &term = kernel[id];
  int axis = term.axis();
  bool loops = looped.contains(axis), isRunning = !isReduction(term.op);
  // A maximum and the running maxima of the same value are one piece of work.
  if (term.op != Op::Sum && term.op != Op::Fold &&
      !firstVisit(term.operands[0], INT32_MIN + scope, {}))
    return;
  Layout home = schedule.home(term.axes), layout = schedule.reducing(term.axes, axis);
  (loops ? registers.throughout : registers.loaded) += registersOf(id, home);
  if (term.op == Op::Fold && loops) {
    visit(term.operands[1], scope, home);
    countInstructions(registersOf(id, home), scope, true);
  }
  auto elements = static_cast<double>(layout.countRegisters(term.domain(), schedule.tile));
  unsigned threads = layout.threadBitsOn(axis);
  const auto &factors = operands[id];
  auto fragments = factors ? matchFragments(schedule, kernel[factors->first].axes,
                                            kernel[factors->second].axes, axis)
                           : std::nullopt;
  if (factors && fragments) {
    auto [lhs, rhs] = fragments->swapped ? std::pair(factors->second, factors->first) : *factors;
    if (usesWarpgroups(schedule, *fragments, bytesOf(kernel[lhs].type)))
      return visitGroupProduct(id, scope, *fragments, lhs, rhs);
    if (schedule.opaque)
      return visitOpaqueProduct(id, scope, *fragments, lhs, rhs);
    visitFragment(lhs, scope, fragments->lhs);
    visitFragment(rhs, scope, fragments->rhs);
    threads = fragments->lhs.threadBitsOn(axis) & ~kLaneMask;
    double depth = schedule.tile[axis] >> std::popcount(threads),
           width = bytesOf(kernel[lhs].type) / 2.0;
    double flops = 2 * registersOf(id, home) * kWarpSize * depth * width;
    work.mmaFlops += flops * scopes[scope].runs;
    countInstructions(flops / (kMmaSide * kMmaSide * kMmaSide), scope, false);
    if (width > 1)
      countInstructions(registersOf(lhs, fragments->lhs) + registersOf(rhs, fragments->rhs), scope,
                        true);
    // One step's fragments of the rows, and the next ones on their way.
    registers.operands =
        std::max(registers.operands,
                 kColumnRegisters + 2 * registersOf(lhs, fragments->lhs) * kMmaSide / depth);
  } else {
    auto product = factorsOf(kernel, term);
    visit(product ? product->first : term.operands[0], scope, layout);
    if (product)
      visit(product->second, scope, layout);
    bool ragged = !kernel.axes()[axis].extent.isMultipleOf(schedule.tile[axis]);
    countInstructions(elements * (instructions[id] + (ragged && !product)), scope, true);
  }
  countCombine(term, threads, loops && !isRunning ? scopes[scope].parent : scope);
}

void CostModel::visitReductions(TermId first, int scope) {
  const Term &term = kernel[first];
  if (!firstVisit(first, -1 - scope, {}))
    return;
  if (!isReduction(term.op) || !looped.contains(term.axis()))
    return visitStep(first, scope);
  int inner = openLoop(term.axis(), scope);
  // Folds first: a maximum that they read as it runs is combined in every iteration.
  for (bool folds : {true, false})
    for (TermId id = 0; id < kernel.size(); ++id)
      if (const Term &other = kernel[id];
          isReduction(other.op) && (other.op == Op::Fold) == folds && other.axis() == term.axis() &&
          other.depth == term.depth && (other.varies & looped) == (term.varies & looped)) {
        firstVisit(id, -1 - scope, {});
        visitStep(id, inner);
      }
}

void CostModel::visitStore(TermId id, int scope) {
  const Term &term = kernel[id];
  Layout layout = schedule.home(term.axes);
  visit(term.operands[0], scope, layout);
  work.codeSize +=
      kPackingInstructions * static_cast<double>(layout.countRegisters(term.axes, schedule.tile));
  if (patterns[id].needsStaging(layout, schedule, false)) {
    bool isBulk = schedule.warpgroups && tensorCopyOf(id);
    Layout moving = patterns[id].copyLayout(schedule);
    exchange(term, patterns[id].stagingAxis(schedule.tile), layout, moving, scope);
    if (isBulk)
      return countCacheBytes(id, scope, 1);
    layout = moving;
  }
  for (TermId index : kernel.indicesOf(term))
    visit(index, scope, layout);
  countGlobalAccess(id, layout, scope, false);
}

} // namespace luminal::search
