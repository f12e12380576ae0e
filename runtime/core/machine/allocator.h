/* Owns the memory behind tensors, and a bounded cache of released blocks. Safe from any thread and across fork. */
#ifndef GS_MACHINE_ALLOCATOR_H
#define GS_MACHINE_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

/* An uninitialised, 64-byte aligned block, which the caller owns and gives to gs_release. Zero bytes give a block
 * too: NULL always means that the memory cannot be had. */
void *gs_allocate(size_t bytes);
/* False if the machine has less memory than that. */
bool gs_could_allocate(size_t bytes);

/* `bytes` is what was asked of gs_allocate. A NULL block is ignored. */
void gs_release(void *block, size_t bytes);

/* Gives cached blocks back to the system, except the very smallest. */
void gs_empty_cache(void);

/* For tests: lets this many more allocations through, and refuses the next. A negative count refuses none. */
void gs_fail_allocation(long count);

/* The bytes in use, counting blocks at their rounded-up size. */
size_t gs_allocated_bytes(void);

#endif
