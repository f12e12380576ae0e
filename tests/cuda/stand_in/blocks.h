// Runs the threads of a launch, as fibers.
#pragma once

#include "kernel_abi.h"

// Returns what went wrong, or null.
const char *run_grid(const StandInKernel &kernel, void **arguments, dim3 grid, dim3 block);
