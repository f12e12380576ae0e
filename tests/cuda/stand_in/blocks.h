// Runs the threads of one block, as fibers.
#pragma once

#include "kernel_abi.h"

// The caller has set all of stand_in_position but the thread. Returns what went wrong, or null.
const char *run_block(const StandInKernel &kernel, void **arguments);
