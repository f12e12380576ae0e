// What the stand-in driver and the kernels that g++ compiles for it know of each other.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dim3 {
    unsigned x, y, z;
};

struct StandInPosition {
    dim3 thread, block, block_size, grid_size;
};

struct StandInKernel {
    void (*run)(void **arguments);
    int argument_count;
    const size_t *argument_sizes;
};

extern "C" {
// Of the thread that is running.
extern StandInPosition stand_in_position;

void stand_in_barrier();
// Waits for the warp's other lanes, and returns what all 32 offered. A lane outside the mask offers all ones, a NaN.
const uint64_t *stand_in_exchange(unsigned mask, uint64_t offered);
}
