#include "interpreter/pauses.h"

#include <pthread.h>
#include <sched.h>

enum { LEAST_UNLOCKED_WORK = 32768 };

static int64_t pauses, waiters;
static _Thread_local int64_t own_pauses;

static void forget_other_threads(void) {
    pauses = own_pauses;
    waiters = 0;
}

__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_other_threads); }

void gs_pause_op(void) { pauses++, own_pauses++; }
void gs_resume_op(void) { pauses--, own_pauses--; }

/* While anyone waits, kernels keep the GIL. So an op that comes back from one kernel runs on to its end. */
PyThreadState *gs_unlock(int64_t work) {
    if (work < LEAST_UNLOCKED_WORK || waiters)
        return NULL;
    gs_pause_op();
    return PyEval_SaveThread();
}

void gs_relock(PyThreadState *state) {
    if (!state)
        return;
    PyEval_RestoreThread(state);
    gs_resume_op();
}

/* Once Python is shutting down, a daemon thread never comes back. */
bool gs_await_ops(void) {
    if (own_pauses)
        return GS_REFUSE(PyExc_RuntimeError, "a tensor's data or shape cannot be replaced in the middle of an op, "
                                             "as from a finaliser or a signal handler");
    for (waiters++; pauses && Py_IsInitialized();) {
        PyThreadState *state = PyEval_SaveThread();
        sched_yield();
        PyEval_RestoreThread(state);
    }
    waiters--;
    return true;
}

bool gs_any_op_is_paused(void) { return pauses != 0; }
