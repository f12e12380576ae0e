/* Owns what the launch of a reduction carries. */
#ifndef GS_DISPATCH_REDUCTION_H
#define GS_DISPATCH_REDUCTION_H

#include "dispatch/dispatch.h"

typedef struct {
    GsReduction plan;
    GsDtype promoted;
    bool keepdim;
    int64_t count; /* of the elements that go into each of the result's */
} GsReductionCall;

#endif
