#include "driver/streams.h"

enum { POOL = 32, PRIORITIES = 4 };

static struct {
    void **items;
    int count;
} used;

void *gs_cuda_new_stream(int priority) {
    static void *pools[PRIORITIES][POOL];
    static unsigned turns[PRIORITIES];
    const int level = priority >= 0 ? 0 : priority > -PRIORITIES ? -priority : PRIORITIES - 1;
    void **stream = &pools[level][turns[level]++ % POOL];
    return *stream || GS_DRIVER(new_stream, stream, GS_CUDA_INDEPENDENT_STREAM, -level) ? *stream : NULL;
}

bool gs_cuda_use_stream(void *stream) {
    int at = 0;
    while (at < used.count && used.items[at] != stream)
        at++;
    if (stream && at == used.count) {
        void **items = realloc(used.items, (at + 1) * sizeof *items);
        if (!items)
            return PyErr_NoMemory();
        (used.items = items)[used.count++] = stream;
        gs_cuda.has_streams = true;
    }
    gs_cuda_host.stream = stream;
    return true;
}

void *gs_cuda_mark(void *stream) {
    void *event;
    return GS_DRIVER(new_event, &event, GS_CUDA_UNTIMED_EVENT) && GS_DRIVER(record_event, event, stream) ? event : NULL;
}

int gs_cuda_is_ready(int status) { return status == GS_CUDA_NOT_READY ? 0 : gs_cuda_check(status, "a query") ? 1 : -1; }

int gs_cuda_has_passed(void *mark) {
    const int ready = gs_cuda_enter() ? gs_cuda_is_ready(gs_cuda_leave(gs_cuda.ask_of_event(mark))) : -1;
    return ready == 1 && !GS_DRIVER(free_event, mark) ? -1 : ready;
}

bool gs_cuda_follow_all_streams(void) {
    for (int at = -1; at < used.count; at++) {
        void *stream = at < 0 ? NULL : used.items[at], *mark;
        if (stream != gs_cuda_host.stream &&
            !((mark = gs_cuda_mark(stream)) && GS_DRIVER(follow_event, gs_cuda_host.stream, mark, 0) &&
              GS_DRIVER(free_event, mark)))
            return false;
    }
    return true;
}
