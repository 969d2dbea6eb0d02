// luminal-compile's command line.
#ifndef LUMINAL_TOOLS_LUMINAL_COMPILE_FLAGS_H
#define LUMINAL_TOOLS_LUMINAL_COMPILE_FLAGS_H

#include "CommandLine.h"

#include "Luminal/Fusion/Tuning.h"

#include <map>

namespace luminal::tools {

struct Flags : CommonFlags {
  std::string path, emit = "bundle";
  /// What messages call the program.
  std::string sourceName;
  /// Empty if there is nothing to do but explain.
  std::string output = "-";
  /// Where Metal's manifest goes. Empty if nowhere.
  std::string manifest;
  /// The arguments' shapes in the call that the report is of.
  std::optional<std::vector<std::vector<int64_t>>> shapes;
  search::CandidateRequest candidates;
  double memoryBudget = 1;
  bool explainsInText = false;
  std::string page, chosenValue;
  /// Where the cost model's counts go. Empty if nowhere.
  std::string counts;
  /// Where a long compilation shows its progress, if that is a terminal.
  int progress = 2;
  /// Each option that was given, but for those that are known not to change what is compiled.
  std::map<std::string, std::string> shaping;

  bool explains() const { return explainsInText || !page.empty() || !counts.empty(); }
  /// Whether it writes programs as JSON, and compiles none.
  bool emitsListing() const { return emit == "candidates" || emit == "phases"; }
  Chip target() const { return chipNamed(compiler.chip, compiler.multiprocessors); }
  /// Throws unless the compiler's options go together, and the chip takes what is to be emitted.
  void check() const;
};

/// Nothing after --help or --version. Throws on a command line that is wrong.
std::optional<Flags> parseFlags(int argc, char **argv);

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_LUMINAL_COMPILE_FLAGS_H
