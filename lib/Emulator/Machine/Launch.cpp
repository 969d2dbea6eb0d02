#include "Machine/Launch.h"

#include "Machine/Cluster.h"
#include "Machine/Shuffle.h"

#include <algorithm>
#include <cfenv>
#include <list>
#include <utility>

namespace luminal::emulator {
namespace {

constexpr uint64_t kInstructionsPerPoll = 512;
/// The client's answer may be slow: Python must take its lock.
constexpr std::chrono::milliseconds kTimePerPoll{20};

/// The caller may have changed the rounding mode, or turned subnormals off.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&callers); }

private:
  std::fenv_t callers = {};
};

/// The numbers of the clusters that hold a chosen block, each once.
std::vector<uint64_t> chosenClusters(const Launch &launch) {
  std::set<uint64_t> numbers;
  uint64_t total = volume(launch.blocks);
  Dim3 clusters = launch.clusters();
  for (int64_t block : launch.settings.chosenBlocks) {
    if (uint64_t number = block < 0 ? total + block : block; number < total) {
      Dim3 index = coordinates(number, launch.blocks);
      uint64_t cluster = 0;
      for (size_t axis = index.size(); axis-- > 0;)
        cluster = cluster * clusters[axis] + index[axis] / launch.clusterShape[axis];
      numbers.insert(cluster);
    }
  }
  return {numbers.begin(), numbers.end()};
}

} // namespace

std::string toString(Dim3 point) {
  return concat("(", point[0], ", ", point[1], ", ", point[2], ")");
}

void Launch::stopIfInterrupted() {
  if (counters.warpInstructions < nextPollInstruction)
    return;
  nextPollInstruction = counters.warpInstructions + kInstructionsPerPoll;
  if (std::chrono::steady_clock::now() < nextPollTime)
    return;
  if (isExiting || (settings.isInterrupted && settings.isInterrupted()))
    throw Interruption(Result::LaunchTimeout, "kernel " + kernel.name + " was interrupted");
  nextPollTime = std::chrono::steady_clock::now() + kTimePerPoll;
}

// One cluster at a time is enough unless it waits for another. Only then do more become resident.
void Launch::run() {
  DefaultFloatEnvironment environment;
  std::list<Cluster> resident, spare;
  std::vector<uint64_t> chosen = chosenClusters(*this);
  uint64_t capacity = std::max<uint64_t>(residentBlocks / volume(clusterShape), 1);
  uint64_t started = 0, total = settings.chosenBlocks.empty() ? volume(clusters()) : chosen.size();
  while (started < total || !resident.empty()) {
    uint64_t wanted = std::clamp<uint64_t>(2 * resident.size(), 1, capacity);
    for (; resident.size() < wanted && started < total; ++started, ++progress) {
      if (spare.empty())
        spare.emplace_back(*this);
      resident.splice(resident.end(), spare, spare.begin());
      uint64_t next = shuffled(started, total, settings.seed);
      resident.back().start(coordinates(chosen.empty() ? next : chosen[next], clusters()), started);
    }

    uint64_t progressBefore = progress;
    for (auto cluster = resident.begin(); cluster != resident.end();) {
      auto current = cluster++;
      if (current->run())
        spare.splice(spare.begin(), resident, current);
    }
    bool isStuck = progress == progressBefore && (started == total || resident.size() == capacity);
    if (!std::exchange(sleepersYield, !isStuck) && isStuck)
      resident.front().reportDeadlock();
  }
}

} // namespace luminal::emulator
