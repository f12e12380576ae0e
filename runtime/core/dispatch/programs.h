/* Owns the running of a compiled program of named indices: its temporary arrays, and its groups on either device. */
#ifndef GS_PROGRAMS_H
#define GS_PROGRAMS_H

#include "dispatch/dispatch.h"
#include "nests.h"

/* Everything in it is borrowed. */
typedef struct {
    const GsNestProgram *program;
    const GsNumber *numbers;
    GsTensor *const *tensors; /* the passed arrays, which are contiguous: inputs and then outputs */
    void *const *kernels;     /* on CUDA, the program's functions */
} GsProgramCall;

/* Returns false with an exception set. */
bool gs_run_program(const GsProgramCall *call, GsDevice device);

#endif
