/* Owns how a hand-written op is called. Its arguments are borrowed, and of the types that its entry declares. */
#ifndef GS_NATIVE_H
#define GS_NATIVE_H

#include "dispatch/dispatch.h"

/* What a shape rule has declared so far. The tensors are owned. */
typedef struct {
    GsDevice device; /* where the next will be */
    int count;
    GsTensor *tensors[GS_MAX_RESULTS];
} GsResults;

/* Each function returns false, or a failure, with an exception set. */
struct GsNative {
    /* Makes every check that needs no element's value, and declares the results in order. */
    bool (*shape)(const GsValue *arguments, GsResults *results);
    /* Fills the results that it is handed, which lie as they were declared. NULL leaves them as they are. */
    bool (*run)(const GsValue *arguments, GsTensor *const *results);
    /* What `run` has code for, as the dtype of the first tensor argument, or else of the first result. */
    GsDtypeSet dtypes;
    /* In place of all those: gives the owned result in one step. It touches no element, unless the op's entry says
     * that its sizes depend on values. */
    GsValue (*answer)(const GsValue *arguments);
    /* It may run later: `run` draws no random numbers, and fails only for want of memory or where `passes` says. */
    bool is_pure;
    /* If it is there, says on the CPU whether `run` will accept the elements of the argument at `checked`. */
    bool (*passes)(const GsValue *arguments);
    int checked;
    /* If it is there, says whether this call does arithmetic, for which `run` has code only in GS_C_TYPES. */
    bool (*computes)(const GsValue *arguments);
};

/* Whether the op, on CUDA, runs on copies on the host. */
bool gs_needs_host(const GsOp *op);
/* Set while a CUDA op runs on copies on the host. */
extern _Thread_local bool gs_on_behalf_of_cuda;

/* Consumes the tensor, which is NULL after a failure. */
static inline bool gs_add_result(GsResults *results, GsTensor *tensor) {
    results->tensors[results->count] = tensor;
    results->count += tensor != NULL;
    return tensor != NULL;
}

/* `strides` must lay the elements out densely. */
static inline bool gs_declare_strided(GsResults *results, GsDtype dtype, int ndim, const int64_t *sizes,
                                      const int64_t *strides) {
    return gs_add_result(results, gs_new_result(results->device, dtype, ndim, sizes, strides, false));
}
static inline bool gs_declare(GsResults *results, GsDtype dtype, int ndim, const int64_t *sizes) {
    return gs_declare_strided(results, dtype, ndim, sizes, NULL);
}
/* Of the model's shape, with the same order of dimensions in memory. */
static inline bool gs_declare_like(GsResults *results, const GsTensor *model, GsDtype dtype) {
    int64_t strides[GS_MAX_DIMS];
    return gs_declare_strided(results, dtype, model->ndim, model->sizes, gs_strides_like(strides, model));
}
/* The result is an argument, which is changed in place. */
static inline bool gs_declare_written(GsResults *results, GsTensor *argument) {
    return gs_add_result(results, gs_retain(argument));
}

#endif
