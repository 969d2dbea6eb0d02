#include "Luminal/Dialect/Luminal/Depth.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/IntegerSet.h"

using namespace mlir;

namespace luminal {
namespace {

/// Measures each shared part once, and never recurses further than the limit.
class Gauge {
public:
  template <typename Part>
  bool fits(Part part) {
    return measure(part, 0) <= kMostDepth;
  }

private:
  /// The levels below `part`, which is `level` levels down. Past the limit, any number that is too.
  template <typename Part>
  unsigned measure(Part part, unsigned level) {
    if (level > kMostDepth)
      return level;
    // A type may hold itself, and then finds the 0.
    auto [known, isNew] = heights.try_emplace(part.getAsOpaquePointer(), 0);
    if (!isNew)
      return known->second;
    unsigned height = 0;
    forEachChild(part, [&](auto child) {
      if (child && height <= kMostDepth)
        height = std::max(height, 1 + measure(child, level + 1));
    });
    return heights[part.getAsOpaquePointer()] = height;
  }

  static void forEachChild(Type type, const auto &visit) {
    type.walkImmediateSubElements(visit, visit);
  }

  static void forEachChild(Attribute attribute, const auto &visit) {
    if (auto map = dyn_cast<AffineMapAttr>(attribute))
      llvm::for_each(map.getValue().getResults(), visit);
    else if (auto set = dyn_cast<IntegerSetAttr>(attribute))
      llvm::for_each(set.getValue().getConstraints(), visit);
    else
      attribute.walkImmediateSubElements(visit, visit);
  }

  static void forEachChild(AffineExpr expression, const auto &visit) {
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(expression)) {
      visit(binary.getLHS());
      visit(binary.getRHS());
    }
  }

  DenseMap<const void *, unsigned> heights;
};

/// What of the op is too deep, or null.
const char *findDeepPart(Operation *op, Gauge &gauge) {
  auto fits = [&](auto part) { return gauge.fits(part); };
  if (!fits(Attribute(op->getLoc())))
    return "its location";
  if (!llvm::all_of(op->getResultTypes(), fits))
    return "the type of a result";
  for (NamedAttribute attribute : op->getAttrDictionary())
    if (!fits(attribute.getValue()))
      return "an attribute";
  if (Attribute properties = op->isRegistered() ? Attribute() : op->getPropertiesAsAttribute();
      properties && !fits(properties))
    return "an attribute";
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (BlockArgument argument : block.getArguments())
        if (!fits(argument.getType()) || !fits(Attribute(argument.getLoc())))
          return "the type or location of an argument";
  return nullptr;
}

/// The first line of a file that the location names.
Location innermostPlace(Location location) {
  while (true) {
    if (auto call = dyn_cast<CallSiteLoc>(location))
      location = call.getCallee();
    else if (auto name = dyn_cast<NameLoc>(location))
      location = name.getChildLoc();
    else if (auto fused = dyn_cast<FusedLoc>(location); fused && !fused.getLocations().empty())
      location = fused.getLocations().front();
    else
      return isa<FileLineColRange>(location) ? location : UnknownLoc::get(location.getContext());
  }
}

} // namespace

std::optional<TooDeep> findTooDeep(Operation *root) {
  Gauge gauge;
  SmallVector<std::pair<Operation *, unsigned>> waiting{{root, 0}};
  while (!waiting.empty()) {
    auto [op, regions] = waiting.pop_back_val();
    auto refuse = [&](StringRef part, unsigned limit) {
      return TooDeep{innermostPlace(op->getLoc()),
                     ("'" + op->getName().getStringRef() + "' op: " + part +
                      " is nested more than " + Twine(limit) + " deep")
                         .str()};
    };
    // The module around a text's ops needs no brackets.
    if (regions > kMostBrackets + 1)
      return refuse("its region", kMostBrackets);
    if (const char *part = findDeepPart(op, gauge))
      return refuse(part, kMostDepth);
    for (Region &region : llvm::reverse(op->getRegions()))
      for (Block &block : llvm::reverse(region))
        for (Operation &inner : llvm::reverse(block))
          waiting.emplace_back(&inner, regions + 1);
  }
  return std::nullopt;
}

} // namespace luminal
