/* Owns the running of one group of loop nests on the CPU's threads. */
#ifndef GS_NESTS_TASKS_H
#define GS_NESTS_TASKS_H

#include "tiling.h"

/* All memory is borrowed. Returns false when out of memory. */
bool gs_run_group(const GsNestProgram *program, const GsNestGroup *group, const GsTiling *tiling,
                  const GsNumber *numbers, char *const *arrays);

#endif
