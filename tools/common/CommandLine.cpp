#include "CommandLine.h"

#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "Luminal/Target/Chip.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <fcntl.h>
#include <getopt.h>
#include <iomanip>
#include <iostream>
#include <sys/resource.h>
#include <unistd.h>

namespace luminal::tools {

using runtime::concat;
using runtime::Error;

unsigned parseNumber(const char *name, const std::string &text, unsigned least, unsigned most) {
  unsigned number = 0;
  const char *end = text.data() + text.size();
  auto [stop, problem] = std::from_chars(text.data(), end, number);
  if (stop != end || problem != std::errc() || number < least || number > most)
    throw Error("--", name, " is '", text, "'; expected a number from ", least, " to ", most);
  return number;
}

std::vector<Option> CommonFlags::options() {
  auto setChip = [this](const std::string &name) {
    if (!findChip(name))
      throw Error(unknownChipMessage(name));
    chip = name;
  };
  auto setMultiprocessors = [this](const std::string &text) {
    multiprocessors = static_cast<int>(parseNumber("sm-count", text, 1, 1024));
  };
  return {{"chip", "NAME", "the chip to compile for, such as sm_80 or sm_90a", setChip},
          {"sm-count", "N", "its multiprocessors, if not the usual number", setMultiprocessors},
          {"allow-tf32", nullptr, "let f32 products round their operands to TF32",
           [this](auto &) { allowTf32 = true; }},
          {"megakernel", "auto|on|off",
           "run many kernels as one launch; auto lets the search decide",
           [this](auto &value) { megakernel = value; }},
          {"use-cublas", nullptr, "run every plain contraction through cuBLASLt",
           [this](auto &) { useCublas = true; }},
          {"tuning-db", "FILE", "take the kernels that luminal-tune found fastest",
           [this](auto &value) { tuningDatabase = value; }},
          {"search", "mcts|greedy|random", "how to improve on the greedy plan; by default mcts",
           [this](auto &value) { strategy = value; }},
          {"search-steps", "N", "the candidates that this may try for each kernel",
           [this](auto &value) { steps = parseNumber("search-steps", value, 0, 1000000); }},
          {"search-seed", "N", "the seed of its choices",
           [this](auto &value) { seed = parseNumber("search-seed", value, 0, UINT32_MAX); }},
          {"no-cache", nullptr, "neither read nor write the cache of compiled programs",
           [this](auto &) { noCache = true; }},
          {"function", "NAME", "the function, if not @main or the only one",
           [this](auto &value) { function = value; }},
          {"report", "FILE", "write the launches and the workspace's size as JSON",
           [this](auto &value) { report = value; }}};
}

std::vector<std::string> CommonFlags::compilerArguments() const {
  std::vector<std::string> arguments;
  if (!chip.empty())
    arguments.push_back("--chip=" + chip);
  if (multiprocessors > 0)
    arguments.push_back(concat("--sm-count=", multiprocessors));
  if (allowTf32)
    arguments.emplace_back("--allow-tf32");
  if (!megakernel.empty())
    arguments.push_back("--megakernel=" + megakernel);
  if (useCublas)
    arguments.emplace_back("--use-cublas");
  if (!tuningDatabase.empty())
    arguments.push_back("--tuning-db=" + tuningDatabase);
  if (!strategy.empty())
    arguments.push_back("--search=" + strategy);
  if (steps)
    arguments.push_back(concat("--search-steps=", *steps));
  if (seed)
    arguments.push_back(concat("--search-seed=", *seed));
  if (noCache)
    arguments.emplace_back("--no-cache");
  return arguments;
}

static std::string helpOf(const char *usage, const std::vector<Option> &options) {
  std::ostringstream text;
  text << usage << "\n\n";
  for (const Option &option : options) {
    std::string form = option.letter ? concat("-", option.letter, ", ") : "";
    std::string value = option.value ? concat("=", option.value) : "";
    form += concat("--", option.name, option.mayOmitValue ? concat("[", value, "]") : value);
    text << "  " << std::left << std::setw(35) << form << ' ' << option.help << '\n';
  }
  return text.str();
}

static void apply(const Option &option, const char *given) {
  if (!given)
    return option.apply("");
  std::string value = given, choices = concat("|", option.value, "|");
  if (value.empty())
    throw Error("--", option.name, " needs a value: ", option.value);
  if (std::ranges::count(choices, '|') > 2 &&
      (value.find('|') != std::string::npos ||
       choices.find(concat("|", value, "|")) == std::string::npos))
    throw Error("--", option.name, " is '", value, "'; expected ", option.value);
  option.apply(value);
}

std::optional<std::string> parseCommandLine(int argc, char **argv, const char *usage,
                                            std::vector<Option> options) {
  bool wantsHelp = false, wantsVersion = false;
  options.push_back(
      {"version", nullptr, "print the version", [&](auto &) { wantsVersion = true; }});
  options.push_back({"help", nullptr, "print this help", [&](auto &) { wantsHelp = true; }, 'h'});

  // getopt returns an option's letter, so those without one get a number past all letters.
  std::vector<option> table;
  std::string letters = ":";
  for (const Option &entry : options) {
    int argument = entry.mayOmitValue ? optional_argument : required_argument;
    table.push_back({entry.name, entry.value ? argument : no_argument, nullptr,
                     entry.letter ? entry.letter : 256 + static_cast<int>(table.size())});
    if (entry.letter)
      letters += concat(entry.letter, entry.value ? ":" : "");
  }
  table.emplace_back();
  for (int code = 0;
       (code = getopt_long(argc, argv, letters.c_str(), table.data(), nullptr)) != -1;) {
    if (code == ':')
      throw Error(argv[optind - 1], " needs a value");
    if (code == '?' && optopt >= 256)
      throw Error("--", table[optopt - 256].name, " takes no value");
    auto found = std::ranges::find(table, code, &option::val);
    if (found == table.end())
      throw Error("unknown option '",
                  optopt > 0 && optopt < 256 ? concat("-", static_cast<char>(optopt))
                                             : argv[optind - 1],
                  "'; --help lists the options");
    apply(options[found - table.begin()], optarg);
  }

  if (wantsHelp)
    runtime::writeFiles({{"-", helpOf(usage, options)}});
  else if (wantsVersion)
    runtime::writeFiles({{"-", "Luminal " LUMINAL_VERSION "\n"}});
  else if (argc - optind != 1)
    throw Error("expected one program, but got ", argc - optind, "; --help shows how");
  else
    return argv[optind];
  return std::nullopt;
}

static void prepareForWriting() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // The next file to be opened would become a standard stream that is closed. This one is of no
  // use.
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  // Every output is open until the last one is whole.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int runTool(const char *name, const std::function<int()> &body) {
  prepareForWriting();
  try {
    return body();
  } catch (const Error &error) {
    std::cerr << (error.hasPlace() ? "" : concat(name, ": error: ")) << error.what() << '\n';
  } catch (const std::bad_alloc &) {
    std::cerr << name << ": error: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << name << ": error: " << error.what() << '\n';
  }
  return EXIT_FAILURE;
}

} // namespace luminal::tools
