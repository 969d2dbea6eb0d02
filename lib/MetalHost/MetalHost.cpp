// Does for a plan what a program on a Mac would: it allocates, binds, dispatches and copies.
#include "Luminal/MetalHost/MetalHost.h"

#include "Library.h"
#include "Pages.h"
#include "Threadgroups.h"

#include "Luminal/Runtime/Error.h"

#include <cstring>
#include <deque>
#include <span>

namespace luminal::metalhost {
namespace {

using namespace runtime;

// Apple's documented limits. They are not taken from the compiler, which they are to check.
constexpr uint32_t kMostThreads = 1024, kMostThreadgroupBytes = 32 << 10;

class Buffers {
public:
  Buffers(const Function &function, const CallSizes &sizes,
          const std::vector<HostTensor> &givenArguments)
      : function(function), sizes(sizes), workspace(sizes.workspaceBytes) {
    workspace.poison();
    for (const HostTensor &argument : givenArguments) {
      auto number = static_cast<uint32_t>(arguments.size());
      const Pages &pages = arguments.emplace_back(argument.data.size());
      argument.data.copy(pages.data(), pages.size());
      if (std::ranges::count(function.results, number, &Result::donor) == 0)
        pages.forbidWrites();
    }
    for (size_t i = 0; i < sizes.results.size(); ++i)
      results.emplace_back(function.results[i].donor ? 0 : sizes.results[i].bytes()).poison();
    for (const Constant &constant : function.constants) {
      const Pages &pages = constants.emplace_back(constant.bytes);
      for (size_t filled = 0; filled < pages.size(); filled += constant.data.size())
        constant.data.copy(pages.data() + filled, constant.data.size());
      pages.forbidWrites();
    }
  }

  /// From the operand's start to the end of what it lies in.
  std::span<char> operator[](Operand operand) const {
    auto whole = [](const Pages &pages) { return std::span(pages.data(), pages.size()); };
    if (operand.kind == Operand::Kind::Result) {
      std::optional<uint32_t> donor = function.results[operand.index].donor;
      return whole(donor ? arguments[*donor] : results[operand.index]);
    }
    if (operand.kind != Operand::Kind::Workspace)
      return whole(
          (operand.kind == Operand::Kind::Argument ? arguments : constants)[operand.index]);
    auto offset = static_cast<size_t>(sizes.values[operand.index]);
    if (offset > workspace.size())
      throw Error("a step's buffer lies outside the workspace");
    return whole(workspace).subspan(offset);
  }

private:
  const Function &function;
  const CallSizes &sizes;
  Pages workspace;
  std::deque<Pages> arguments, results, constants;
};

void runCopy(const Copy &copy, const CallSizes &sizes, const Buffers &buffers) {
  auto bytes = static_cast<size_t>(sizes.values[copy.bytes]);
  std::span<char> source = buffers[copy.source], target = buffers[copy.target];
  if (bytes > std::min(source.size(), target.size()) ||
      copy.target.kind == Operand::Kind::Argument || copy.target.kind == Operand::Kind::Constant)
    throw Error("a copy of ", bytes, " bytes leaves its buffers, or writes to an input");
  std::memmove(target.data(), source.data(), bytes);
}

void runLaunch(const Launch &launch, const CallSizes &sizes, const Buffers &buffers,
               const Library &library) {
  Dispatch work{library.entryOf(launch.kernel), static_cast<unsigned>(sizes.values[launch.blocks]),
                launch.threads, launch.sharedBytes};
  std::vector<int64_t> numbers;
  for (Operand operand : launch.operands)
    if (operand.kind == Operand::Kind::Size)
      numbers.push_back(sizes.values[operand.index]);
    else
      work.buffers.push_back(buffers[operand].data());
  if (!numbers.empty())
    work.buffers.push_back(numbers.data());
  if (work.buffers.size() > luminal_host::kBuffers)
    throw Error("it has ", work.buffers.size(), " buffers, but Metal binds at most ",
                luminal_host::kBuffers);
  if (launch.sharedBytes > kMostThreadgroupBytes)
    throw Error("it has ", launch.sharedBytes, " bytes of threadgroup memory, but Metal has ",
                kMostThreadgroupBytes);
  if (launch.threads == 0 || launch.threads > kMostThreads ||
      launch.threads % luminal_host::kLanes != 0)
    throw Error("it has ", launch.threads, " threads; expected whole SIMD groups, and at most ",
                kMostThreads);
  dispatch(work);
}

template <typename T>
T readScalar(std::span<char> bytes) {
  T value{};
  if (bytes.size() < sizeof value)
    throw Error("a check reads past the end of its buffer");
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

} // namespace

std::vector<HostTensor> run(const std::string &source, const std::string &sourceName,
                            const Function &function, const CallSizes &sizes,
                            const std::vector<HostTensor> &arguments) {
  std::set<std::string> kernels;
  for (const Step &step : function.steps)
    if (const auto *launch = std::get_if<Launch>(&step); launch && sizes.runs(*launch))
      kernels.insert(launch->kernel);
  Library library(source, sourceName, kernels);
  Buffers buffers(function, sizes, arguments);
  for (const Step &step : function.steps) {
    if (const auto *copy = std::get_if<Copy>(&step)) {
      runCopy(*copy, sizes, buffers);
    } else if (const auto &launch = std::get<Launch>(step); sizes.runs(launch)) {
      try {
        runLaunch(launch, sizes, buffers, library);
      } catch (const Error &error) {
        throw Error::at(sourceName, "kernel ", launch.kernel, ": ", error.what());
      }
    }
  }
  for (const HostCheck &check : function.checks)
    if (readScalar<uint8_t>(buffers[check.failed]) != 0)
      throw Error::at(check.place, check.message,
                      check.value ? concat(" ", readScalar<int64_t>(buffers[*check.value])) : "");
  std::vector<HostTensor> results;
  for (uint32_t i = 0; i < sizes.results.size(); ++i) {
    std::span<char> bytes = buffers[{Operand::Kind::Result, i}];
    results.push_back({sizes.results[i], {bytes.begin(), bytes.end()}});
  }
  return results;
}

} // namespace luminal::metalhost
