// A fiber runs one thread after another. Only when a thread has to wait does the next one get a fiber of its own, so a
// kernel with no barriers costs no switches. Blocks and threads go in a shuffled order, which changes with each launch
// and follows STAND_IN_SEED, so that whatever counts on an order that a card does not keep fails here too.
#include "blocks.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

StandInPosition stand_in_position;

// Saves the callee-saved registers and the stack pointer in `*from`, and resumes `to`. Unlike swapcontext, it makes no
// system call.
extern "C" void switch_stacks(void **from, void *to);
asm(R"(
    .text
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

namespace {

constexpr unsigned MOST_THREADS = 1024, WARP = 32, STACK_WORDS = 16384, SAVED_REGISTERS = 6;

enum class State { FINISHED, RUNNING, AT_BARRIER, EXCHANGING };

struct Thread {
    State state;
    void *stack_pointer;
    unsigned mask;
    uint64_t offered;
};

alignas(16) void *stacks[MOST_THREADS][STACK_WORDS];
Thread threads[MOST_THREADS];
uint64_t offers[WARP];
void *scheduler;
unsigned current, started, thread_count;
const StandInKernel *kernel;
void **arguments;
std::vector<unsigned> order; // of a block's threads
const int seed = getenv("STAND_IN_SEED") ? atoi(getenv("STAND_IN_SEED")) : 1;
std::minstd_rand chance(seed);

std::vector<unsigned> shuffled(size_t count) {
    std::vector<unsigned> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::shuffle(numbers.begin(), numbers.end(), chance);
    return numbers;
}

void become(unsigned thread) {
    const dim3 size = stand_in_position.block_size;
    stand_in_position.thread = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
    threads[current = thread].state = State::RUNNING;
}

void wait(State state) {
    threads[current].state = state;
    switch_stacks(&threads[current].stack_pointer, scheduler);
}

void resume(unsigned thread) {
    become(thread);
    switch_stacks(&scheduler, threads[thread].stack_pointer);
}

void run_fiber() {
    while (started < thread_count) {
        become(order[started++]);
        kernel->run(arguments);
        threads[current].state = State::FINISHED;
    }
    wait(State::FINISHED);
}

void start_fiber(void **stack) {
    void **return_address = stack + STACK_WORDS - 2;
    *return_address = reinterpret_cast<void *>(run_fiber);
    switch_stacks(&scheduler, return_address - SAVED_REGISTERS);
}

// A lane whose mask names a lane that is elsewhere, or gone, waits for ever. On a card, that is undefined.
bool try_exchange(unsigned first) {
    const unsigned lanes = thread_count - first < WARP ? thread_count - first : WARP;
    unsigned waiting = 0;
    for (unsigned lane = 0; lane < lanes; lane++)
        waiting |= (unsigned)(threads[first + lane].state == State::EXCHANGING) << lane;
    for (unsigned lane = 0; lane < WARP; lane++) {
        if (waiting >> lane & 1 && threads[first + lane].mask != waiting)
            return false;
        offers[lane] = waiting >> lane & 1 ? threads[first + lane].offered : ~uint64_t{0};
    }
    for (unsigned lane = lanes; lane--;)
        if (waiting >> lane & 1)
            resume(first + lane);
    return waiting != 0;
}

unsigned count_in(State state) {
    unsigned count = 0;
    for (unsigned thread = 0; thread < thread_count; thread++)
        count += threads[thread].state == state;
    return count;
}

} // namespace

void stand_in_barrier() { wait(State::AT_BARRIER); }

const uint64_t *stand_in_exchange(unsigned mask, uint64_t offered) {
    threads[current].mask = mask;
    threads[current].offered = offered;
    wait(State::EXCHANGING);
    return offers;
}

static const char *run_block() {
    started = 0;
    for (unsigned fiber = 0; started < thread_count; fiber++)
        start_fiber(stacks[fiber]);
    while (true) {
        for (unsigned thread : order)
            while (thread % WARP == 0 && try_exchange(thread))
                ;
        if (count_in(State::EXCHANGING))
            return "the lanes of a warp did not all reach a shuffle";
        const unsigned waiting = count_in(State::AT_BARRIER);
        if (!waiting)
            return nullptr;
        if (waiting != thread_count)
            return "the threads of a block did not all reach a barrier";
        std::reverse(order.begin(), order.end());
        for (unsigned thread : order)
            resume(thread);
    }
}

const char *run_grid(const StandInKernel &given_kernel, void **given_arguments, dim3 grid, dim3 block) {
    kernel = &given_kernel;
    arguments = given_arguments;
    stand_in_position.grid_size = grid;
    stand_in_position.block_size = block;
    order = shuffled(thread_count = block.x * block.y * block.z);
    for (unsigned number : shuffled(size_t{grid.x} * grid.y * grid.z)) {
        stand_in_position.block = {number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
        if (const char *problem = run_block())
            return problem;
    }
    return nullptr;
}

// So that a test meets the same orders whichever tests ran before it.
extern "C" void stand_in_restart_shuffling() { chance.seed(seed); }
