// The JSON that --report writes. docs/tools.md lists its fields. Internal.
#ifndef LUMINAL_RUNNER_REPORT_H
#define LUMINAL_RUNNER_REPORT_H

#include "Luminal/Emulator/Extensions.h"
#include "Luminal/Runtime/Sizes.h"

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>

namespace luminal::runtime {

using Json = nlohmann::ordered_json;
/// Bytes that are not UTF-8, as a name may have, become U+FFFD. An indent of -1 gives one line.
std::string toText(const Json &json, int indent);

/// What is known of one call. Before a run, that is at most its sizes.
struct RunRecord {
  std::string device;
  std::shared_ptr<const CallSizes> sizes;
  /// An entry for each time that a step was launched, if the run was watched. A megakernel that the
  /// device cannot hold whole has several. Only the emulator has counters.
  std::map<const Launch *, std::vector<std::optional<LuminalEmulatorCounters>>> launches;
};

/// A function on the CPU has no bundle.
std::string writeReport(const Bundle *bundle, const Function &function, const RunRecord &run);

} // namespace luminal::runtime

#endif // LUMINAL_RUNNER_REPORT_H
