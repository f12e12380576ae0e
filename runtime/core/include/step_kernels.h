/* The contract between the core and the kernels that are generated for a list of launches. They are built where they
 * run, and never shipped, so this may change freely. */
#ifndef GRADSMITH_STEP_KERNELS_H
#define GRADSMITH_STEP_KERNELS_H

#include <stdint.h>

typedef struct {
    char *const *arrays;
    const double *numbers;
    char *scratch;
} GsStepTask;

/* Its tasks may run at once, in any order. */
typedef struct {
    void (*run)(const GsStepTask *call, int64_t task);
    int64_t tasks;
} GsStepPhase;

typedef struct {
    const GsStepPhase *phases; /* ends with one that has no tasks */
    int64_t scratch_bytes;
} GsStepKernel;

#endif
