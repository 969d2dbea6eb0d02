// The runs that a program has queued and that may not have ended. With them it can wait for its own
// work alone, where waiting for the context would spoil a stream capture. Internal.
#ifndef LUMINAL_RUNTIME_PENDINGRUNS_H
#define LUMINAL_RUNTIME_PENDINGRUNS_H

#include "Luminal/Runtime/Driver.h"

#include <deque>
#include <memory>
#include <vector>

namespace luminal::runtime {

/// Owners of memory that a run uses.
using Loans = std::vector<std::shared_ptr<void>>;

/// Use and destroy it within a `Device::Scope`.
class PendingRuns {
public:
  explicit PendingRuns(const Driver &driver) : driver(driver) {}
  PendingRuns(const PendingRuns &) = delete;
  PendingRuns &operator=(const PendingRuns &) = delete;
  ~PendingRuns();

  /// Call it once the run is queued. Exclusive runs share some memory, and so take turns.
  void add(Handle stream, bool isExclusive, Loans loans);
  /// Later work on the stream waits for the exclusive runs so far. The host does not.
  void awaitTurn(Handle stream) const;
  /// The host waits for every run.
  void finish();
  /// Those of the runs that have ended. To drop one may run any code, so that is the caller's part.
  Loans takeReturnedLoans();

private:
  struct Run {
    Handle end;
    Loans loans;
  };

  void forgetEnded();
  void forgetOldest();

  const Driver &driver;
  std::deque<Run> runs;
  std::vector<Handle> spareEvents;
  /// The end of one of `runs`, or null.
  Handle lastExclusive = nullptr;
  size_t pendingLoans = 0;
  Loans returned;
};

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_PENDINGRUNS_H
