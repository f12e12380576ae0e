/* Owns the running of a list of steps: one by one, or as a plan says. A storage gets its memory just before it is first
 * used, and one that is not live gives it back after its last use. */
#ifndef GS_PLANS_H
#define GS_PLANS_H

#include "deferral/steps.h"

/* Where a run has got to. After a failure it can go on from there. */
typedef struct {
    /* The words of `_deferral/plans.py`, as bytes, which the caller keeps alive. NULL runs each step as it is. */
    PyObject *plan;
    int64_t position;
    int64_t step; /* the latest that was run as it is, or -1 */
} GsProgress;

/* Returns false with an exception set. */
bool gs_run_steps(GsSteps *list, GsProgress *progress);
/* With no plan, and up to the step before `end`. */
bool gs_run_one_by_one(GsSteps *list, GsProgress *progress, int64_t end);

#endif
