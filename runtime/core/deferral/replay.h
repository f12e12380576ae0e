/* Owns the replaying of a recording: whether it applies to a call, and its steps' dealings with Python. */
#ifndef GS_REPLAY_H
#define GS_REPLAY_H

#include "deferral/recording.h"

/* How a tensor lies in its slot of the open recording, which it is given if it has none. Bytes, or NULL. */
PyObject *gs_place_in_recording(GsTensor *tensor);

/* These add a step to the open recording, and return false with an exception set. */

bool gs_record_host_call(PyObject *function);
/* The tensor, which may be NULL, becomes the .grad of `target`, or of the argument whose position that is. With None,
 * it becomes the next result. */
bool gs_record_hand_out(GsTensor *tensor, PyObject *target);

/* Readies a closed recording whose `roles` are set. */
bool gs_prepare_replay(GsRecording *recording);

/* Returns the results, NotImplemented if the recording is not of such a call, or NULL with an exception. `step` is then
 * the one that raised, or -1. `arguments` is a tuple.
 *
 * A binding is (a tensor or an argument's position, whether its .grad is meant, that one's place or None). A guard is
 * (a dict, a key, the very object that it must hold). */
PyObject *gs_replay(GsRecording *recording, PyObject *arguments, int64_t *step);

#endif
