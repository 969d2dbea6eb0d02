// Runs a loaded program on a call's buffers, wherever they are.
#ifndef LUMINAL_LIB_RUNNER_STAGING_H
#define LUMINAL_LIB_RUNNER_STAGING_H

#include "Luminal/Runner/Report.h"
#include "Luminal/Runner/Runner.h"

namespace luminal::runtime {

/// Queues the program on the call's stream. Every result must have its buffer. A buffer on the host
/// goes through a copy on the device, and the call then waits for the stream. With
/// `counts`, or if the call is watched, each launch is noted in `record`.
void runStaged(const Device &device, Program &program, const Function &function, const Call &call,
               RunRecord &record, bool counts = false);

} // namespace luminal::runtime

#endif // LUMINAL_LIB_RUNNER_STAGING_H
