/* The transforms that a call can pass through, each in a file of its own. dispatch/stack.h says how they stack. */
#ifndef GS_TRANSFORMS_H
#define GS_TRANSFORMS_H

#include "autograd/node.h"
#include "tensor/launch.h"

/* Finds the device of a call, and brings its scalars and indices there. It is the last of the stack. */
extern GsTransform gs_placement;

/* Shows Python each call that no other op made, while gs_watch.called is set. */
extern GsTransform gs_call_watcher;

/* Gives results their tangents, while the thread has a level open. */
extern _Thread_local GsTransform gs_forward_mode;

/* Makes a call on meta tensors of its arguments' forms, for the thread's gs_result_plan. */
extern _Thread_local GsTransform gs_rehearsal;

/* Casts the arguments of some ops, while the thread has a dtype for a device. 0 is none. */
extern _Thread_local GsTransform gs_autocast;
extern _Thread_local int gs_autocast_dtypes[GS_DEVICES];

/* Takes calls on complex tensors, while there are any. */
extern GsTransform gs_complex_forms;
void gs_count_complex_tensors(int change);
/* Whether the call will become calls of other ops there. */
bool gs_takes_complex_form(const GsCall *call);
/* Runs a user's op as calls of other ops. The Python face sets it. */
extern GsValue (*gs_call_by_ops)(const GsOp *op, const GsValue *arguments);

/* vmap lies below the stack: it is the gs_batch_launcher. The rules take (the op's name, the levels' sizes, the lifted
 * arguments, the shapes of one sample's results), and give a list of the results or NotImplemented. */
bool gs_launch_batched(GsLaunch *launch);
extern PyObject *gs_batching_rules;

#endif
