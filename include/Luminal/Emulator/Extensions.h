// What the emulator's libcuda.so.1 exports beside the CUDA driver API. NVIDIA's driver has none of
// these, so a client looks them up with dlsym: decltype(&luminalEmulatorConfigure) is the type.

#ifndef LUMINAL_EMULATOR_EXTENSIONS_H
#define LUMINAL_EMULATOR_EXTENSIONS_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers): C includes this file too.

#ifdef __cplusplus
extern "C" {
#endif

/// The chip to play. A zero field takes its default: compute capability 8.0, and the
/// multiprocessor count and shared memory of that capability's best-known chip.
struct LuminalEmulatorChip {
  /// Major times ten plus minor, such as 86. Environment: LUMINAL_EMULATOR_CAPABILITY.
  int32_t computeCapability;
  /// Environment: LUMINAL_EMULATOR_MULTIPROCESSORS.
  int32_t multiprocessors;
  /// The most that a block may opt in to. Environment: LUMINAL_EMULATOR_SHARED_BYTES.
  int32_t sharedBytesPerBlock;
};

struct LuminalEmulatorCounters {
  /// Instructions issued, once per warp, however few of its threads took part.
  uint64_t warpInstructions;
  /// 2*m*n*k for each mma and wgmma.
  uint64_t mmaFlops;
  /// Bytes that threads and asynchronous copies asked for. An atomic counts in both, a multicast
  /// once.
  uint64_t globalLoadBytes;
  uint64_t globalStoreBytes;
  /// Passes through shared memory's banks beyond the fewest that the accesses' widths need.
  uint64_t bankConflicts;
};

/// Chooses the chip, over what the environment says. It may be called at any time: a module runs on
/// the chip that was played when it was loaded, so programs for different chips can alternate.
/// Returns a CUresult: 0, or CUDA_ERROR_INVALID_VALUE for a chip that cannot be played.
int luminalEmulatorConfigure(const struct LuminalEmulatorChip *chip);

/// Chooses the order in which blocks and warps run.
/// Zero goes back to LUMINAL_EMULATOR_SEED, or else to 1. Returns a CUresult.
int luminalEmulatorSetSeed(uint64_t seed);

/// Makes later launches run only these blocks, numbered with x moving fastest. A negative number
/// counts from the end, and one outside a launch's grid is passed over. The whole cluster of a
/// chosen block runs. An empty list goes back to
/// LUMINAL_EMULATOR_BLOCKS, or else to every block. Returns a CUresult.
int luminalEmulatorChooseBlocks(const int64_t *blocks, uint64_t count);

/// Sets a function, or null, that a launch asks when it starts and then every few milliseconds, on
/// the thread that called. If it returns nonzero the launch fails with CUDA_ERROR_LAUNCH_TIMEOUT,
/// but unlike a fault leaves the context usable. It runs under the driver's lock.
void luminalEmulatorSetInterrupt(int (*isInterrupted)(void));

/// While `holds` is nonzero, cuEventQuery answers CUDA_ERROR_NOT_READY, as on a GPU that is behind.
void luminalEmulatorHoldEvents(int holds);

/// Reads the counters of the last launch, which has ended by the time cuLaunchKernel returns.
/// Returns a CUresult.
int luminalEmulatorLastCounters(struct LuminalEmulatorCounters *counters);

/// Explains the last driver call that failed; for a fault in a kernel it names the kernel, block,
/// thread and PTX line. Empty if none has failed. Valid until the next driver call.
const char *luminalEmulatorLastError(void);

#ifdef __cplusplus
}
#endif

#endif // LUMINAL_EMULATOR_EXTENSIONS_H
