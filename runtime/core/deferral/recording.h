/* Owns the recording of a call's launches for `capture`. They run as usual, and are listed as well. */
#ifndef GS_RECORDING_H
#define GS_RECORDING_H

#include "deferral/graphs.h"

/* Where a slot's memory comes from in a replay. `_deferral/recording.py` chooses. */
typedef enum { GS_SLOT_FIXED = 'f', GS_SLOT_INPUT = 'i', GS_SLOT_TEMPORARY = 't', GS_SLOT_HANDED_OUT = 'h' } GsSlotRole;

/* It owns all of its objects and, once it is closed, a reference to each slot's storage. */
typedef struct {
    GsSteps list;
    /* Called for each step, with None. With a text, it raises: that is something that cannot be recorded. */
    PyObject *witness;
    PyObject *objects; /* a list of what the steps borrow */
    /* The rest is set for replaying. */
    PyObject *plan, *roles, *bindings, *guards, *rebuild;
    struct {
        int64_t bytes;
        GsDevice device;
    } *forms;             /* of each slot's storage */
    GsStretch *stretches; /* NULL unless it uses the card */
    GsDtype default_dtype;
    unsigned switches; /* the card's */
    bool no_grad, is_busy;
} GsRecording;

/* This thread's open one, or NULL. */
extern _Thread_local GsRecording *gs_recording;

/* Returns whether it began. It does not where launches are already being deferred, recorded or profiled. */
bool gs_open_recording(GsRecording *recording);
void gs_close_recording(void);
void gs_free_recording(GsRecording *recording);

/* These return false with an exception set. The first lists a launch without running it. */
bool gs_record_step(const GsLaunch *launch);
/* Raises if this thread is recording. `what` is something that a replay could not do again. */
bool gs_check_not_recording(const char *what);

#endif
