// Runs a kernel's blocks one after another, and a block's threads on fibers. A thread runs until it
// ends or waits, and the earliest that can run is always next, so that one warp gets as far ahead
// of the others as its barriers allow.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <map>
#include <vector>

#include "emulator.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int kMostThreads = 1024, kLanes = 32;
constexpr size_t kStackBytes = 128 << 10;

// Switching by these, which keep no signal mask, is many times as fast as swapcontext.
struct Context {
  void *registers[8];
};

__attribute__((noipa, noreturn)) void jump_to(Context &context) {
  __builtin_longjmp(context.registers, 1);
}

__attribute__((noipa)) void switch_context(Context &from, Context &to) {
  if (!__builtin_setjmp(from.registers)) jump_to(to);
}

enum class State { kReady, kAtBlockBarrier, kAtWarpBarrier, kEnded };

struct Thread {
  State state;
  Context *fiber;  // NULL until it starts
  uint64_t offered[2];
  unsigned exchanges;
};

Thread threads[kMostThreads];
Context scheduler, fibers[kMostThreads];
std::vector<Context *> idle_fibers;
int fibers_made;
char *stacks, *shared_memory;
const EmulatedKernel *running_kernel;
Thread *running;
bool runs_backwards;
int64_t launches;
std::map<std::pair<int, const void *>, size_t> shared_allowances;

void serve_threads() {
  for (;;) {
    running_kernel->call(running_kernel->closure);
    running->state = State::kEnded;
    idle_fibers.push_back(running->fiber);
    switch_context(*running->fiber, scheduler);
  }
}

__attribute__((noipa)) void start_fiber(Thread &thread) {
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stacks + fibers_made * kStackBytes, 0, kStackBytes};
  makecontext(&start, serve_threads, 0);
  thread.fiber = &fibers[fibers_made++];
  if (!__builtin_setjmp(scheduler.registers)) setcontext(&start);
}

void resume(int number) {
  running = &threads[number];
  threadIdx = dim3(number, 0, 0);
  if (!running->fiber && idle_fibers.empty()) return start_fiber(*running);
  if (!running->fiber) {
    running->fiber = idle_fibers.back();
    idle_fibers.pop_back();
  }
  switch_context(scheduler, *running->fiber);
}

void wait_at(State barrier) {
  running->state = barrier;
  switch_context(*running->fiber, scheduler);
}

int in_order(int i, int count) { return runs_backwards ? count - 1 - i : i; }

// Runs a warp to its end or to the block's next barrier, and says which.
State run_warp(int first) {
  for (;;) {
    for (int i = 0; i < kLanes; i++) resume(first + in_order(i, kLanes));
    const State state = threads[first].state;
    for (int i = 0; i < kLanes; i++) {
      if (threads[first + i].state != state)
        die("the threads of a warp wait at different barriers");
    }
    if (state != State::kAtWarpBarrier) return state;
  }
}

void run_block(size_t shared_bytes) {
  memset(shared_memory, 0xff, shared_bytes);  // NaN, for a kernel that reads what nothing wrote
  const int warps = blockDim.x / kLanes;
  begin_block();
  for (unsigned i = 0; i < blockDim.x; i++) threads[i] = {};
  for (int ended = 0; ended < warps;) {
    begin_phase();
    for (int i = 0; i < warps; i++) ended += run_warp(in_order(i, warps) * kLanes) == State::kEnded;
    if (ended && ended < warps) die("some threads of a block ended while others wait at a barrier");
  }
}

bool is_launchable(const cudaLaunchConfig_t &config, const void *function) {
  const size_t allowed = std::max<size_t>(shared_allowances[{current_device, function}], 48 << 10);
  const dim3 grid = config.gridDim, block = config.blockDim;
  return grid.x && grid.x < 1u << 31 && grid.y && grid.y < 1 << 16 && grid.z == 1 && block.x &&
         block.x <= kMostThreads && block.x % kLanes == 0 && block.y * block.z == 1 &&
         config.dynamicSmemBytes <= allowed;
}

}  // namespace

void die(const char *why) {
  fprintf(stderr, "CUDA emulator: %s\n", why);
  abort();
}

void *emulated_shared_memory() { return shared_memory; }
void __syncthreads() { wait_at(State::kAtBlockBarrier); }

// Offers alternate between two places, since a lane may make its next before the last is read.
uint64_t emulated_exchange(uint64_t bits, int lane_difference) {
  const unsigned turn = running->exchanges++ % 2;
  running->offered[turn] = bits;
  wait_at(State::kAtWarpBarrier);
  return threads[threadIdx.x ^ lane_difference].offered[turn];
}

cudaError_t emulated_allow_shared_memory(const void *function, int bytes) {
  const std::lock_guard<std::mutex> guard(emulator_lock);
  if (static_cast<size_t>(bytes) > kMostSharedBytes) return cudaErrorInvalidValue;
  shared_allowances[{current_device, function}] = bytes;
  return cudaSuccess;
}

cudaError_t emulated_launch(const cudaLaunchConfig_t &config, const EmulatedKernel &kernel) {
  const std::lock_guard<std::mutex> guard(emulator_lock);
  if (!is_launchable(config, kernel.function)) return cudaErrorInvalidConfiguration;
  if (!stacks) {
    stacks = static_cast<char *>(mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (stacks == MAP_FAILED) die("no memory for stacks");
  }
  launches++;
  begin_launch();
  running_kernel = &kernel;
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  shared_memory = static_cast<char *>(malloc(config.dynamicSmemBytes));
  enter_kernel({stacks, kMostThreads * kStackBytes}, {shared_memory, config.dynamicSmemBytes},
               {kernel.closure, kernel.closure_bytes});
  const int blocks = gridDim.x * gridDim.y;
  for (int i = 0; i < blocks; i++) {
    blockIdx = dim3(in_order(i, blocks) % gridDim.x, in_order(i, blocks) / gridDim.x, 0);
    run_block(config.dynamicSmemBytes);
  }
  leave_kernel();
  free(shared_memory);
  return cudaSuccess;
}

void tw_emulator_run_backwards(int backwards) { runs_backwards = backwards; }
int64_t tw_emulator_launches() { return launches; }
