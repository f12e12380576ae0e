#include "dispatch/programs.h"

#include <math.h>

#include "nests/tasks.h"

typedef struct {
    GsNestTile tile; /* first, so that a visit or a launch finds the rest */
    const GsProgramCall *call;
    const GsNestGroup *group;
    GsTensor *scratch;
} OnCard;

/* The kernel's argument is a gs::NestTile. */
static bool launch_kernel(const GsNestTile *tile, int number, int64_t threads) {
    const GsProgramCall *call = ((const OnCard *)tile)->call;
    const int numbers = 2 * call->program->number_count, arrays = call->program->array_count;
    int64_t argument[2 * GS_NEST_AXES + 1 + numbers + arrays];
    memcpy(argument, tile->start, sizeof tile->start);
    memcpy(argument + GS_NEST_AXES, tile->stop, sizeof tile->stop);
    argument[2 * GS_NEST_AXES] = (intptr_t)tile->scratch;
    memcpy(argument + 2 * GS_NEST_AXES + 1, tile->numbers, numbers * sizeof *argument);
    memcpy(argument + 2 * GS_NEST_AXES + 1 + numbers, tile->arrays, arrays * sizeof *argument);
    GsCudaKernel kernel = {.functions = {{call->kernels[number]}}};
    const GsCudaExtent grid = gs_cuda_grid(gs_blocks(threads, GS_CUDA_BLOCK));
    return threads <= 0 || gs_cuda_launch(&kernel, -1, false, grid, (GsCudaExtent){GS_CUDA_BLOCK, 1}, argument);
}

static bool run_tile_on_card(GsNestTile *tile) {
    OnCard *card = (OnCard *)tile;
    const int64_t bytes = fmin(card->group->measure(tile).scratch, 0x1p60);
    if (bytes > (card->scratch ? card->scratch->numel : 0)) {
        GS_REPLACE(card->scratch, NULL);
        if (!(card->scratch = gs_empty_on(GS_CUDA, GS_UINT8, 1, &bytes, NULL)))
            return false;
        tile->scratch = card->scratch->data;
    }
    return card->group->run(tile);
}

static GsValue identity_of(const GsNestArray *array) {
    if (array->combine == GS_NEST_SUM)
        return gs_int(0);
    const bool is_lowest = array->combine == GS_NEST_AMAX;
    return array->is_whole ? gs_int(is_lowest ? INT64_MIN : INT64_MAX) : gs_float(is_lowest ? -INFINITY : INFINITY);
}

static bool run_group(const GsProgramCall *call, const GsNestGroup *group, GsDevice device, GsTensor *const *tensors,
                      char *const *arrays) {
    static const GsNestServices services = {.launch = launch_kernel};
    OnCard card = {{&services, call->numbers, arrays, NULL, {0}, {0}}, call, group, NULL};
    const GsTiling tiling = gs_plan_tiles(call->program, group, card.tile, device == GS_CUDA);
    if (device == GS_CPU) {
        PyThreadState *state = gs_unlock(fmin(tiling.work / 4, 0x1p60));
        const bool ok = gs_run_group(call->program, group, &tiling, call->numbers, arrays);
        gs_relock(state);
        return ok || !gs_failed(gs_out_of_memory());
    }
    for (const GsNestOutput *output = group->outputs; output < group->outputs + group->output_count; output++)
        if (output->needs_filling &&
            !gs_fill(tensors[output->array], identity_of(&call->program->arrays[output->array])))
            return false;
    const bool ok =
        gs_walk_tiles(group, &tiling, (int64_t[GS_NEST_AXES]){0}, tiling.extents, &card.tile, run_tile_on_card);
    gs_let_go(card.scratch);
    return ok;
}

static GsDtype dtype_of(const GsNestProgram *program, const GsNestArray *array) {
    return array->is_whole ? GS_INT64 : program->element_size == 8 ? GS_FLOAT64 : GS_FLOAT32;
}

/* The loops trust the extents, so a tensor that does not have them must never get there. */
static bool check_passed(const GsProgramCall *call, int index, GsDevice device) {
    const GsNestArray *array = &call->program->arrays[index];
    const GsTensor *tensor = call->tensors[index];
    const int64_t count = gs_nest_elements(array, call->numbers);
    if (gs_device_of(tensor) != device)
        return GS_REFUSE(PyExc_RuntimeError,
                         "Expected all tensors to be on the same device, but found at least two devices, %s and %s!",
                         gs_show_device(device).text, gs_show_device(gs_device_of(tensor)).text);
    return (tensor->contiguous && tensor->numel == count && tensor->dtype == dtype_of(call->program, array)) ||
           GS_REFUSE(PyExc_RuntimeError, "a tensor is now %s, and the forward pass needs %lld elements of %s",
                     gs_show_tensor(tensor).text, (long long)count, gs_dtypes[dtype_of(call->program, array)].name);
}

bool gs_run_program(const GsProgramCall *call, GsDevice device) {
    const GsNestProgram *program = call->program;
    GsTensor *tensors[program->array_count];
    char *arrays[program->array_count];
    bool ok = true;
    for (int i = 0; i < program->array_count; i++) {
        tensors[i] = i < program->passed_count ? call->tensors[i] : NULL;
        arrays[i] = tensors[i] ? tensors[i]->data : NULL;
        ok = ok && (!tensors[i] || check_passed(call, i, device));
    }
    for (int group = 0; group < program->group_count; group++) {
        for (int i = program->passed_count; ok && i < program->array_count; i++) {
            if (program->arrays[i].first_group != group)
                continue;
            const int64_t count = gs_nest_elements(&program->arrays[i], call->numbers);
            tensors[i] = gs_empty_on(device, dtype_of(program, &program->arrays[i]), 1,
                                     &(int64_t){count < 0 ? INT64_MAX : count}, NULL);
            arrays[i] = (ok = tensors[i] != NULL) ? tensors[i]->data : NULL;
        }
        ok = ok && run_group(call, &program->groups[group], device, tensors, arrays);
        for (int i = program->passed_count; i < program->array_count; i++)
            if (program->arrays[i].last_group == group)
                GS_REPLACE(tensors[i], NULL);
    }
    return ok;
}
