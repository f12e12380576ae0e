/* Owns the one list of launches that are waiting, and the rules for when it runs.
 *
 * One thread at a time defers. A launch waits only if it is sure to succeed, and if nothing but launches can see its
 * memory. Any other, on any thread, first runs the list if it would read what the list writes, or write what it uses.
 * If memory runs out, the rest of the list goes on waiting, so no tensor is ever seen unfilled. */
#ifndef GS_DEFERRAL_H
#define GS_DEFERRAL_H

#include "deferral/plans.h"

/* (structure, its hash, the bytes of the largest result that nothing will see, why the list runs) -> a plan, or None */
extern PyObject *gs_planner;
/* A launch on fewer elements, whose inputs are there, runs at once: keeping it would cost more than fusing saves. */
extern int64_t gs_least_deferred;

/* Whether this thread's launches are being deferred, or recorded. */
extern _Thread_local bool gs_is_deferring;

/* Returns whether it began. It does not where launches are already being deferred, recorded or profiled. */
bool gs_begin_deferral(void);
/* Runs the list, even if an exception is set, which is then kept. Returns false if one is set afterwards. */
bool gs_end_deferral(void);

/* Runs whatever is waiting. These return false with an exception set. */
bool gs_flush(const char *reason);
/* Makes a tensor's memory real and up to date. If it is `exposed`, that holds from now on. */
bool gs_settle(const GsTensor *tensor, bool exposed);

/* Until the second call, this thread's launches neither wait nor are recorded. */
void gs_suspend_deferral(void);
void gs_resume_deferral(void);
bool gs_deferral_is_suspended(void);
static inline bool gs_defers_now(void) { return gs_is_deferring && !gs_deferral_is_suspended(); }

#endif
