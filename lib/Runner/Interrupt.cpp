#include "Luminal/Runner/Interrupt.h"

#include "Luminal/Runtime/Error.h"

#include <future>

namespace luminal::runtime {

static thread_local Watch *currentWatch = nullptr;

Watch::Watch(std::function<bool()> poll)
    : poll(std::move(poll)), outer(std::exchange(currentWatch, this)) {}

Watch::~Watch() { currentWatch = outer; }

int isInterrupted() {
  using Clock = std::chrono::steady_clock;
  Watch *watch = currentWatch;
  if (watch && !watch->isStopped && Clock::now() >= watch->next) {
    watch->isStopped = watch->poll();
    watch->next = Clock::now() + kPause;
  }
  return watch && watch->isStopped;
}

void onOwnThread(const std::function<void()> &work) {
  std::atomic<bool> isStopped = false;
  std::future<void> done = std::async(std::launch::async, [&] {
    Watch watch([&] { return isStopped.load(); });
    work();
  });
  while (done.wait_for(kPause) == std::future_status::timeout)
    isStopped = isInterrupted() != 0;
  done.get();
}

void CallMutex::lock() {
  if (holder == std::this_thread::get_id())
    throw Error("a signal handler cannot use the executable whose call it interrupted");
  while (!mutex.try_lock() && !mutex.try_lock_for(kPause))
    if (isInterrupted())
      throw Error("interrupted");
  holder = std::this_thread::get_id();
}

bool CallMutex::try_lock() { return mutex.try_lock(); }

void CallMutex::unlock() {
  holder = std::thread::id();
  mutex.unlock();
}

} // namespace luminal::runtime
