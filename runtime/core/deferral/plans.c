#include "deferral/plans.h"

#include "driver/launch.h"
#include "machine/allocator.h"
#include "machine/threads.h"
#include "step_kernels.h"

static bool make_ready(const GsSlot *slot) {
    return gs_storage_back(slot->storage) &&
           (!gs_cuda.has_streams || gs_storage_visit(slot->storage, gs_cuda_host.stream));
}

static bool run_step(GsSteps *list, GsProgress *progress, int64_t index) {
    GsStep *step = list->steps.items[progress->step = index];
    for (GsPlace *place = step->places; place < step->places + step->place_count; place++) {
        const GsSlot *slot = &list->slots.items[place->slot];
        if (!make_ready(slot))
            return false;
        place->tensor.storage = slot->storage;
        place->tensor.data = slot->storage->data + slot->base + place->offset;
    }
    const GsDevice outer = gs_swap_device(step->launch.device);
    const unsigned *const outer_switches = gs_cuda_host.switches;
    gs_cuda_host.switches = step->launch.kind == GS_LAUNCH_HOST ? outer_switches : &step->switches;
    const bool ok = step->launch.run(&step->launch);
    gs_cuda_host.switches = outer_switches;
    gs_swap_device(outer);
    return ok;
}

bool gs_run_one_by_one(GsSteps *list, GsProgress *progress, int64_t end) {
    for (; progress->position < end; progress->position++) {
        const GsStep *step = list->steps.items[progress->position];
        if (!run_step(list, progress, progress->position))
            return false;
        for (int i = 0; i < step->place_count; i++) {
            const GsSlot *slot = &list->slots.items[step->places[i].slot];
            if (!slot->is_live && slot->last_step == progress->position)
                gs_storage_unback(slot->storage);
        }
    }
    return true;
}

/* A plan is a series of these. Each is followed by a slot and an offset for each array, the positions of its numbers,
 * and the slots that it uses last. */
typedef struct {
    int64_t step; /* for a kernel, -1 less the number of its threads on the card */
    int64_t kernel, array_count, number_count, done_count;
} Instruction;

typedef struct {
    const GsStepPhase *phase;
    GsStepTask task;
} Job;

static void run_task(void *context, int64_t number) {
    const Job *job = context;
    job->phase->run(&job->task, number);
}

static bool run_kernel(GsSteps *list, const Instruction *instruction) {
    const GsStepKernel *kernel = (const GsStepKernel *)(intptr_t)instruction->kernel;
    const int64_t *words = (const int64_t *)(instruction + 1);
    const int64_t threads = -1 - instruction->step;
    char *arrays[instruction->array_count + 1];
    double numbers[instruction->number_count + 1];
    for (int i = 0; i < instruction->array_count; i++, words += 2) {
        const GsSlot *slot = &list->slots.items[words[0]];
        if (!make_ready(slot))
            return false;
        arrays[i] = slot->storage->data + slot->base + words[1];
    }
    for (int i = 0; i < instruction->number_count; i++)
        numbers[i] = list->numbers.items[words[i]];
    if (threads) { /* its argument is those two, end to end */
        char argument[sizeof arrays + sizeof numbers];
        memset(argument, 0, sizeof argument);
        memcpy(argument, arrays, instruction->array_count * sizeof *arrays);
        memcpy(argument + instruction->array_count * sizeof *arrays, numbers,
               instruction->number_count * sizeof *numbers);
        GsCudaKernel loaded = {.functions[0][0] = (void *)kernel};
        return gs_cuda_launch(&loaded, -1, false, gs_cuda_grid(gs_blocks(threads, GS_CUDA_BLOCK)),
                              (GsCudaExtent){GS_CUDA_BLOCK, 1}, argument);
    }
    Job job = {kernel->phases, {arrays, numbers, NULL}};
    if (kernel->scratch_bytes && !(job.task.scratch = gs_allocate(kernel->scratch_bytes)))
        return !gs_failed(gs_out_of_memory());
    for (; job.phase->tasks; job.phase++) {
        if (job.phase->tasks == 1) {
            run_task(&job, 0);
            continue;
        }
        PyThreadState *state = gs_unlock(INT64_MAX);
        gs_parallel_for(job.phase->tasks, run_task, &job);
        gs_relock(state);
    }
    gs_release(job.task.scratch, kernel->scratch_bytes);
    return true;
}

bool gs_run_steps(GsSteps *list, GsProgress *progress) {
    if (!progress->plan)
        return gs_run_one_by_one(list, progress, list->steps.count);
    const int64_t *words = (const int64_t *)PyBytes_AsString(progress->plan);
    for (const int64_t count = PyBytes_Size(progress->plan) / sizeof *words; progress->position < count;) {
        const Instruction *instruction = (const Instruction *)(words + progress->position);
        if (!(instruction->step >= 0 ? run_step(list, progress, instruction->step) : run_kernel(list, instruction)))
            return false;
        const int64_t *done =
            (const int64_t *)(instruction + 1) + 2 * instruction->array_count + instruction->number_count;
        for (int i = 0; i < instruction->done_count; i++)
            gs_storage_unback(list->slots.items[done[i]].storage);
        progress->position = done + instruction->done_count - words;
    }
    return true;
}
