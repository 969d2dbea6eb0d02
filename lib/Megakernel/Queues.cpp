#include "Queues.h"

#include "Luminal/Kernel/Tasks.h"
#include "Luminal/Target/Rates.h"

namespace luminal::megakernel {
namespace {

/// The teams share its bandwidth and its units, so in the model they work one after the other.
struct Multiprocessor {
  double busyUntil = 0;
  /// Cycles of its last pause that no task has used to fetch early.
  double spare = 0;
  std::array<double, kTeams> teamsFreeAt{};
};

} // namespace

std::vector<Assignment> dealTasks(const TaskGraph &graph, std::span<const Cost> costs,
                                  const Chip &chip) {
  std::vector<Multiprocessor> multiprocessors(chip.multiprocessors);
  std::vector<Assignment> dealt;
  std::vector<double> readyAt;
  for (const TaskGraph::Task &task : graph.tasks) {
    if (task.waitsFor == std::ssize(readyAt)) {
      double &ready = readyAt.emplace_back(0);
      for (int producer : graph.producers[task.waitsFor])
        ready = std::max(ready, dealt[producer].end + chip.rates->handoffCycles);
    }
    auto chosen = std::ranges::min_element(multiprocessors, {}, &Multiprocessor::busyUntil);
    auto *team = std::ranges::min_element(chosen->teamsFreeAt);
    const Cost &cost = costs[dealt.size()];
    double start = *team, ready = std::max(start, readyAt[task.waitsFor]);
    if (ready > chosen->busyUntil)
      chosen->spare = ready - chosen->busyUntil;
    double hidden = std::min({cost.early, cost.work, chosen->spare, ready - start});
    chosen->spare -= hidden;
    *team = chosen->busyUntil = std::max(ready, chosen->busyUntil) + cost.work - hidden + 1;
    dealt.push_back({static_cast<int>(chosen - multiprocessors.begin()),
                     static_cast<int>(team - chosen->teamsFreeAt.begin()), start, ready, *team});
  }
  return dealt;
}

Counters::Counters(const TaskGraph &graph) {
  std::vector<std::vector<int>> waiters(graph.tasks.size());
  for (int list = 0; list < std::ssize(graph.producers); ++list)
    for (int producer : graph.producers[list])
      waiters[producer].push_back(list);
  awaited.resize(graph.producers.size());
  std::map<std::vector<int>, int> byWaiters;
  for (const std::vector<int> &lists : waiters) {
    if (lists.empty()) {
      ofTask.push_back(-1);
      continue;
    }
    auto [entry, isNew] = byWaiters.try_emplace(lists, totals.size());
    if (isNew) {
      totals.push_back(0);
      for (int list : lists)
        awaited[list].push_back(entry->second);
    }
    ofTask.push_back(entry->second);
    ++totals[entry->second];
  }
}

} // namespace luminal::megakernel
