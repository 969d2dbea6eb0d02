// What the tools share of their command lines. It needs no LLVM.
#ifndef LUMINAL_TOOLS_COMMON_COMMANDLINE_H
#define LUMINAL_TOOLS_COMMON_COMMANDLINE_H

#include "Luminal/Support/CompileOptions.h"

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace luminal::tools {

struct Option {
  const char *name;
  /// What its value is called in the help, such as "FILE", or its choices, such as "on|off". Null
  /// for an option without a value.
  const char *value;
  const char *help;
  std::function<void(const std::string &)> apply;
  char letter = 0;
  /// Without a value, `apply` gets an empty one.
  bool mayOmitValue = false;
};

/// The value of the option `name` as a number from `least` to `most`. Throws if it is none.
unsigned parseNumber(const char *name, const std::string &text, unsigned least, unsigned most);

/// The flags that luminal-compile and luminal-run take.
struct CommonFlags {
  CompileOptions compiler;
  /// The flags that were given and that steer the compiler, as luminal-compile takes them, by name.
  std::map<std::string, std::string> given;
  std::string function, report;

  std::vector<Option> options();
};

/// Applies the options and returns the one file name, or nothing after --help or --version.
/// Throws on a command line that is wrong.
std::optional<std::string> parseCommandLine(int argc, char **argv, const char *usage,
                                            std::vector<Option> options);

/// Runs a tool's body, and turns an exception into a message and an exit status. Any write that
/// cannot be done then fails as on a full disk, and does not end the process by a signal.
int runTool(const char *name, const std::function<int()> &body);

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_COMMON_COMMANDLINE_H
