// What the search, the kernel compiler and the launcher agree on about a megakernel. Internal.
//
// Each block is two teams of warps, with a queue of tasks and half of the shared memory each. While
// one team computes or waits, the other's next task fetches its weights.
#ifndef LUMINAL_KERNEL_TASKS_H
#define LUMINAL_KERNEL_TASKS_H

#include "Luminal/Kernel/Layout.h"

namespace luminal {

/// This many threads can each have all 255 registers.
constexpr int kTeams = 2, kTeamThreads = 128;

/// Of a team's shared memory, for the records of its queue.
constexpr int kQueueBytes = 4096;
constexpr int sharedBytesOfTask(int sharedBytesPerBlock) {
  return sharedBytesPerBlock / kTeams / kSwizzleRepeatBytes * kSwizzleRepeatBytes - kQueueBytes;
}

} // namespace luminal

#endif // LUMINAL_KERNEL_TASKS_H
