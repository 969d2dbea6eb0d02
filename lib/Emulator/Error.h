// How the emulator fails: anything may throw an Error, and the driver's entry points turn it into
// a return code.

#ifndef LUMINAL_EMULATOR_ERROR_H
#define LUMINAL_EMULATOR_ERROR_H

#include <sstream>
#include <stdexcept>

// The values of CUresult that the emulator returns: our name, CUDA's name, value, description.
#define LUMINAL_RESULTS(X)                                                                         \
  X(Success, CUDA_SUCCESS, 0, "no error")                                                          \
  X(InvalidValue, CUDA_ERROR_INVALID_VALUE, 1, "invalid argument")                                 \
  X(OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory")                                     \
  X(NotInitialized, CUDA_ERROR_NOT_INITIALIZED, 3, "the driver is not initialised")                \
  X(Deinitialized, CUDA_ERROR_DEINITIALIZED, 4, "the driver is shutting down")                     \
  X(InvalidDevice, CUDA_ERROR_INVALID_DEVICE, 101, "no such device")                               \
  X(InvalidContext, CUDA_ERROR_INVALID_CONTEXT, 201, "invalid context")                            \
  X(NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU, 209, "the image does not suit this device")      \
  X(InvalidPtx, CUDA_ERROR_INVALID_PTX, 218, "the PTX was rejected")                               \
  X(InvalidHandle, CUDA_ERROR_INVALID_HANDLE, 400, "invalid handle")                               \
  X(IllegalState, CUDA_ERROR_ILLEGAL_STATE, 401, "the object is in the wrong state")               \
  X(NotFound, CUDA_ERROR_NOT_FOUND, 500, "no such symbol")                                         \
  X(NotReady, CUDA_ERROR_NOT_READY, 600, "the work has not ended")                                 \
  X(IllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS, 700, "a kernel accessed memory out of bounds")     \
  X(LaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT, 702, "a kernel does not finish")                     \
  X(Assert, CUDA_ERROR_ASSERT, 710, "a kernel's assertion failed")                                 \
  X(IllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, 715, "a kernel misused an instruction")    \
  X(MisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS, 716, "a kernel used a misaligned address")   \
  X(LaunchFailed, CUDA_ERROR_LAUNCH_FAILED, 719, "a kernel failed")                                \
  X(CooperativeTooLarge, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720, "too many blocks at once")  \
  X(NotSupported, CUDA_ERROR_NOT_SUPPORTED, 801, "not supported")                                  \
  X(InvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE, 912, "the cluster's size is invalid")     \
  X(CaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "not allowed in a capture")    \
  X(CaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901, "the capture was spoilt")      \
  X(CaptureWrongThread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908, "another thread's capture")

namespace luminal::emulator {

enum class Result : int {
#define LUMINAL_ENUMERATOR(name, cudaName, value, description) name = (value),
  LUMINAL_RESULTS(LUMINAL_ENUMERATOR)
#undef LUMINAL_ENUMERATOR
};

/// Not the compiler's, since the emulator shares no code with what it checks.
std::string concat(const auto &...parts) {
  static_assert(!(std::is_same_v<decltype(parts), const uint8_t &> || ...), "prints a character");
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

struct Error : std::runtime_error {
  Error(Result code, const auto &...parts) : std::runtime_error(concat(parts...)), code(code) {}
  Result code;
};

/// The client stopped a launch. That is no fault of the kernel's.
struct Interruption : Error {
  using Error::Error;
};

[[noreturn]] void rejectPtx(unsigned line, const auto &...parts) {
  throw Error(Result::InvalidPtx, "PTX line ", line, ": ", parts...);
}

} // namespace luminal::emulator

#endif // LUMINAL_EMULATOR_ERROR_H
