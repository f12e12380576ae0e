/* Owns the CUDA graphs of a recording.
 *
 * A stretch is a run of steps that need nothing from the host. A graph holds addresses, so a stretch keeps one for each
 * set of addresses that its tensors keep coming back to, and otherwise runs step by step. So nothing is copied into or
 * out of a graph, and a result is as new as on the CPU. */
#ifndef GS_GRAPHS_H
#define GS_GRAPHS_H

#include "deferral/plans.h"

typedef struct GsStretch GsStretch;

bool gs_uses_card(const GsSteps *list);
/* The list's slots must all have their storages. The caller owns the result, which is NULL with an exception. */
GsStretch *gs_find_stretches(const GsSteps *list);
bool gs_run_stretches(GsSteps *list, GsStretch *stretches, GsProgress *progress);
void gs_free_stretches(GsStretch *stretches);

#endif
