// Loads, stores, atomics and asynchronous copies. Every access takes effect at once and for all
// threads, so orderings, scopes and fences matter only to the sanitizer.

#include "Instructions/Numbers.h"
#include "Instructions/Opcodes.h"
#include "Machine/Access.h"

#include <cstring>

namespace luminal::emulator {
namespace {

enum Order : uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease, Sequential };

Semantics &takeSemantics(Form &form, Order byDefault) {
  unsigned order =
      form.takeOneOf({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"})
          .value_or(byDefault);
  Semantics &semantics = form.instruction.semantics;
  constexpr std::array kScopes = {Scope::Block, Scope::Cluster, Scope::Device, Scope::Device};
  if (order != Weak)
    semantics.scope = kScopes[form.takeOneOf({"cta", "cluster", "gpu", "sys"}).value_or(2)];
  if (semantics.scope == Scope::Cluster)
    form.requireSm90();
  semantics.acquires = order >= Acquire && order != Release;
  semantics.releases = order >= Release;
  return semantics;
}

// Loads and stores move `count` pieces of at most a word each, one for each operand.

template <typename Piece>
void executeLoad(Warp &warp, const Instruction &instruction, Mask lanes) {
  unsigned bytes = instruction.count * sizeof(Piece);
  Lanes<uint8_t *> pointers = resolve(warp, instruction, {Access::Load, lanes, bytes});
  for (unsigned i = 0; i < instruction.count; ++i) {
    Lanes<uint32_t> &row = warp.row(instruction.operands[i]);
    forEachLane(lanes, [&](unsigned lane) {
      Piece piece;
      std::memcpy(&piece, pointers[lane] + i * sizeof(Piece), sizeof(Piece));
      row[lane] = piece; // NOLINT(bugprone-signed-char-misuse): a signed load extends its sign.
    });
    if (instruction.widened >> i & 1)
      widenResult(warp, instruction.operands[i], instruction.type, lanes);
  }
}

template <typename Piece>
void executeStore(Warp &warp, const Instruction &instruction, Mask lanes) {
  unsigned bytes = instruction.count * sizeof(Piece);
  auto storedByte = [&](unsigned lane, unsigned byte) -> uint8_t {
    return warp.row(instruction.operands[byte / sizeof(Piece)])[lane] >> 8 * (byte % sizeof(Piece));
  };
  Lanes<uint8_t *> pointers =
      resolve(warp, instruction, {Access::Store, lanes, bytes, 0, nullptr, storedByte});
  for (unsigned i = 0; i < instruction.count; ++i) {
    const Lanes<uint32_t> &row = warp.row(instruction.operands[i]);
    forEachLane(lanes, [&](unsigned lane) {
      std::memcpy(pointers[lane] + i * sizeof(Piece), &row[lane], sizeof(Piece));
    });
  }
  ++warp.launch.progress;
}

/// Binds the register or vector of a load or a store, and returns the size of its pieces.
unsigned bindPieces(Form &form, bool isLoad) {
  Type type = form.instruction.type = form.takeType();
  auto vector = form.takeOneOf({"v2", "v4", "v8"});
  unsigned length = vector ? 2U << *vector : 1, words = (type.bytes() + 3) / 4;
  form.require(type != kPredicate && length * type.bytes() <= 16);
  for (const syntax::Operand &element : form.nextVector(length)) {
    Row row =
        isLoad ? form.resultRow(element, type, /*mayWiden=*/true) : form.sourceRow(element, type);
    for (unsigned word = 0; word < words; ++word)
      form.append(row + word);
  }
  form.instruction.count = length * words;
  return type.bytes() / words;
}

void decodeLoad(Form &form) {
  unsigned bytes = bindPieces(form, true);
  bool isSigned = form.instruction.type.kind == Type::Signed;
  if (bytes == 1)
    form.instruction.execute = isSigned ? executeLoad<int8_t> : executeLoad<uint8_t>;
  else if (bytes == 2)
    form.instruction.execute = isSigned ? executeLoad<int16_t> : executeLoad<uint16_t>;
  else
    form.instruction.execute = executeLoad<uint32_t>;
  form.address(form.takeSpace());
  Semantics &semantics = takeSemantics(form, Weak);
  semantics.observes = true;
  semantics.isReadOnly = form.take("nc");
  form.require(!semantics.releases);
  ignoreCacheHints(form);
}

void decodeStore(Form &form) {
  form.address(form.takeSpace());
  constexpr std::array<Handler, 3> kHandlers = {executeStore<uint8_t>, executeStore<uint16_t>,
                                                executeStore<uint32_t>};
  form.instruction.execute = kHandlers[std::countr_zero(bindPieces(form, false))];
  form.require(!takeSemantics(form, Weak).acquires);
  ignoreCacheHints(form);
}

/// `type` is an integer of the operands' size and sign.
void executeAtomic(Warp &warp, const Instruction &instruction, Mask lanes) {
  Type type = instruction.type;
  Lanes<uint8_t *> pointers = resolve(warp, instruction, {Access::Atomic, lanes, type.bytes()});
  Lanes<uint64_t> first = readIntegers(warp, instruction.operands[1], type);
  Lanes<uint64_t> second = readIntegers(warp, instruction.operands[2], type);
  forEachLane(lanes, [&](unsigned lane) {
    uint64_t old = 0;
    std::memcpy(&old, pointers[lane], type.bytes());
    old = extend(old, type);
    uint64_t updated = extend(instruction.combine(old, first[lane], second[lane]), type);
    std::memcpy(pointers[lane], &updated, type.bytes());
    // A failed attempt to take a lock is not progress.
    warp.launch.progress += updated != old;
    warp.row(instruction.operands[0])[lane] = old;
    if (type.bits == 64)
      warp.row(instruction.operands[0] + 1)[lane] = old >> 32;
  });
}

void decodeAtomic(Form &form, bool hasResult) {
  Type type = form.takeType();
  Space space = form.takeSpace();
  form.require(type != kPredicate && type.width() >= 16 && type.width() <= 64 &&
               (type.parts == 1 || type.isFloat()));
  bool compares = form.has("cas");
  form.instruction.execute = executeAtomic;
  form.instruction.combine =
      takeCombiner(form, type, space != Space::Shared && space != Space::Cluster);
  form.instruction.type = {type.kind == Type::Signed ? Type::Signed : Type::Unsigned,
                           static_cast<uint8_t>(type.width())};
  if (hasResult)
    form.result(type);
  else
    form.append(kSinkRow);
  form.address(space);
  form.source(type);
  form.sourceOr(compares, type, 0);
  takeSemantics(form, Relaxed).observes = hasResult;
  form.instruction.semantics.comparesAndSwaps = compares;
  ignoreCacheHints(form);
}

/// The `mode` of a copy: what its operand is.
enum CopyMode : uint8_t { SourceSize, IgnoreSource };

void executeCopy(Warp &warp, const Instruction &instruction, Mask lanes) {
  AsyncCopies::Copy copy{&instruction, lanes, instruction.count};
  Mask reading = 0;
  forEachLane(lanes, [&](unsigned lane) {
    uint32_t bytes = warp.row(instruction.operands[0])[lane];
    if (instruction.mode == IgnoreSource)
      bytes = (bytes != 0) != instruction.negatesSource ? 0 : copy.bytes;
    if (bytes > copy.bytes)
      warp.fault(Result::IllegalInstruction, instruction, lane, "the source size, ", bytes,
                 ", is larger than the copy");
    copy.sourceBytes[lane] = bytes;
    reading |= Mask{bytes > 0} << lane;
  });
  copy.from = resolve(warp, instruction, {Access::Load, reading, copy.bytes, 1, &copy.sourceBytes});
  auto storedByte = [&](unsigned lane, unsigned byte) -> uint8_t {
    return byte < copy.sourceBytes[lane] ? copy.from[lane][byte] : 0;
  };
  copy.to =
      resolve(warp, instruction, {Access::AsyncStore, lanes, copy.bytes, 0, nullptr, storedByte});
  warp.copies.start(copy);
}

void decodeCopyOperands(Form &form) {
  form.require(form.takeSpace() == Space::Shared && form.takeSpace() == Space::Global);
  form.address(Space::Shared, 0);
  form.address(Space::Global, 1);
  uint64_t bytes = form.immediate();
  bool bypassesL1 = form.requireOneOf({"ca", "cg"}) == 1;
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    form.reject("the size must be 16, or with .ca 4 or 8");
  form.instruction.count = bytes;
  form.instruction.execute = executeCopy;
  if (form.operandsLeft() <= (form.has("L2::cache_hint") ? 1U : 0U)) {
    form.constant(bytes);
  } else if (form.isPredicate(form.peek())) {
    form.instruction.mode = IgnoreSource;
    form.negatablePredicate();
  } else {
    form.source(kU32);
  }
  ignoreCacheHints(form);
}

void decodeCopy(Form &form) {
  form.require(form.take("async"));
  if (form.take("bulk")) {
    decodeBulkCopy(form);
  } else if (form.take("mbarrier")) {
    decodeArrivalOfCopies(form);
  } else if (form.take("commit_group")) {
    form.instruction.execute = [](Warp &warp, const Instruction &, Mask lanes) {
      warp.copies.commit(lanes);
    };
  } else if (form.take("wait_group")) {
    form.constant(form.immediate());
    form.instruction.execute = [](Warp &warp, const Instruction &instruction, Mask lanes) {
      warp.copies.wait(lanes, warp.row(instruction.operands[0])[0]);
    };
  } else if (form.take("wait_all")) {
    form.instruction.execute = [](Warp &warp, const Instruction &, Mask lanes) {
      warp.copies.commit(lanes);
      warp.copies.wait(lanes, 0);
    };
  } else {
    decodeCopyOperands(form);
  }
}

void decodeProxyFence(Form &form) {
  form.requireSm90();
  form.requireOneOf({"async"});
  form.instruction.execute = [](Warp &warp, const Instruction &instruction, Mask lanes) {
    if (warp.launch.settings.sanitizes)
      warp.proxyFences.add(warp, instruction, lanes);
  };
  // The sanitizer keeps the proxies apart only in shared memory.
  if (form.takeOneOf({"global", "shared::cta", "shared::cluster"}) == 0U)
    form.instruction.execute = doNothing;
}

void decodeInitFence(Form &form) {
  form.requireSm90();
  form.require(form.take("release") && form.take("cluster"));
  form.instruction.execute = [](Warp &warp, const Instruction &, Mask lanes) {
    if (warp.launch.settings.sanitizes)
      warp.launch.ordering.fenceInits(warp.order, lanes);
  };
}

void decodeFence(Form &form) {
  if (form.take("proxy")) {
    decodeProxyFence(form);
    return;
  }
  if (form.take("mbarrier_init")) {
    decodeInitFence(form);
    return;
  }
  form.take("gl");
  form.require(takeSemantics(form, AcquireRelease).scope != Scope::None);
  form.instruction.execute = [](Warp &warp, const Instruction &instruction, Mask lanes) {
    if (warp.launch.settings.sanitizes)
      warp.launch.ordering.fence(warp.order, lanes, instruction.semantics);
  };
}

void decodePrefetch(Form &form) {
  if (form.takeOneOf({"tensormap", "L1", "L2"}) == 0U)
    form.requireSm90();
  form.address(form.takeSpace());
  ignoreCacheHints(form);
  form.instruction.execute = doNothing;
}

} // namespace

void ignoreCacheHints(Form &form) {
  if (form.take("L2::cache_hint"))
    form.sourceRow(form.next(), kB64);
  form.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  form.ignore({"L1::evict_", "L1::no_allocate", "L2::evict_", "L2::64B", "L2::128B", "L2::256B"});
}

Opcodes memoryOpcodes() {
  return {
      {"ld", decodeLoad},
      {"ldu", decodeLoad},
      {"st", decodeStore},
      {"atom", [](Form &form) { decodeAtomic(form, true); }},
      {"red", [](Form &form) { decodeAtomic(form, false); }},
      {"cp", decodeCopy},
      {"fence", decodeFence},
      {"membar", decodeFence},
      {"prefetch", decodePrefetch},
  };
}

} // namespace luminal::emulator
