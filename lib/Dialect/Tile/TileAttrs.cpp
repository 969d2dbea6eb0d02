// The dialect itself, and the text of its attributes.
#include "Luminal/Dialect/Tile/Tile.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

#include "Luminal/Dialect/Tile/TileDialect.cpp.inc"
#include "Luminal/Dialect/Tile/TileEnums.cpp.inc"

namespace {

template <typename T>
using Choices = std::vector<std::pair<StringRef, T>>;

const Choices<Transport> kTransports = {
    {"registers", Transport::Registers}, {"async", Transport::Async}, {"tma", Transport::Tma}};
const Choices<Source> kSources = {
    {"once", Source::ReadOnce}, {"at_use", Source::ReadAtUse}, {"in_place", Source::InPlace}};

Choices<const MatrixInstruction *> listInstructions() {
  Choices<const MatrixInstruction *> choices;
  for (const MatrixInstruction &instruction : matrixInstructions())
    choices.emplace_back(instruction.name, &instruction);
  return choices;
}

template <typename T>
FailureOr<T> parseChoice(AsmParser &parser, const Choices<T> &choices) {
  for (auto [name, value] : choices)
    if (succeeded(parser.parseOptionalKeyword(name)))
      return value;
  return parser.emitError(parser.getCurrentLocation(), "expected one of ")
         << llvm::join(llvm::make_first_range(choices), ", ");
}

template <typename T>
StringRef nameIn(const Choices<T> &choices, T value) {
  return std::ranges::find(choices, value, &std::pair<StringRef, T>::second)->first;
}

/// Short names keep a kernel's types readable.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &name) const override {
    auto printAxes = [&](AxisSet axes) {
      for (int axis : axes)
        name << 'd' << axis;
    };
    if (auto axes = dyn_cast<AxesAttr>(attribute)) {
      name << (axes.getAxes().empty() ? "scalar" : "");
      printAxes(axes.getAxes());
      name << (axes.getLayout() == Layout() ? "" : "_threads");
    } else if (auto shared = dyn_cast<SharedAttr>(attribute)) {
      printAxes(shared.getAxes());
      name << (shared.getAxes().empty() ? "shared" : "_shared");
    } else if (isa<ScheduleAttr, LoopAttr, StagingAttr, MatmulAttr>(attribute)) {
      name << attribute.getAbstractAttribute().getName().rsplit('.').second;
    } else {
      return AliasResult::NoAlias;
    }
    return AliasResult::FinalAlias;
  }
};

ParseResult parseList(AsmParser &parser, llvm::function_ref<ParseResult()> parseEntry) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseEntry);
}

ParseResult parseBetween(AsmParser &parser, int &number, int low, int high, StringRef what) {
  SMLoc place = parser.getCurrentLocation();
  if (parser.parseInteger(number))
    return failure();
  if (number < low || number > high)
    return parser.emitError(place)
           << what << " is " << number << "; expected " << low << " to " << high;
  return success();
}

ParseResult parseAxis(AsmParser &parser, int &axis) {
  SMLoc place = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  if (!name.consume_front("d") || name.getAsInteger(10, axis) || axis >= kMaxKernelAxes)
    return parser.emitError(place) << "expected an axis, d0 to d" << kMaxKernelAxes - 1;
  return success();
}

ParseResult parseAxes(AsmParser &parser, AxisSet &axes) {
  return parseList(parser, [&]() -> ParseResult {
    int axis = 0;
    if (parseAxis(parser, axis))
      return failure();
    axes.insert(axis);
    return success();
  });
}

ParseResult parseAxisBit(AsmParser &parser, AxisBit &position) {
  int axis = 0, bit = 0;
  if (parseAxis(parser, axis) || parser.parseColon() || parseBetween(parser, bit, 0, 20, "the bit"))
    return failure();
  position = {axis, bit};
  return success();
}

ParseResult parseThreads(AsmParser &parser, Layout &layout) {
  if (parser.parseOptionalKeyword("threads"))
    return success();
  int next = 0;
  return parseList(parser, [&]() -> ParseResult {
    SMLoc place = parser.getCurrentLocation();
    if (next == kMaxThreadBits)
      return parser.emitError(place) << "a thread's number has " << kMaxThreadBits << " bits";
    AxisBit move;
    if (parser.parseOptionalKeyword("_") && parseAxisBit(parser, move))
      return failure();
    if (layout.ownedBits(move.axis) >> move.bit & 1)
      return parser.emitError(place) << "two thread bits move the same position bit";
    layout = layout.with(next++, move);
    return success();
  });
}

void printAxes(AsmPrinter &printer, AxisSet axes) {
  llvm::ListSeparator comma;
  printer << '[';
  for (int axis : axes)
    printer << StringRef(comma) << 'd' << axis;
  printer << ']';
}

void printAxisBit(AsmPrinter &printer, AxisBit position) {
  if (position)
    printer << 'd' << int{position.axis} << ':' << int{position.bit};
  else
    printer << '_';
}

void printThreads(AsmPrinter &printer, const Layout &layout) {
  auto bits = llvm::seq<int>(std::bit_width(layout.usedThreadBits()));
  if (bits.empty())
    return;
  printer << " threads [";
  llvm::interleaveComma(bits, printer, [&](int bit) { printAxisBit(printer, layout[bit]); });
  printer << ']';
}

