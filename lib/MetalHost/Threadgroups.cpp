// Threads are as far out of step as Metal allows. Each lane runs alone until it needs its SIMD
// group, and each SIMD group until it needs its threadgroup. So where a barrier is missing, a
// thread reads what has not been written. Odd threadgroups take both in the reverse order.
#include "Threadgroups.h"

#include "Pages.h"

#include "Luminal/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <deque>
#include <ucontext.h>

namespace luminal::metalhost {
namespace {

using namespace luminal_host;
using runtime::Error;

constexpr size_t kStackBytes = 1 << 20, kSignalStackBytes = 64 << 10;
constexpr std::array kFaults{SIGSEGV, SIGBUS, SIGFPE, SIGILL};

/// Swapping contexts makes a system call, so a context only starts a fiber, and jumps do the rest.
struct Fiber {
  Pages stack{kStackBytes};
  Thread thread{};
  Request *request = nullptr;
  sigjmp_buf resumption;
  ucontext_t start;
};

// Neither a new context nor a signal's handler takes a pointer.
sigjmp_buf scheduler;
Fiber *volatile running;
Entry entry;
volatile sig_atomic_t fault;

/// Where element `index` of a lane's share lies. Metal does not say, so this is a scramble.
std::pair<int, int> placeOf(unsigned lane, int index) {
  int number = (static_cast<int>(lane) * 2 + index) * 37 % (kMatrixSide * kMatrixSide);
  return {number / kMatrixSide, number % kMatrixSide};
}

float &elementOf(const Request &request, int index) {
  auto [row, column] = placeOf(running->thread.lane, index);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the number came from another address space.
  auto *first = reinterpret_cast<float *>(request.address);
  return first[row * request.rowStride + column * request.columnStride];
}

/// A lane loads its share early and stores it late, so that neither acts as a barrier.
void meet(Request *request) {
  for (int index = 0; index < 2 && request->kind == Request::Load; ++index)
    request->c.elements[index] = elementOf(*request, index);
  running->request = request;
  if (sigsetjmp(running->resumption, 0) == 0)
    siglongjmp(scheduler, 1);
  for (int index = 0; index < 2 && request->kind == Request::Store; ++index)
    elementOf(*request, index) = request->c.elements[index];
}

[[noreturn]] void runThreads() {
  for (Request end{Request::End};; meet(&end))
    entry(&running->thread, meet);
}

void onFault(int signal) {
  fault = signal;
  if (running)
    siglongjmp(scheduler, 1);
  std::signal(signal, SIG_DFL);
}

class FaultHandlers {
public:
  FaultHandlers() {
    fault = 0;
    stack_t own{.ss_sp = stack.data(), .ss_size = stack.size()};
    sigaltstack(&own, &earlierStack);
    struct sigaction action{};
    action.sa_handler = onFault;
    action.sa_flags = SA_ONSTACK | SA_NODEFER;
    for (size_t i = 0; i < kFaults.size(); ++i)
      sigaction(kFaults[i], &action, &earlier[i]);
  }
  FaultHandlers(const FaultHandlers &) = delete;
  FaultHandlers &operator=(const FaultHandlers &) = delete;
  ~FaultHandlers() {
    for (size_t i = 0; i < kFaults.size(); ++i)
      sigaction(kFaults[i], &earlier[i], nullptr);
    sigaltstack(&earlierStack, nullptr);
  }

private:
  Pages stack{kSignalStackBytes};
  stack_t earlierStack{};
  std::array<struct sigaction, kFaults.size()> earlier{};
};

std::string nameOf(const Thread &thread) {
  return concat("lane ", thread.lane, " of SIMD group ", thread.simdgroup);
}

std::string describe(const Fiber &fiber) {
  constexpr std::array kCalls{"",
                              "threadgroup_barrier",
                              "simdgroup_barrier",
                              "simd_shuffle_xor",
                              "simdgroup_load",
                              "simdgroup_store",
                              "simdgroup_multiply_accumulate"};
  const Request &request = *fiber.request;
  if (request.kind == Request::End)
    return nameOf(fiber.thread) + " has ended";
  return concat(nameOf(fiber.thread), " calls ", kCalls[request.kind], " on line ", request.line);
}

void requireTogether(const Fiber &first, const Fiber &second) {
  const Request &a = *first.request, &b = *second.request;
  if (a.kind != b.kind || a.line != b.line)
    throw Error("in threadgroup ", first.thread.group, ", ", describe(first), ", but ",
                describe(second));
  if (a.address != b.address || a.rowStride != b.rowStride || a.columnStride != b.columnStride)
    throw Error("in threadgroup ", first.thread.group, ", ", describe(first),
                " with other arguments than lane ", second.thread.lane);
}

void resume(Fiber &fiber) {
  running = &fiber;
  if (sigsetjmp(scheduler, 0) == 0) {
    if (fiber.request)
      siglongjmp(fiber.resumption, 1);
    setcontext(&fiber.start);
  }
  running = nullptr;
  if (fault)
    throw Error("in threadgroup ", fiber.thread.group, ", ", nameOf(fiber.thread),
                fault == SIGSEGV ? " made an access that is out of bounds or misaligned, or wrote "
                                   "to an input"
                                 : concat(" got the signal '", strsignal(fault), "'"));
}

using Lanes = std::array<Request *, kLanes>;

void shuffle(const Lanes &lanes) {
  std::array<unsigned, kLanes> words{};
  for (size_t lane = 0; lane < kLanes; ++lane)
    words[lane] = lanes[(lane ^ lanes[0]->address) % kLanes]->word;
  for (size_t lane = 0; lane < kLanes; ++lane)
    lanes[lane]->word = words[lane];
}

void multiply(const Lanes &lanes) {
  std::array<std::array<float, kMatrixSide>, kMatrixSide> a{}, b{};
  auto forEachElement = [&](const auto &body) {
    for (unsigned lane = 0; lane < kLanes; ++lane)
      for (int index = 0; index < 2; ++index)
        body(*lanes[lane], index, placeOf(lane, index).first, placeOf(lane, index).second);
  };
  forEachElement([&](const Request &own, int index, int row, int column) {
    a[row][column] = own.a.elements[index];
    b[row][column] = own.b.elements[index];
  });
  forEachElement([&](Request &own, int index, int row, int column) {
    for (int k = 0; k < kMatrixSide; ++k)
      own.c.elements[index] = std::fma(a[row][k], b[k][column], own.c.elements[index]);
  });
}

/// Until its lanes have ended, or wait for the other SIMD groups.
void runSimdgroup(std::deque<Fiber> &fibers, size_t first, bool backwards) {
  for (Lanes lanes{};;) {
    for (size_t step = 0; step < kLanes; ++step)
      resume(fibers[first + (backwards ? kLanes - 1 - step : step)]);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      requireTogether(fibers[first], fibers[first + lane]);
      lanes[lane] = fibers[first + lane].request;
    }
    if (lanes[0]->kind == Request::End || lanes[0]->kind == Request::ThreadgroupBarrier)
      return;
    if (lanes[0]->kind == Request::Shuffle)
      shuffle(lanes);
    if (lanes[0]->kind == Request::Multiply)
      multiply(lanes);
  }
}

} // namespace

void dispatch(const Dispatch &work) {
  entry = work.entry;
  Pages memory(work.threadgroupBytes);
  std::deque<Fiber> fibers(work.threads);
  for (unsigned number = 0; number < work.threads; ++number) {
    Fiber &fiber = fibers[number];
    fiber.thread = {{}, memory.data(), 0, number / kLanes, number % kLanes};
    std::ranges::copy(work.buffers, fiber.thread.buffers);
    getcontext(&fiber.start);
    fiber.start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
    makecontext(&fiber.start, runThreads, 0);
  }
  FaultHandlers handlers;
  for (unsigned group = 0; group < work.threadgroups; ++group) {
    memory.poison();
    for (Fiber &fiber : fibers)
      fiber.thread.group = group;
    bool backwards = group % 2 != 0;
    do {
      for (size_t step = 0; step < work.threads; step += kLanes)
        runSimdgroup(fibers, backwards ? work.threads - kLanes - step : step, backwards);
      for (size_t first = 0; first < work.threads; first += kLanes)
        requireTogether(fibers[0], fibers[first]);
    } while (fibers[0].request->kind != Request::End);
  }
}

} // namespace luminal::metalhost
