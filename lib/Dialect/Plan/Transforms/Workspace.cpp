// Lays temporaries out in the workspace, in one sweep over the steps. Those of a known size are
// packed at its start. The others take turns in slots above them, and a slot is as large as its
// largest occupant turns out to be.
#include "Placement.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <map>
#include <set>

using namespace mlir;

namespace luminal::plan::detail {
namespace {

/// A cache line, so that rows which fill lines do not straddle them.
constexpr int64_t kAlignment = 128;

/// Larger temporaries take the path whose arithmetic is checked when the program runs.
constexpr int64_t kMostPackedBytes = int64_t{1} << 40;

int64_t alignUp(int64_t bytes) { return llvm::alignToPowerOf2(bytes, kAlignment); }

/// Best fit among the gaps below `top`, which is where the live bytes end.
class Packer {
public:
  int64_t allocate(int64_t bytes) {
    auto fit = gapsBySize.lower_bound({bytes, 0});
    if (fit == gapsBySize.end())
      return std::exchange(top, top + bytes);
    auto [size, offset] = *fit;
    removeGap(offset);
    if (size > bytes)
      addGap(offset + bytes, size - bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (gaps.contains(offset + bytes))
      bytes += removeGap(offset + bytes);
    if (auto next = gaps.lower_bound(offset); next != gaps.begin())
      if (auto [start, size] = *std::prev(next); start + size == offset) {
        bytes += removeGap(start);
        offset = start;
      }
    if (offset + bytes == top)
      top = offset;
    else
      addGap(offset, bytes);
  }

private:
  void addGap(int64_t offset, int64_t size) {
    gaps[offset] = size;
    gapsBySize.insert({size, offset});
  }
  int64_t removeGap(int64_t offset) {
    int64_t size = gaps.extract(offset).mapped();
    gapsBySize.erase({size, offset});
    return size;
  }

  std::map<int64_t, int64_t> gaps;
  std::set<std::pair<int64_t, int64_t>> gapsBySize;
  int64_t top = 0;
};

class Slots {
public:
  size_t allocate(Value bytes) {
    // A slot that has held this very size need not grow.
    std::optional<size_t> slot = takeVacant(vacatedBy[bytes]);
    if (!slot)
      slot = takeVacant(vacated);
    if (!slot) {
      slot = sizes.size();
      sizes.emplace_back();
    }
    sizes[*slot].insert(bytes);
    return *slot;
  }

  void release(size_t slot, Value bytes) {
    vacant.insert(slot);
    vacated.push_back(slot);
    vacatedBy[bytes].push_back(slot);
  }

  SmallVector<SetVector<Value>> sizes;

private:
  /// A slot is in several lists, and is only dropped from the others once it is met there.
  std::optional<size_t> takeVacant(SmallVector<size_t> &list) {
    while (!list.empty())
      if (size_t slot = list.pop_back_val(); vacant.erase(slot))
        return slot;
    return std::nullopt;
  }

  DenseSet<size_t> vacant;
  SmallVector<size_t> vacated;
  DenseMap<Value, SmallVector<size_t>> vacatedBy;
};

} // namespace

WorkspaceLayout layOutWorkspace(ImplicitLocOpBuilder &builder, ArrayRef<Temporary> temporaries) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  auto packedBytes = [&](size_t index) -> std::optional<int64_t> {
    std::optional<int64_t> bytes = getConstantIntValue(temporaries[index].bytes);
    return bytes >= 0 && bytes <= kMostPackedBytes ? bytes : std::nullopt;
  };

  // What a step touches is allocated before anything that ends with that step is released.
  SmallVector<std::tuple<int64_t, bool, size_t>> events;
  for (auto [index, temporary] : llvm::enumerate(temporaries))
    if (packedBytes(index) != 0)
      events.append({{temporary.first, false, index}, {temporary.last, true, index}});
  llvm::sort(events);

  Packer packer;
  Slots slots;
  SmallVector<int64_t> places(temporaries.size());
  int64_t packedEnd = 0;
  for (auto [step, ends, index] : events) {
    std::optional<int64_t> bytes = packedBytes(index);
    if (bytes && ends) {
      packer.release(places[index], alignUp(*bytes));
    } else if (bytes) {
      places[index] = packer.allocate(alignUp(*bytes));
      packedEnd = std::max(packedEnd, places[index] + *bytes);
    } else if (ends) {
      slots.release(places[index], temporaries[index].bytes);
    } else {
      places[index] = static_cast<int64_t>(slots.allocate(temporaries[index].bytes));
    }
  }

  auto add = [&](Value left, Value right) {
    return builder.createOrFold<arith::AddIOp>(left, right, arith::IntegerOverflowFlags::nsw);
  };
  WorkspaceLayout layout{.bytes = constant(packedEnd)};
  SmallVector<Value> slotOffsets;
  for (const SetVector<Value> &sizes : slots.sizes) {
    slotOffsets.push_back(builder.createOrFold<arith::AndIOp>(
        add(layout.bytes, constant(kAlignment - 1)), constant(-kAlignment)));
    // The sizes of a variant that does not run may be negative.
    Value largest = constant(0);
    for (Value size : sizes)
      largest = builder.createOrFold<arith::MaxSIOp>(largest, size);
    layout.bytes = add(slotOffsets.back(), largest);
  }
  for (auto [index, place] : llvm::enumerate(places))
    layout.offsets.push_back(packedBytes(index) ? constant(place) : slotOffsets[place]);
  return layout;
}

} // namespace luminal::plan::detail
