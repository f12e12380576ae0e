/* The transforms that a call can pass through, each in a file of its own. dispatch/stack.h says how they stack. */
#ifndef GS_TRANSFORMS_H
#define GS_TRANSFORMS_H

#include "autograd/node.h"

/* Finds the device of a call, and brings its scalars and indices there. It is the last of the stack. */
extern GsTransform gs_placement;

/* Shows Python each call that no other op made, while gs_watch.called is set. */
extern GsTransform gs_call_watcher;

/* Gives results their tangents, while the thread has a level open. */
extern _Thread_local GsTransform gs_forward_mode;

/* Makes a call on meta tensors of its arguments' forms, for the thread's gs_result_plan. */
extern _Thread_local GsTransform gs_rehearsal;

#endif
