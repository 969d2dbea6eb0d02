// The parts of luminal-run.
#ifndef LUMINAL_TOOLS_LUMINAL_RUN_RUN_H
#define LUMINAL_TOOLS_LUMINAL_RUN_RUN_H

#include "CommandLine.h"
#include "Overwrites.h"

#include "Luminal/Runner/Report.h"
#include "Luminal/Runtime/Driver.h"

#include <filesystem>

namespace luminal::tools {

struct Request : CommonFlags {
  std::string path, device = "auto", trace;
  std::vector<std::string> inputs, weights, outputs;
  /// The bytes of the program at `path`.
  std::string program;

  bool isBundle() const { return runtime::looksLikeBundle(program) || path.ends_with(".bundle"); }
  bool isMetal() const { return path.ends_with(".metal"); }
  /// All that the run will write.
  std::vector<NamedFile> written() const;
};

struct Outcome {
  std::vector<runtime::HostTensor> results;
  /// Both are JSON.
  std::string report, trace;
};

Outcome runOnCpu(const Request &request);
Outcome runOnEmulator(const Request &request);
Outcome runOnMetalHost(const Request &request);
Outcome runOnGpu(Request request, const runtime::Device &device);

/// A megakernel, and the times that a device's timer gave its tasks. None if it was not asked.
struct Timeline {
  const runtime::Launch *launch;
  std::vector<runtime::TaskTimes> measured;
};

/// In Chrome's trace event format, which Perfetto opens.
std::string writeTrace(const std::vector<Timeline> &timelines, const std::string &clock);

/// A file of the same build as this tool, given relative to the folder that holds `bin`.
std::filesystem::path installedFile(const char *relativePath);

/// What the luminal-compile beside this tool prints for the request's program and further flags.
std::string compile(const Request &request, const std::vector<std::string> &flags = {});

/// The request's bundle. A .mlir file is compiled.
runtime::Bundle obtainBundle(const Request &request);

/// The plans in a manifest of Metal kernels. Throws, naming the file, unless it is sound.
runtime::Bundle readManifest(std::string_view text, const std::string &fileName);

/// A tensor of the right type for each argument, from the weights or else from the next input.
/// It first checks that there is an output for each result, or none at all.
std::vector<runtime::HostTensor> readInputs(const Request &request,
                                            const runtime::Function &function);

inline std::vector<runtime::Shape> shapesOf(const std::vector<runtime::HostTensor> &tensors) {
  std::vector<runtime::Shape> shapes;
  shapes.reserve(tensors.size());
  for (const runtime::HostTensor &tensor : tensors)
    shapes.push_back(tensor.type.shape);
  return shapes;
}

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_LUMINAL_RUN_RUN_H
