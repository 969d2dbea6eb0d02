#include "Records.h"

#include "Luminal/Kernel/Tasks.h"

namespace luminal::megakernel {
namespace {

/// A thread polls one counter. Further waits go into records of their own, which run no block.
constexpr int kMostWaits = 64;
/// Records are copied in vectors, and each counter has a sector of the cache to itself.
constexpr int kVectorWords = kVectorBytes / 4, kCounterWords = 8;

using Record = std::vector<int32_t>;

int roundUp(size_t words, int multiple) {
  return static_cast<int>(divideUp(static_cast<int64_t>(words), multiple) * multiple);
}

Record emptyRecord(int step, int task) {
  Record record(FirstOperand);
  record[Kind] = -1;
  record[StepNumber] = step;
  record[BlockStride] = 1;
  record[TaskNumber] = task;
  return record;
}

Records link(std::vector<std::vector<Record>> queues) {
  Records records;
  for (const std::vector<Record> &queue : queues)
    for (const Record &record : queue)
      records.recordWords = std::max(records.recordWords, roundUp(record.size(), kVectorWords));
  std::vector<int32_t> &words = records.words;
  words.resize(queues.size() * records.recordWords);
  for (size_t team = 0; team < queues.size(); ++team) {
    size_t place = team * records.recordWords;
    for (Record &record : queues[team]) {
      words.resize(std::max<size_t>(words.size(), place + roundUp(record.size(), kVectorWords)));
      record[Next] = static_cast<int32_t>(words.size());
      std::ranges::copy(record, &words[place]);
      place = words.size();
    }
  }
  words.resize(words.size() + records.recordWords);
  return records;
}

} // namespace

Records writeRecords(const TaskGraph &graph, std::span<const StepRecord> steps,
                     std::span<const Assignment> dealt, int multiprocessors) {
  Counters counters(graph);
  std::vector<std::vector<Record>> queues(size_t{kTeams} * multiprocessors);
  int firstCounter = roundUp(queues.size() * TeamStateWords, kCounterWords);
  auto wordOf = [&](int counter) { return firstCounter + counter * kCounterWords; };

  int task = 0;
  for (const StepRecord &step : steps)
    for (const Share &share : step.shares) {
      std::vector<Record> &queue = queues[dealt[task].multiprocessor * kTeams + dealt[task].team];
      std::span<const int> waits = counters.awaited[graph.tasks[task].waitsFor];
      auto push = [&](Record record, size_t waitCount) {
        record[FirstWait] = static_cast<int32_t>(record.size());
        record[WaitCount] = static_cast<int32_t>(waitCount);
        for (int counter : waits.first(waitCount))
          record.insert(record.end(), {wordOf(counter), counters.totals[counter]});
        waits = waits.subspan(waitCount);
        queue.push_back(std::move(record));
      };
      Record record = emptyRecord(graph.tasks[task].step, task);
      while (std::ssize(waits) > std::min(kMostWaits, step.threads))
        push(record, std::min<size_t>(waits.size(), kMostWaits));
      record[Kind] = step.kind;
      record[FirstBlock] = share.first;
      record[BlockStride] = share.stride;
      record[EndBlock] = share.end;
      record[BlockCount] = step.blockCount;
      record[Signal] = counters.ofTask[task] < 0 ? 0 : wordOf(counters.ofTask[task]);
      record.insert(record.end(), step.operands.begin(), step.operands.end());
      push(record, waits.size());
      ++task;
    }
  for (std::vector<Record> &queue : queues)
    queue.push_back(emptyRecord(static_cast<int>(steps.size()), 0));

  Records records = link(std::move(queues));
  records.counterWords = wordOf(static_cast<int>(counters.totals.size()));
  return records;
}

} // namespace luminal::megakernel
