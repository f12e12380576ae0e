/* The vocabulary of generated op-by-op formulas. Each is a function of `GsFrame *frame`. */
#ifndef GRADSMITH_FORMULA_H
#define GRADSMITH_FORMULA_H

#include "gradsmith.h"

static inline GsValue gs_borrow(GsValue value) {
    value.owned = false;
    return value;
}

/* A number in a type that holds every int64 and every double, so that comparisons are exact. */
static inline long double gs_exact(GsValue number) {
    return number.kind == GS_FLOAT ? (long double)number.real : (long double)number.integer;
}

#define GS_FORMULA(name) static GsValue name(GsFrame *frame __attribute__((unused)))

#define SLOT(slot) gs_borrow(frame->slots[slot])
#define IS_ABSENT(slot) ((frame->absent >> (slot)) & 1)
#define SHARED(slot, formula) frame->runtime->share(frame, slot, formula)
#define TRUTH(value) frame->runtime->truth(frame, value)
#define SAME(left, right) frame->runtime->same(frame, left, right)
#define PICK(tensors, index) frame->runtime->pick(frame, tensors, index)
#define CALL(callee, count, ...)                                                                                       \
    frame->runtime->call(frame, frame->op->callees[callee], count, (GsValue[]){__VA_ARGS__})
#define FOLLOW(recipe, count, ...) frame->runtime->follow(frame, recipe, count, (GsValue[]){__VA_ARGS__})
#define LIST(kind, count, ...) frame->runtime->list(frame, kind, count, (GsValue[]){__VA_ARGS__})

#endif
