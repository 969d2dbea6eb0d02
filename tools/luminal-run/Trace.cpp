// A process for each multiprocessor, and in it a thread for each team.
#include "Run.h"

#include "Luminal/Runtime/Error.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

namespace luminal::tools {

using namespace runtime;

constexpr int kTraceVersion = 1;

std::string writeTrace(const std::vector<Timeline> &timelines, const std::string &clock) {
  Json events = Json::array();
  std::set<std::pair<uint32_t, uint32_t>> teams;
  // The model knows nothing of what lies between two megakernels, so they follow without a gap.
  uint64_t origin = UINT64_MAX, modelledSoFar = 0;
  for (const Timeline &timeline : timelines)
    for (const TaskTimes &times : timeline.measured)
      origin = std::min(origin, times.start);
  for (const auto &[launch, measured] : timelines) {
    if (!launch->megakernel)
      continue;
    const Megakernel &fused = *launch->megakernel;
    uint64_t shift = measured.empty() ? modelledSoFar : -origin;
    for (size_t number = 0; number < fused.tasks.size(); ++number) {
      const Task &task = fused.tasks[number];
      const TaskTimes &times = measured.empty() ? task.modelled : measured[number];
      auto slice = [&](const char *category, const std::string &name, uint64_t from, uint64_t to) {
        events.push_back({{"ph", "X"},
                          {"cat", category},
                          {"name", name},
                          {"pid", task.multiprocessor + 1},
                          {"tid", 2 * task.multiprocessor + task.team + 1},
                          {"ts", static_cast<double>(from + shift) / 1000},
                          {"dur", static_cast<double>(to - from) / 1000},
                          {"args",
                           {{"step", task.step},
                            {"first_block", task.firstBlock},
                            {"producers", task.producers},
                            {"source", fused.places[task.step]}}}});
      };
      if (times.ready > times.start)
        slice("wait", "fetch and wait", times.start, times.ready);
      slice("task", fused.steps[task.step], times.ready, times.end);
      teams.emplace(task.multiprocessor, task.team);
      modelledSoFar = std::max(modelledSoFar, times.end + shift);
    }
  }
  for (auto [multiprocessor, team] : teams)
    for (bool isProcess : {true, false})
      events.push_back({{"ph", "M"},
                        {"name", isProcess ? "process_name" : "thread_name"},
                        {"pid", multiprocessor + 1},
                        {"tid", 2 * multiprocessor + team + 1},
                        {"args",
                         {{"name", isProcess ? concat("multiprocessor ", multiprocessor)
                                             : concat("team ", team)}}}});
  return toText({{"displayTimeUnit", "ns"},
                 {"otherData", {{"version", kTraceVersion}, {"clock", clock}}},
                 {"traceEvents", std::move(events)}},
                -1);
}

} // namespace luminal::tools
