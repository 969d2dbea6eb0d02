// An explanation as text, and the phrases that remarks and the page share with it.
#include "Parts.h"

#include "Luminal/Dialect/Luminal/Source.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace luminal::search {
namespace {

constexpr size_t kMostRepeatsListed = 128;

/// "3", or "3 from 20" in a function that line 20 calls.
std::string describeLine(const ExplainedValue &value) {
  return llvm::join(mapToVector(value.places,
                                [](const SourcePlace &place) {
                                  return std::to_string(place.location.getLine());
                                }),
                    " from ");
}

std::string nameOf(const ExplainedValue &value) {
  return value.name.empty() ? "the " + value.op : value.name;
}

/// A name can neither end a line nor steer a terminal.
void writeLine(std::string &text, const Twine &line) {
  for (char c : line.str())
    text += llvm::isPrint(c) || !llvm::isASCII(c) ? std::string(1, c)
                                                  : "\\" + llvm::toHex(StringRef(&c, 1));
  text += '\n';
}

void writeKernel(std::string &text, const ExplainedFunction &function, size_t number,
                 bool isMetal) {
  const ExplainedKernel &kernel = function.kernels[number];
  auto write = [&](const std::string &topic, const std::string &fact) {
    writeLine(text, llvm::formatv("  {0,-17}{1}", topic + ":", fact));
  };
  std::string place = describePlace(headOf(function, kernel));
  text += '\n';
  writeLine(text, (place.empty() ? "" : place + ": ") + "kernel " + Twine(number + 1) + " stores " +
                      describeStores(function, function.groups[kernel.groups[0]]));
  if (kernel.groups.size() > 1)
    write("runs", counted(kernel.groups.size(), "time") + ", " + describeRepeats(function, kernel));
  if (!kernel.entries.empty())
    write(isMetal ? "in the source" : "in the PTX", llvm::join(kernel.entries, ", "));
  write("rules", kernel.rules.empty() ? "none" : llvm::join(kernel.rules, ", "));
  for (const std::string &refusal : kernel.refusedRules)
    write("refused", refusal);
  for (auto [index, launch] : llvm::enumerate(kernel.launches)) {
    write(kernel.launches.size() == 1 ? "schedule" : "launch " + std::to_string(index + 1),
          launch.schedule);
    for (const std::string &reason : launch.withoutTensorCores)
      write("no tensor cores", reason);
  }
  write("cost", kernel.cost);
  for (const MissedFusion &fusion : kernel.missedFusions)
    write("not fused", describeFusion(function, fusion));
}

} // namespace

std::string mention(const ExplainedValue &value) {
  return nameOf(value) + (value.places.empty() ? "" : " (line " + describeLine(value) + ")");
}

std::string withCommas(double number) {
  return number < 1e15 ? llvm::formatv("{0:N}", std::llround(number)).str() : describeReal(number);
}

std::string describeReal(double number) {
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%g", number);
  return text;
}

std::string describePlace(const ExplainedValue &value) {
  return llvm::join(
      mapToVector(value.places, [](const SourcePlace &place) { return placeOf(place.location); }),
      ", from ");
}

std::string describeStores(const ExplainedFunction &function, const ExplainedGroup &group) {
  return llvm::join(mapToVector(group.roots,
                                [&](int root) {
                                  const ExplainedValue &value = function.values[root];
                                  return nameOf(value) + " : " + value.type;
                                }),
                    ", ");
}

std::string describeRepeats(const ExplainedFunction &function, const ExplainedKernel &kernel) {
  const ExplainedValue &head = headOf(function, kernel);
  std::vector<std::string> places;
  for (int group : ArrayRef(kernel.groups).take_front(kMostRepeatsListed)) {
    const ExplainedValue &value = function.values[function.groups[group].roots.back()];
    bool inOneFile = !head.places.empty() && llvm::all_of(value.places, [&](const SourcePlace &at) {
      return at.location.getFilename() == head.places[0].location.getFilename();
    });
    if (value.places.empty())
      places.emplace_back("unknown");
    else
      places.push_back(inOneFile ? describeLine(value) : describePlace(value));
  }
  if (kernel.groups.size() > places.size())
    places.push_back("and " + std::to_string(kernel.groups.size() - places.size()) + " more");
  return (places.size() == 1 ? "at line " : "at lines ") + llvm::join(places, ", ");
}

std::string describeFusion(const ExplainedFunction &function, const MissedFusion &fusion) {
  return mention(function.values[fusion.value]) +
         (fusion.partner ? " and " + mention(function.values[*fusion.partner]) +
                               " are not stored by one kernel: "
                         : " is not recomputed where it is read: ") +
         fusion.reason;
}

const ExplainedValue &headOf(const ExplainedFunction &function, const ExplainedKernel &kernel) {
  return function.values[function.groups[kernel.groups[0]].roots.back()];
}

std::string writeText(const Explanation &explanation) {
  std::string text;
  for (const ExplainedFunction &function : explanation.functions) {
    text += text.empty() ? "" : "\n";
    std::string kernels = counted(function.kernels.size(), "kernel");
    if (function.groups.size() > function.kernels.size())
      kernels += (function.kernels.size() == 1 ? ", which runs " : ", which run ") +
                 counted(function.groups.size(), "time");
    writeLine(text, "@" + function.name.getValue() + " on " + explanation.target + ": " + kernels);
    for (size_t number = 0; number < function.kernels.size(); ++number)
      writeKernel(text, function, number, explanation.target.starts_with(kAppleChip));
  }
  return text;
}

} // namespace luminal::search
