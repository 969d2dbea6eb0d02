// Long work that its host, such as Python, can stop. Internal.
#ifndef LUMINAL_RUNNER_INTERRUPT_H
#define LUMINAL_RUNNER_INTERRUPT_H

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

namespace luminal::runtime {

/// Taking Python's lock from a busy thread costs 5 ms, so a host is asked much less often.
constexpr std::chrono::milliseconds kPause{50};

/// While it lives, `isInterrupted` on this thread asks `poll`.
struct Watch {
  explicit Watch(std::function<bool()> poll);
  Watch(const Watch &) = delete;
  Watch &operator=(const Watch &) = delete;
  ~Watch();

  std::function<bool()> poll;
  Watch *outer;
  std::chrono::steady_clock::time_point next = std::chrono::steady_clock::now() + kPause;
  bool isStopped = false;
};

/// Whether the enclosing work should stop. It may run the host's signal handlers.
int isInterrupted();

/// Runs `work` on a thread where `isInterrupted` never runs the host's code. That is for work that
/// asks while it holds a lock which such code may need too.
void onOwnThread(const std::function<void()> &work);

/// Runs a destructor's work that may wait for a GPU. A host sets it to let go of its own lock.
inline void (*whileWaiting)(const std::function<void()> &) = [](const auto &work) { work(); };

/// Lets one call at a time use a program. The wait can be interrupted.
class CallMutex {
public:
  void lock();
  bool try_lock();
  void unlock();

private:
  std::timed_mutex mutex;
  std::atomic<std::thread::id> holder;
};

} // namespace luminal::runtime

#endif // LUMINAL_RUNNER_INTERRUPT_H
