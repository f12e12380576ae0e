/* Owns our streams, and the marks by which the host learns that a stream has got as far as some work.
 * A function that returns false or NULL has set an exception. */
#ifndef GS_CUDA_STREAMS_H
#define GS_CUDA_STREAMS_H

#include "driver/driver.h"

/* It lives as long as the process, since blocks of memory name it. A few are handed out in turn for each priority. */
void *gs_cuda_new_stream(int priority);
/* Makes it this thread's current one. */
bool gs_cuda_use_stream(void *stream);
/* Makes later work on the current stream wait for all that is queued on any other that has been used. */
bool gs_cuda_follow_all_streams(void);

/* An event after all that the stream holds now. gs_cuda_has_passed frees it, once it answers 1. */
void *gs_cuda_mark(void *stream);
/* It never waits. -1 with an exception. */
int gs_cuda_has_passed(void *mark);

/* For the status of a query: 1 if the work is done, 0 if it is not, or -1 with an exception. */
int gs_cuda_is_ready(int status);

#endif
