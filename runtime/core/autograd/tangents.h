/* Owns the tangents that tensors carry in forward mode. transforms/forward_mode.c computes them. */
#ifndef GS_TANGENTS_H
#define GS_TANGENTS_H

#include "autograd/node.h"

extern int64_t gs_open_levels; /* on all threads, so that the usual case costs one load */

static inline bool gs_in_forward_mode(void) { return gs_open_levels && gs_levels.visible && !gs_levels.paused; }

/* Each returns false with an exception set. */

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

#endif
