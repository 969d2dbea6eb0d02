#include "Luminal/Runtime/PendingRuns.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace luminal::runtime {

PendingRuns::~PendingRuns() {
  finish();
  for (Handle event : spareEvents)
    std::ignore = driver.eventDestroy.attempt(event);
}

void PendingRuns::add(Handle stream, bool isExclusive, Loans loans) {
  // Asking in batches keeps most calls to the one `cuEventRecord`.
  constexpr size_t kBatch = 16;
  if (runs.size() >= kBatch)
    forgetEnded();
  if (spareEvents.empty()) {
    Handle made = nullptr;
    driver.eventCreate(&made, Driver::kEventWithoutTiming);
    spareEvents.push_back(made);
  }
  Handle end = spareEvents.back();
  driver.eventRecord(end, stream);
  spareEvents.pop_back();
  pendingLoans += loans.size();
  runs.push_back({end, std::move(loans)});
  if (isExclusive)
    lastExclusive = end;
}

void PendingRuns::awaitTurn(Handle stream) const {
  if (lastExclusive)
    driver.streamWaitEvent(stream, lastExclusive, 0);
}

// After a fault nothing runs any more, and the context's next user hears of it.
void PendingRuns::finish() {
  for (; !runs.empty(); forgetOldest())
    std::ignore = driver.eventSynchronize.attempt(runs.front().end);
}

void PendingRuns::forgetEnded() {
  while (!runs.empty() && driver.eventQuery.attempt(runs.front().end) != Driver::kNotReady)
    forgetOldest();
}

void PendingRuns::forgetOldest() {
  Run &run = runs.front();
  if (run.end == lastExclusive)
    lastExclusive = nullptr;
  spareEvents.push_back(run.end);
  pendingLoans -= run.loans.size();
  std::ranges::move(run.loans, std::back_inserter(returned));
  runs.pop_front();
}

Loans PendingRuns::takeReturnedLoans() {
  if (pendingLoans > 0)
    forgetEnded();
  return std::exchange(returned, {});
}

} // namespace luminal::runtime
