/* Forward mode: the tangents that tensors carry, and how ops pass them on.
 *
 * Levels nest, and are counted from the outermost. While the tangents of one level are being computed, only the levels
 * outside it are visible, so a tangent can have a tangent but no level is confused with another. */
#ifndef GS_FORWARD_H
#define GS_FORWARD_H

#include "autograd/node.h"

enum { GS_MAX_LEVELS = 16 };

typedef struct {
    int open, visible;
    bool paused;                /* by inference mode */
    int propagating;            /* how many ops are computing tangents */
    int64_t ids[GS_MAX_LEVELS]; /* never reused, so a tangent from a closed level is never found again */
} GsLevels;

extern _Thread_local GsLevels gs_levels;
extern int64_t gs_open_levels; /* on all threads, so that the usual case costs one load */

static inline bool gs_in_forward_mode(void) { return gs_open_levels && gs_levels.visible && !gs_levels.paused; }

/* Returns the old number of visible levels. */
static inline int gs_show_levels(int count) {
    const int old = gs_levels.visible;
    gs_levels.visible = count;
    return old;
}

/* Tensors' tangents (tangents.c). Each returns false with an exception set. */

/* Gives a new reference, or NULL if the tensor has no tangent. */
bool gs_get_tangent(GsTensor *tensor, int level, GsTensor **tangent);
bool gs_set_tangent(GsTensor *tensor, int level, GsTensor *tangent);
/* The same, for a tensor that was changed in place. A view's base changes with it. */
bool gs_replace_tangent(GsTensor *tensor, int level, GsTensor *tangent);
/* Whether it has one at any visible level. It cannot fail. */
bool gs_has_tangent(const GsTensor *tensor);
/* Makes the tensor's table of tangents exist and be up to date, so that an alias can share it. */
bool gs_settle_tangents(GsTensor *tensor);

/* A new reference to an alias with no history, which carries the tangents that the tensor has or is about to get. */
static inline GsTensor *gs_without_history(GsTensor *tensor) {
    GsTensor *alias = !gs_open_levels || gs_settle_tangents(tensor) ? gs_detach(tensor) : NULL;
    if (alias && gs_open_levels)
        alias->tangents = Py_XNewRef(tensor->tangents);
    return alias;
}

/* Calls an op that has a Node, and gives its results their tangents. (propagate.c) */
GsValue gs_call_with_tangents(const GsOp *op, const GsValue *arguments);

/* Functions of gradsmith._C (levels.c) */
extern PyMethodDef gs_forward_functions[];

#endif
