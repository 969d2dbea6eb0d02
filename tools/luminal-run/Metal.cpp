// Runs what --emit=metal writes, the source and its manifest, on the CPU.
#include "Run.h"

#include "Luminal/MetalHost/MetalHost.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "Luminal/Runtime/Process.h"

#include <iostream>

namespace luminal::tools {

using namespace runtime;

/// The plans, with the source in the place of the PTX.
static Bundle obtainMetal(const Request &request) {
  if (request.isBundle())
    throw Error::at(displayName(request.path),
                    "a bundle holds PTX; metal-host takes a .mlir or a .metal file");
  if (request.isMetal() && !request.given.empty())
    throw Error::at(request.path, "this is already compiled; give ", request.given.begin()->second,
                    " to luminal-compile");
  std::optional<TemporaryFolder> folder;
  std::string manifest = request.isMetal() ? request.path + ".json"
                                           : (folder.emplace().path / "manifest.json").string();
  std::string source = request.isMetal()
                           ? request.program
                           : compile(request, {"--emit=metal", "--manifest=" + manifest});
  Bundle bundle = readManifest(readFile(manifest), manifest);
  bundle.ptx = std::move(source);
  return bundle;
}

Outcome runOnMetalHost(const Request &request) {
  if (!request.trace.empty())
    throw Error("--trace shows a megakernel, and Metal runs none");
  Bundle bundle = obtainMetal(request);
  // The compiler has already chosen a program's function.
  const Function &function = bundle.findFunction(request.isMetal() ? request.function : "");
  std::vector<HostTensor> inputs = readInputs(request, function);
  auto sizes = std::make_shared<CallSizes>(computeSizes(function, shapesOf(inputs)));
  std::cerr << "luminal-run: using metal-host (Metal source compiled by clang for the CPU)\n";
  std::string name = request.isMetal() ? request.path : displayName(request.path) + " as Metal";
  return {metalhost::run(bundle.ptx, name, function, *sizes, inputs),
          writeReport(&bundle, function, {"metal-host", sizes})};
}

} // namespace luminal::tools
