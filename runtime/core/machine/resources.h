/* Owns the question of how much of the machine this process may use. Each call asks the system afresh. */
#ifndef GS_MACHINE_RESOURCES_H
#define GS_MACHINE_RESOURCES_H

#include <stddef.h>
#include <stdint.h>

/* The CPUs in the affinity mask, or the control group's quota if that is less. At least 1. */
int gs_usable_cpus(void);

/* The machine's RAM, or the control group's limit if that is less, in bytes. */
size_t gs_usable_memory(void);

/* RAM and swap together, in bytes: no larger block could ever be filled. */
size_t gs_total_memory(void);

/* The lowest address of the calling thread's stack, or 1 if that is not known. */
uintptr_t gs_stack_end(void);

/* In nanoseconds, on the clock of Python's time.monotonic_ns. */
int64_t gs_now(void);

#endif
