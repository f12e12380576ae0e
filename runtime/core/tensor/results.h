/* Owns where ops' results get their memory. A shape rule only describes a result, and this is what makes it.
 *
 * Usually that is a new tensor. For `out=`, the call is first rehearsed on the meta device, which shows which of the
 * results along the way is returned in the end. That one is then made on the caller's memory, unless
 * launches are batched, or kept for later: those must not see one memory as two storages. */
#ifndef GS_RESULTS_H
#define GS_RESULTS_H

#include "tensor/tensor.h"

enum { GS_MAX_RESULTS = 8 };

typedef struct {
    GsTensor *memory; /* the caller's, borrowed */
    bool is_read;     /* the call also reads some of that memory */
    int32_t serial;   /* which result gets it, counted from 1; 0 for none */
    bool as_it_is;    /* for a loop that takes any strides and dtype; otherwise only its bytes are lent */
} GsOffer;

typedef struct {
    bool rehearsing;
    int32_t results, launches; /* so far */
    int offer_count;
    GsOffer offers[GS_MAX_RESULTS];
} GsResultPlan;

/* Usually NULL. One that is set counts as a detour. */
extern _Thread_local GsResultPlan *gs_result_plan;
static inline bool gs_is_rehearsing(void) { return gs_result_plan && gs_result_plan->rehearsing; }

GsTensor *gs_planned_result(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes, const int64_t *strides,
                            bool flexible);

/* A new reference, laid out as for gs_empty_on. A `flexible` caller can write to any other strides and dtype too. */
static inline GsTensor *gs_new_result(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes,
                                      const int64_t *strides, bool flexible) {
    return gs_has_detours() && gs_result_plan ? gs_planned_result(device, dtype, ndim, sizes, strides, flexible)
                                              : gs_empty_on(device, dtype, ndim, sizes, strides);
}

#endif
