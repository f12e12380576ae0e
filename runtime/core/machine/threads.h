/* Owns the process's one pool of worker threads. */
#ifndef GS_MACHINE_THREADS_H
#define GS_MACHINE_THREADS_H

#include <stdbool.h>
#include <stdint.h>

#define GS_MAX_THREADS 256

/* How many threads a gs_parallel_for on this thread may use, the caller included. Until it is set, that is
 * OMP_NUM_THREADS, or else the CPUs that the process may use. */
int gs_thread_count(void);

/* How many a gs_parallel_for would get just now: 1 inside another's task. */
int gs_threads_at_hand(void);

/* Clamps `count` to 1..GS_MAX_THREADS. Workers start when they are first needed. */
void gs_set_thread_count(int count);

/* Calls run(context, task) once for each task in [0, tasks), in any order and on any thread, and returns when all
 * have finished. A nested call, or one made while another thread has the pool, runs its tasks itself. */
void gs_parallel_for(int64_t tasks, void (*run)(void *context, int64_t task), void *context);

/* Makes gs_parallel_for on this thread use the libgomp that the process has already loaded, or stop doing so. Two
 * pools that take turns spin against each other, so code that runs inside PyTorch shares PyTorch's. Returns false,
 * and changes nothing, when `on` is asked for and there is no libgomp to borrow. */
bool gs_borrow_openmp(bool on);

#endif
