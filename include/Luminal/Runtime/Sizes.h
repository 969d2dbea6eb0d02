// Works out and checks every size of one call, before anything runs on the device. Internal.
#ifndef LUMINAL_RUNTIME_SIZES_H
#define LUMINAL_RUNTIME_SIZES_H

#include "Luminal/Runtime/Bundle.h"
#include "Luminal/Runtime/TensorMap.h"

namespace luminal::runtime {

struct CallSizes {
  /// Indexed by `SizeId`.
  std::vector<int64_t> values;
  /// With every size known.
  std::vector<TensorType> arguments, results;
  int64_t workspaceBytes = 0;

  /// False when the launch has no blocks or a false guard.
  bool runs(const Launch &launch) const {
    return values[launch.blocks] != 0 && (!launch.guard || values[*launch.guard] != 0);
  }
  TensorView viewOf(const TensorMap &map) const;
  Matmul matmulOf(const LibraryCall &call) const;
};

/// Throws, at the user's line, if the shapes do not fit the function or a check fails.
CallSizes computeSizes(const Function &function, const std::vector<Shape> &argumentShapes);

/// The parts of `computeSizes`' checks that a tool can make while it reads its inputs. `origin`
/// says where the shape came from.
void checkArgumentCount(const Function &function, size_t count);
void checkArgumentShape(const Function &function, size_t index, const Shape &shape,
                        std::string_view origin);

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_SIZES_H
