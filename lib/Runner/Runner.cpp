#include "Luminal/Runner/Runner.h"

#include "Luminal/Support/MapToVector.h"

namespace luminal::runtime {

void Call::placeResult(const Function &function, size_t index, const TensorType &type) {
  std::optional<Buffer> &result = results[index];
  if (result && result->type.shape != type.shape)
    throw Error::at(function.place, "result ", index, " of @", function.name, " is ", type.str(),
                    ", but out[", index, "] is ", result->type.str());
  if (std::optional<uint32_t> donor = function.results[index].donor)
    result.emplace(arguments[*donor]).type = type;
}

std::shared_ptr<const CallSizes> Runner::sizesOf(const std::vector<Buffer> &arguments) {
  auto shapeOf = [](const Buffer &buffer) -> const Shape & { return buffer.type.shape; };
  if (!remembered ||
      !std::ranges::equal(remembered->arguments, arguments, {}, &TensorType::shape, shapeOf))
    remembered =
        std::make_shared<CallSizes>(computeSizes(function(), mapToVector(arguments, shapeOf)));
  return remembered;
}

} // namespace luminal::runtime
