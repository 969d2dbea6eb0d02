#include "Sanitizer/Fragments.h"

#include "Machine/Warp.h"

#include <algorithm>

namespace luminal::emulator {

void watchFragments(Kernel &kernel) {
  std::vector<bool> isWatched(kernel.rows);
  for (const Instruction &instruction : kernel.code)
    for (Row row : instruction.fragments)
      isWatched[row] = true;
  auto watches = [&](Instruction::Use use) -> bool { return isWatched[use.row]; };
  for (bool grew = true; grew;) {
    grew = false;
    for (const Instruction &instruction : kernel.code) {
      if (!instruction.isMove || std::ranges::none_of(instruction.uses, watches))
        continue;
      for (Instruction::Use use : instruction.uses) {
        bool isGuard = instruction.isGuarded && use.row == instruction.guard;
        grew |= !isGuard && !isWatched[use.row];
        isWatched[use.row] = !isGuard;
      }
    }
  }
  for (Instruction &instruction : kernel.code) {
    std::erase_if(instruction.uses, [&](Instruction::Use use) {
      return !watches(use) || !instruction.fragments.empty();
    });
    instruction.uses.shrink_to_fit();
  }
}

void Fragments::clear() {
  states.clear();
  groups.clear();
  fences = completedGroups = lastEnd = 0;
}

Fragments::State &Fragments::stateOf(Row row) {
  if (states.empty())
    states.resize(warp.launch.kernel.rows);
  return states[row];
}

void Fragments::touch(const Instruction &instruction, Mask lanes) {
  unsigned lane = std::countr_zero(lanes);
  if (instruction.isMove && !std::ranges::all_of(instruction.uses, &Instruction::Use::writes)) {
    move(instruction, lane);
    return;
  }
  for (Instruction::Use use : instruction.uses) {
    State &state = stateOf(use.row);
    if (isInFlight(state))
      failInFlight(instruction, lane, state);
    state = {&instruction, fences};
  }
}

void Fragments::move(const Instruction &instruction, unsigned lane) {
  State source;
  for (Instruction::Use use : instruction.uses)
    if (State state = stateOf(use.row);
        !use.writes && !isInFlight(source) && (isInFlight(state) || state.fences >= source.fences))
      source = state;
  for (Instruction::Use use : instruction.uses) {
    if (!use.writes)
      continue;
    State &target = stateOf(use.row);
    if (isInFlight(target) && !isInFlight(source))
      failInFlight(instruction, lane, target);
    target = source;
  }
}

void Fragments::issue(const Instruction &product, Knowledge end) {
  if (fences == 0)
    warp.fault(Result::LaunchFailed, product, 0,
               "missing wgmma.fence: one must come before a warpgroup's first product");
  lastEnd = end;
  State mine{&product, fences, static_cast<uint32_t>(completedGroups + groups.size() + 1)};
  for (size_t i = 0; i < product.fragments.size(); ++i) {
    State &state = stateOf(product.fragments[i]);
    mine.isAccumulator = i < product.count;
    if (isInFlight(state) && state.isAccumulator != mine.isAccumulator)
      failInFlight(product, 0, state);
    // Products may share A, and those of one shape follow each other on an accumulator.
    if (state.fences == fences && (state.group == 0 || state.isAccumulator != mine.isAccumulator ||
                                   (mine.isAccumulator && state.access->count != product.count)))
      warp.fault(Result::LaunchFailed, product, 0,
                 "missing wgmma.fence: since the last one, PTX line ", state.access->line,
                 " has accessed ", (mine.isAccumulator ? "an accumulator" : "a register of A"));
    state = mine;
  }
}

void Fragments::commit() { groups.push_back(lastEnd); }

void Fragments::wait(uint32_t allowed) {
  Knowledge end = 0;
  for (; groups.size() > allowed; groups.pop_front()) {
    end = groups.front();
    ++completedGroups;
  }
  warp.launch.ordering.teach(warp.order, kAllLanes, end);
}

void Fragments::failInFlight(const Instruction &instruction, unsigned lane,
                             const State &state) const {
  warp.fault(Result::LaunchFailed, instruction, lane, "use before wait: it touches ",
             (state.isAccumulator ? "an accumulator" : "a register of A"),
             " of the wgmma at PTX line ", state.access->line,
             ", which no wgmma.wait_group has covered");
}

} // namespace luminal::emulator
