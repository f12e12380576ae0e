/* Owns the small sums on sizes that every layer needs. */
#ifndef GS_MACHINE_ARITHMETIC_H
#define GS_MACHINE_ARITHMETIC_H

#include "gradsmith.h"

enum { GS_TASK_ELEMENTS = 16384 }; /* a thread's share of work; two of them are worth waking it for */

static inline int64_t gs_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t gs_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t gs_blocks(int64_t count, int64_t block) {
    return count <= block ? count > 0 : (count - 1) / block + 1;
}
static inline int64_t gs_whole_vectors(int64_t bytes) {
    return (bytes + GS_VECTOR_BYTES - 1) & -(int64_t)GS_VECTOR_BYTES;
}

/* The least power of two that reaches `count` or `most`. */
static inline int64_t gs_power_of_two_for(int64_t count, int64_t most) {
    int64_t power = 1;
    while (power < most && power < count)
        power *= 2;
    return power;
}

#endif
