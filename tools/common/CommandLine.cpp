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
  std::vector<Option> list;
  forEachOption(compiler, [&]<typename T>(T &field, OptionInfo info) {
    auto set = [this, &field, info](const std::string &text) {
      if constexpr (std::is_same_v<T, bool>)
        field = true;
      else if constexpr (std::is_integral_v<T>)
        field = static_cast<T>(parseNumber(info.name, text, info.least, info.most));
      else
        field = text;
      if (!findChip(compiler.chip))
        throw Error(unknownChipMessage(compiler.chip));
      given[info.name] = concat("--", info.name, info.value ? "=" : "", text);
    };
    list.push_back({info.name, info.value, info.help, set});
  });
  list.insert(list.end(),
              {{"no-cache", nullptr, "neither read nor write the cache of compiled programs",
                [this](auto &) { given["no-cache"] = "--no-cache"; }},
               {"function", "NAME", "the function, if not @main or the only one",
                [this](auto &value) { function = value; }},
               {"report", "FILE", "write the launches and the workspace's size as JSON",
                [this](auto &value) { report = value; }}});
  return list;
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