ParseResult parseSwizzles(AsmParser &parser, SmallVector<SharedLayout::Swizzle> &swizzles) {
  return parseList(parser, [&]() -> ParseResult {
    SharedLayout::Swizzle &swizzle = swizzles.emplace_back();
    return failure(parseAxisBit(parser, swizzle.source) || parser.parseEqual() ||
                   parseBetween(parser, swizzle.mask, 0, kLineBytes - 1, "the mask"));
  });
}

void printSwizzles(AsmPrinter &printer, ArrayRef<SharedLayout::Swizzle> swizzles) {
  printer << '[';
  llvm::interleaveComma(swizzles, printer, [&](SharedLayout::Swizzle swizzle) {
    printAxisBit(printer, swizzle.source);
    printer << " = " << swizzle.mask;
  });
  printer << ']';
}

void printAxis(AsmPrinter &printer, int axis) { printer << 'd' << axis; }

} // namespace

#define GET_ATTRDEF_CLASSES
#include "Luminal/Dialect/Tile/TileAttrs.cpp.inc"

void TileDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): inside MLIR's registration
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Luminal/Dialect/Tile/TileAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "Luminal/Dialect/Tile/TileOps.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

llvm::hash_code luminal::hash_value(AxisSet axes) {
  return llvm::hash_value(std::bit_cast<uint64_t>(axes));
}

llvm::hash_code luminal::hash_value(const Layout &layout) {
  return llvm::hash_combine_range(std::bit_cast<std::array<char, sizeof(Layout)>>(layout));
}

llvm::hash_code luminal::hash_value(const Schedule &schedule) {
  return llvm::hash_combine(llvm::hash_combine_range(schedule.tile), schedule.grid, schedule.warps);
}

llvm::hash_code luminal::hash_value(const SharedLayout::Swizzle &swizzle) {
  return llvm::hash_combine(swizzle.source.axis, swizzle.source.bit, swizzle.mask);
}

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  Schedule schedule;
  int rank = 0;
  auto parseAxisSchedule = [&]() -> ParseResult {
    if (rank == kMaxKernelAxes)
      return parser.emitError(parser.getCurrentLocation()) << "more than " << rank << " axes";
    int axis = rank++;
    if (!parser.parseOptionalKeyword("grid"))
      schedule.grid.insert(axis);
    else if (parser.parseKeyword("loop", " or 'grid'"))
      return failure();
    return failure(parseBetween(parser, schedule.tile[axis], 1, 1 << 20, "the tile size") ||
                   parseThreads(parser, schedule.claims[axis]));
  };
  if (parser.parseLess() || parseList(parser, parseAxisSchedule) || parser.parseKeyword("warps") ||
      parseBetween(parser, schedule.warps, 1, 32, "the number of warps") ||
      parser.parseKeyword("stages") ||
      parseBetween(parser, schedule.stages, 1, 8, "the number of stages") ||
      (!parser.parseOptionalKeyword("group") &&
       parseBetween(parser, schedule.group, 1, 1024, "the group")))
    return {};
  schedule.keepInShared = !parser.parseOptionalKeyword("keep_in_shared");
  schedule.needsAllRegisters = !parser.parseOptionalKeyword("all_registers");
  if (!parser.parseOptionalKeyword("on")) {
    Choices<MatrixFamily> families;
    for (auto [number, name] : llvm::enumerate(kMatrixFamilyNames))
      families.emplace_back(name, static_cast<MatrixFamily>(number));
    schedule.family = parseChoice(parser, families);
    if (!schedule.family)
      return {};
  }
  schedule.tma = !parser.parseOptionalKeyword("tma");
  schedule.task = !parser.parseOptionalKeyword("task");
  if ((!parser.parseOptionalKeyword("persistent") &&
       parseBetween(parser, schedule.persistentBlocks, 1, INT_MAX, "the number of blocks")) ||
      (!parser.parseOptionalKeyword("cluster") && parseAxis(parser, schedule.clusterAxis)) ||
      (!parser.parseOptionalKeyword("uneven") && parseAxes(parser, schedule.uneven)) ||
      (!parser.parseOptionalKeyword("reversed") && parseAxes(parser, schedule.reversed)))
    return {};
  return parser.parseGreater() ? Attribute() : get(parser.getContext(), rank, schedule);
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  Schedule schedule = getSchedule();
  printer << "<[";
  llvm::interleaveComma(llvm::seq(getRank()), printer, [&](int axis) {
    printer << (schedule.grid.contains(axis) ? "grid " : "loop ") << schedule.tile[axis];
    printThreads(printer, schedule.claims[axis]);
  });
  printer << "] warps " << schedule.warps << " stages " << schedule.stages;
  if (schedule.group > 1)
    printer << " group " << schedule.group;
  printer << (schedule.keepInShared ? " keep_in_shared" : "")
          << (schedule.needsAllRegisters ? " all_registers" : "");
  if (schedule.family)
    printer << " on " << nameOf(*schedule.family);
  printer << (schedule.tma ? " tma" : "") << (schedule.task ? " task" : "");
  if (schedule.persistentBlocks > 0)
    printer << " persistent " << schedule.persistentBlocks;
  if (schedule.clusterAxis >= 0)
    printer << " cluster d" << schedule.clusterAxis;
  if (!schedule.uneven.empty())
    printAxes(printer << " uneven ", schedule.uneven);
  if (!schedule.reversed.empty())
    printAxes(printer << " reversed ", schedule.reversed);
  printer << '>';
}
