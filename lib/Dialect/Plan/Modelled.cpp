#include "Luminal/Dialect/Plan/Modelled.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace luminal::plan {

constexpr StringLiteral kCycles = "modelled_cycles", kLimit = "modelled_limit",
                        kAssumesSizes = "modelled_assumes_sizes", kFloor = "modelled_floor_cycles";

void setModelled(Operation *op, const Modelled &modelled) {
  Builder builder(op);
  auto setCycles = [&](StringRef name, double cycles) {
    op->setDiscardableAttr(name, builder.getI64IntegerAttr(std::llround(std::min(cycles, 1e18))));
  };
  setCycles(kCycles, modelled.cycles);
  if (modelled.floorCycles > 0)
    setCycles(kFloor, modelled.floorCycles);
  if (!modelled.limit.empty())
    op->setDiscardableAttr(kLimit, builder.getStringAttr(modelled.limit));
  if (modelled.assumesSizes)
    op->setDiscardableAttr(kAssumesSizes, builder.getUnitAttr());
}

std::optional<Modelled> getModelled(Operation *op) {
  if (!op->getAttrOfType<IntegerAttr>(kCycles))
    return std::nullopt;
  auto getCycles = [&](StringRef name) {
    auto cycles = op->getAttrOfType<IntegerAttr>(name);
    return cycles ? static_cast<double>(cycles.getValue().getLimitedValue(INT64_MAX)) : 0;
  };
  auto limit = op->getAttrOfType<StringAttr>(kLimit);
  return Modelled{getCycles(kCycles), limit ? limit.getValue() : "", op->hasAttr(kAssumesSizes),
                  getCycles(kFloor)};
}

void collectLines(Location location, SourceLines &lines) {
  if (auto listed = dyn_cast<FusedLocWith<DictionaryAttr>>(location)) {
    for (NamedAttribute file : listed.getMetadata())
      if (auto numbers = dyn_cast<DenseI32ArrayAttr>(file.getValue()))
        lines[file.getName()].insert(numbers.asArrayRef().begin(), numbers.asArrayRef().end());
  } else if (auto place = location->findInstanceOf<FileLineColLoc>();
             place && place.getLine() > 0 && !place.getFilename().empty()) {
    lines[place.getFilename()].insert(
        static_cast<int32_t>(std::min<unsigned>(place.getLine(), INT32_MAX)));
  }
}

Location withLines(Location location, const SourceLines &lines) {
  Builder builder(location.getContext());
  SmallVector<NamedAttribute> files;
  for (const auto &[file, numbers] : lines)
    files.emplace_back(file, builder.getDenseI32ArrayAttr(llvm::to_vector(numbers)));
  return files.empty()
             ? location
             : FusedLoc::get(builder.getContext(), {location}, builder.getDictionaryAttr(files));
}

Location withoutLines(Location location) {
  auto listed = dyn_cast<FusedLocWith<DictionaryAttr>>(location);
  return listed && listed.getLocations().size() == 1 ? listed.getLocations()[0] : location;
}

} // namespace luminal::plan
