/* Lets Python watch the graph being recorded and run: saved-tensor hooks, anomaly mode and traces.
 *
 * Each watcher is NULL while no thread wants it, so the hot path pays for one test of a global. */
#ifndef GS_WATCH_H
#define GS_WATCH_H

#include "autograd/node.h"

typedef struct {
    PyObject *pack;     /* (tensor, or tuple of them) -> a callable that gives it back, or None to save it as it is */
    PyObject *recorded; /* (node) */
    PyObject *ran;      /* (node, gradients in, gradients out or an exception, start, end), in nanoseconds */
    PyObject *called;   /* (op name, whether it writes, arguments, result), for calls that no other op made */
} GsWatchers;

extern GsWatchers gs_watch;

/* Shows a complete Node to `pack` and `recorded`. */
bool gs_announce_slowly(GsNode *node);
static inline bool gs_announce(GsNode *node) {
    return !(gs_watch.pack || gs_watch.recorded) || gs_announce_slowly(node);
}

/* Gives back what `pack` replaced: an owned tensor, or list of tensors. */
GsValue gs_unpack_packed(GsValue packed);

/* What the engine runs a Node with: gs_apply, unless a profiler stands in front of that. */
extern bool (*gs_run_node)(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results);
/* The same, shown to `ran`. */
bool gs_apply_watched(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results);

extern _Thread_local bool gs_inside_op;
static inline bool gs_call_is_watched(void) { return __builtin_expect(gs_watch.called != NULL, 0) && !gs_inside_op; }
/* Shows `called` a call, and its borrowed result. */
bool gs_show_call(const GsCall *call, GsValue result);
/* Shows `called` a cut that no op made: `.data`, or `detach_` just before it happens. */
bool gs_show_alias(const char *name, const GsTensor *source, GsTensor *alias);

#endif
