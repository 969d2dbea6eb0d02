#include "Luminal/Runtime/Command.h"

#include "Luminal/Runtime/Error.h"

namespace luminal::runtime {

std::vector<void *> KernelCommand::parameters() const {
  std::vector<void *> addresses;
  addresses.reserve(operands.size() + tensorMaps.size());
  // The driver only reads them. Of a megakernel's array it reads the first address.
  for (const uint64_t &operand : operands)
    addresses.push_back(const_cast<uint64_t *>(&operand));
  for (const EncodedTensorMap &map : tensorMaps)
    addresses.push_back(const_cast<EncodedTensorMap *>(&map));
  return addresses;
}

void enqueue(const Driver &driver, const Command &command, Handle stream) {
  if (const auto *copy = std::get_if<CopyCommand>(&command))
    return driver.copyOnDevice(copy->target, copy->source, copy->bytes, stream);
  if (const auto *library = std::get_if<LibraryCommand>(&command))
    return reportingAt(library->call->place,
                       [&] { library->matmul->enqueue(library->buffers, stream); });
  const auto &call = std::get<KernelCommand>(command);
  if (call.isCooperative)
    return driver.check(driver.launchCooperatively.attempt(
                            call.kernel, call.blocks, 1, 1, call.launch->threads, 1, 1,
                            call.launch->sharedBytes, stream, call.parameters().data()),
                        "launching megakernel " + call.launch->kernel);
  // A kernel that runs in clusters declares their size itself.
  if (int code = driver.launchKernel.attempt(call.kernel, call.blocks, 1, 1, call.launch->threads,
                                             1, 1, call.launch->sharedBytes, stream,
                                             call.parameters().data(), nullptr))
    driver.check(code, "launching kernel " + call.launch->kernel);
}

} // namespace luminal::runtime
