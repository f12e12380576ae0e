/* Keeps an op's tensors still. A kernel checks its arguments once, so no Python code may change their layout or memory
 * until it ends. Python can run in the middle of a kernel only during a pause, and every pause is counted here. */
#ifndef GS_PAUSES_H
#define GS_PAUSES_H

#include "interpreter/errors.h"

/* Large kernels run between these two, without the GIL. */
PyThreadState *gs_unlock(int64_t work);
void gs_relock(PyThreadState *state);

/* A kernel that needs Python's help, as to compile itself, calls for it between these two. */
void gs_pause_op(void);
void gs_resume_op(void);

/* Makes a tensor or a Node, and starts no collection: before Python 3.12 that would run finalisers on the spot. */
static inline PyObject *gs_new_object(PyTypeObject *type) {
    const int was_enabled = PyGC_Disable();
    PyObject *object = PyType_GenericAlloc(type, 0);
    if (was_enabled)
        PyGC_Enable();
    return object;
}

/* Waits for other threads' paused ops to end, and raises if this thread has one. A tensor's layout or memory can then
 * be changed, until Python code next runs. */
bool gs_await_ops(void);
/* Whether one is paused even after that wait, as a daemon thread's is while Python shuts down. */
bool gs_any_op_is_paused(void);

#endif
