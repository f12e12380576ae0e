/* Owns the devices, and the one on which a thread's running op makes its tensors. */
#ifndef GS_DEVICE_H
#define GS_DEVICE_H

#include "interpreter/errors.h"

/* A tensor on the meta device has a shape and no elements. */
typedef enum { GS_CPU, GS_CUDA, GS_META, GS_DEVICES } GsDevice;

/* How many reasons there are, on all threads, to leave the plain path: a device other than the CPU in use, a transform,
 * a profiler. While there is none, a call or a launch pays for one test of this. It changes under the GIL. */
extern int64_t gs_detours;
static inline bool gs_has_detours(void) { return __builtin_expect(gs_detours != 0, 0); }

extern _Thread_local GsDevice gs_thread_device;

/* While an op or a Node runs, this says where, so that a kernel's new tensors land beside its arguments. */
static inline GsDevice gs_current_device(void) { return gs_has_detours() ? gs_thread_device : GS_CPU; }

/* Returns the old device, which the caller gives back to it when it is done. */
static inline GsDevice gs_swap_device(GsDevice device) {
    const GsDevice old = gs_current_device();
    if (device != old) {
        gs_thread_device = device;
        gs_detours += (device != GS_CPU) - (old != GS_CPU);
    }
    return old;
}

/* "cpu", "cuda:0" or "meta" */
GsShown gs_show_device(GsDevice device);

#endif
