// Finds two threads that touch one byte, one of them writing, with no barrier of theirs in between.
// It does not matter which ran first, or whether the result came out right.
//
// A phase is a block's work between two barriers. Each thread gets a new stamp in each phase, and
// each byte keeps the stamps of its last write and of its reads.
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include "emulator.h"

namespace {

struct History {
  uint32_t writer, reader;
  uint8_t seen;  // by that reader
};

constexpr size_t kHistoryBytes = (kDeviceBytes + kMostSharedBytes) * sizeof(History);
History *const of_device =
    static_cast<History *>(mmap(nullptr, kHistoryBytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
History *const of_shared = of_device + kDeviceBytes;

// The first stamps of the present launch, block and phase, and of the next phase. The last of a
// phase stands for several threads.
uint32_t launch_start, block_start, phase_start, phase_end = 1;
bool is_atomic;

[[noreturn]] void report(uint32_t stamp) {
  __sanitizer_print_stack_trace();
  die(stamp < block_start ? "a race between blocks" : "a race between the threads of a block");
}

// Stamps below `oldest` are of work that has ended.
void note(History *history, uint32_t oldest, const uint8_t *memory, size_t bytes, bool writes) {
  if (is_atomic) return;
  const uint32_t own = phase_start + threadIdx.x;
  const auto is_unordered = [&](uint32_t stamp) {
    return stamp >= phase_start ? stamp != own : stamp >= oldest && stamp < block_start;
  };
  for (History *byte = history; byte < history + bytes; byte++, memory++) {
    if (is_unordered(byte->writer)) report(byte->writer);
    if (!is_unordered(byte->reader)) {
      *byte = writes ? History{own, 0, 0} : History{byte->writer, own, *memory};
      continue;
    }
    // ASan has no hook for a write to what was just read, so only its effect shows.
    if (writes || byte->seen != *memory) report(byte->reader);
    if (byte->reader >= phase_start) byte->reader = phase_end - 1;
  }
}

}  // namespace

void begin_launch() {
  if (phase_end >> 31) {
    madvise(of_device, kHistoryBytes, MADV_DONTNEED);
    phase_end = 1;
  }
  launch_start = phase_end;
}

void begin_block() { block_start = phase_end; }

void begin_phase() {
  phase_start = phase_end;
  phase_end += blockDim.x + 1;
}

void note_device_access(size_t offset, const void *address, size_t bytes, bool writes) {
  note(of_device + offset, launch_start, static_cast<const uint8_t *>(address), bytes, writes);
}

void note_shared_access(size_t offset, const void *address, size_t bytes, bool writes) {
  note(of_shared + offset, block_start, static_cast<const uint8_t *>(address), bytes, writes);
}

Atomically::Atomically() { is_atomic = true; }
Atomically::~Atomically() { is_atomic = false; }
