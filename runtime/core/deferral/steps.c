#include "deferral/steps.h"

#include <math.h>
#include <stdlib.h>

#include "dispatch/loop.h"
#include "dispatch/reduction.h"
#include "driver/driver.h"

enum { BLOCK_BYTES = 1 << 16, IMMORTAL = 1 << 29 };

static bool grow(void **items, int64_t *capacity, int64_t needed, size_t size) {
    void *grown = realloc(*items, 2 * needed * size);
    if (grown) {
        *items = grown;
        *capacity = 2 * needed;
    }
    return grown != NULL;
}
#define RESERVE(list, more)                                                                                            \
    ((list).count + (more) <= (list).capacity ||                                                                       \
     grow((void **)&(list).items, &(list).capacity, (list).count + (more), sizeof *(list).items))
#define APPEND(list, item) ((list).items[(list).count++] = (item))

int gs_slot_for(GsSteps *list, GsStorage *root, int64_t base) {
    root->is_listed = true;
    if (root->slot)
        return root->slot - 1;
    if (!RESERVE(list->slots, 1))
        return -1;
    APPEND(list->slots, ((GsSlot){root, base, -1, false, false, true}));
    return (root->slot = list->slots.count) - 1;
}

/* Steps never move, because they point into themselves. */
static char *carve(GsSteps *list, int64_t bytes) {
    if (bytes > list->block_left) {
        const int64_t size = gs_max(bytes, BLOCK_BYTES);
        char *block = RESERVE(list->blocks, 1) ? malloc(size) : NULL;
        if (!block)
            return NULL;
        APPEND(list->blocks, block);
        list->block_left = size;
    }
    return list->blocks.items[list->blocks.count - 1] + (list->block_left -= bytes);
}

/* All the room that it needs has been reserved. */
typedef struct {
    GsSteps *list;
    GsStep *step;
    char *spare;
} Writer;

static void *take(Writer *writer, int64_t bytes) { return (writer->spare += bytes) - bytes; }
static void say(Writer *writer, int64_t word) { APPEND(writer->list->words, word); }
static void say_all(Writer *writer, const int64_t *words, int count) {
    say(writer, count);
    for (int i = 0; i < count; i++)
        say(writer, words[i]);
}

static GsTensor *keep_tensor(Writer *writer, const GsTensor *tensor, bool is_output) {
    if (!tensor) {
        say(writer, -1);
        return NULL;
    }
    GsStorage *root = gs_storage_root(tensor->storage);
    GsPlace *place = &writer->step->places[writer->step->place_count++];
    const int index = gs_slot_for(writer->list, root, tensor->data - root->data);
    GsSlot *slot = &writer->list->slots.items[index];
    slot->last_step = writer->list->steps.count;
    slot->is_written |= is_output;
    int64_t *shape = take(writer, 2 * tensor->ndim * sizeof *shape);
    gs_copy_sizes(shape, tensor->sizes, 2 * tensor->ndim);
    *place = (GsPlace){{.numel = tensor->numel,
                        .sizes = shape,
                        .strides = shape + tensor->ndim,
                        .dtype = tensor->dtype,
                        .ndim = tensor->ndim,
                        .contiguous = tensor->contiguous,
                        .is_number = tensor->is_number},
                       index,
                       tensor->data - root->data - slot->base};
    place->tensor.ob_base.ob_refcnt = IMMORTAL;
    place->tensor.ob_base.ob_type = gs_tensor_class;
    say(writer, index);
    say(writer, place->offset);
    say(writer, tensor->dtype);
    say_all(writer, shape, 2 * tensor->ndim);
    return &place->tensor;
}

static GsTensor **keep_tensors(Writer *writer, GsTensor *const *tensors, int count, bool are_outputs) {
    GsTensor **kept = take(writer, count * sizeof *kept);
    say(writer, count);
    for (int i = 0; i < count; i++)
        kept[i] = keep_tensor(writer, tensors[i], are_outputs);
    return kept;
}

/* A number is an input of the plan, so that a changing rate needs no new one. The few that choose a formula's branch,
 * as an exponent of 2 does, are part of the structure. An optimizer's numbers drift through those by chance. */
static bool is_left_open(const GsLaunch *launch, int index) {
    const GsValue value = launch->inputs[index];
    const GsOp *op = launch->op;
    const GsType type = op && index < op->parameter_count ? op->parameters[index].type : GS_TYPE_SCALAR;
    if (value.kind == GS_FLAG || (value.kind == GS_INT && type == GS_TYPE_INT && op->kind != GS_POINTWISE))
        return false;
    const double number = gs_real(value);
    const bool is_special = fabs(number) == 0.5 || (fabs(number) <= 3 && number == (int)number);
    return value.kind == GS_INT && fabs(number) >= 0x1p53 ? false : !is_special || (op && op->untracked);
}

static GsValue keep_value(Writer *writer, const GsLaunch *launch, int index) {
    GsValue value = launch->inputs[index];
    value.owned = false;
    if (gs_is_number(value) && is_left_open(launch, index)) {
        say(writer, -1);
        APPEND(writer->list->numbers, gs_real(value));
        return value;
    }
    say(writer, value.kind);
    if (value.kind == GS_TENSOR) {
        value.tensor = keep_tensor(writer, value.tensor, false);
    } else if (value.kind == GS_TENSORS) {
        value.tensors = keep_tensors(writer, value.tensors, value.count, false);
    } else if (value.kind == GS_INTS) {
        say_all(writer, value.integers, value.count);
        int64_t *integers = take(writer, value.count * sizeof *integers);
        gs_copy_sizes(integers, value.integers, value.count);
        value.integers = integers;
    } else if (value.kind != GS_NONE) {
        say(writer, value.kind == GS_TEXT ? value.count : value.integer);
    }
    return value;
}

static void say_facts(Writer *writer, const GsLaunch *launch) {
    if (launch->kind == GS_LAUNCH_LOOP) {
        const GsLoopCall *loop = launch->context;
        say_all(writer, (int64_t[]){loop->compute, loop->backward, loop->absent}, 3);
        say_all(writer, loop->shape.sizes, loop->shape.ndim);
    } else if (launch->kind == GS_LAUNCH_REDUCTION) {
        const GsReductionCall *call = launch->context;
        const int ndim = launch->inputs[0].tensor->ndim;
        say_all(writer, (int64_t[]){call->plan.compute, call->promoted}, 2);
        say(writer, ndim);
        for (int d = 0; d < ndim; d++)
            say(writer, call->plan.reduced[d]);
    }
}

bool gs_add_step(GsSteps *list, const GsLaunch *launch, bool is_sure) {
    int64_t places = 0, items = launch->output_count;
    GS_EACH_TENSOR(launch, tensor, places++; items += 2 * tensor->ndim)
    for (int i = 0; i < launch->input_count; i++)
        items +=
            launch->inputs[i].kind == GS_INTS || launch->inputs[i].kind == GS_TENSORS ? launch->inputs[i].count : 0;
    const int64_t context_bytes = gs_blocks(launch->context_bytes, 8) * 8;
    const int64_t bytes =
        sizeof(GsStep) + places * sizeof(GsPlace) + launch->input_count * sizeof(GsValue) + items * 8 + context_bytes;
    if (!RESERVE(list->steps, 1) || !RESERVE(list->slots, places) || !RESERVE(list->numbers, launch->input_count) ||
        !RESERVE(list->words, 16 + GS_MAX_DIMS + items + 4 * places + 2 * launch->input_count))
        return false;
    Writer writer = {list, NULL, carve(list, bytes)};
    if (!writer.spare)
        return false;
    GsStep *step = writer.step = take(&writer, sizeof *step);
    *step = (GsStep){*launch, 0, gs_cuda_switches(), take(&writer, places * sizeof(GsPlace))};
    if (context_bytes)
        step->launch.context = memcpy(take(&writer, context_bytes), launch->context, launch->context_bytes);
    say(&writer, launch->kind);
    say(&writer, (intptr_t)launch->op);
    say(&writer, is_sure);
    say_facts(&writer, launch);
    say(&writer, launch->input_count);
    GsValue *inputs = take(&writer, launch->input_count * sizeof *inputs);
    for (int i = 0; i < launch->input_count; i++)
        inputs[i] = keep_value(&writer, launch, i);
    step->launch.inputs = inputs;
    step->launch.outputs = keep_tensors(&writer, launch->outputs, launch->output_count, true);
    APPEND(list->steps, step);
    return true;
}

PyObject *gs_structure_of(const GsSteps *list) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (list->words.count + list->slots.count + 1) * sizeof(int64_t));
    if (!bytes)
        return NULL;
    int64_t *words = (int64_t *)PyBytes_AsString(bytes);
    if (list->words.count)
        memcpy(words, list->words.items, list->words.count * sizeof *words);
    words += list->words.count;
    for (int64_t i = 0; i < list->slots.count; i++)
        *words++ = list->slots.items[i].is_live + 2 * (list->slots.items[i].storage->device == GS_CUDA);
    *words = list->slots.count;
    return bytes;
}

uint64_t gs_hash_structure(PyObject *structure) {
    const uint64_t *words = (const uint64_t *)PyBytes_AsString(structure), odd = 0x9E3779B97F4A7C15u;
    uint64_t lanes[4] = {0};
    for (size_t i = 0, count = PyBytes_Size(structure) / sizeof *words; i < count; i++) {
        const uint64_t mixed = (lanes[i % 4] + words[i] + 1) * odd;
        lanes[i % 4] = mixed ^ mixed >> 29;
    }
    return ((lanes[0] * odd + lanes[1]) * odd + lanes[2]) * odd + lanes[3];
}

void gs_vacate_slots(GsSteps *list) {
    gs_orphaned_bytes = 0;
    for (int64_t i = 0; i < list->slots.count; i++) {
        GsStorage *storage = list->slots.items[i].storage;
        storage->slot = 0;
        if (!storage->references)
            gs_storage_free(storage);
    }
}

void gs_clear_steps(GsSteps *list) {
    while (list->blocks.count > 1)
        free(list->blocks.items[--list->blocks.count]);
    list->block_left = list->blocks.count * BLOCK_BYTES;
    list->steps.count = list->slots.count = list->words.count = list->numbers.count = 0;
}

void gs_free_steps(GsSteps *list) {
    while (list->blocks.count)
        free(list->blocks.items[--list->blocks.count]);
    free(list->steps.items);
    free(list->slots.items);
    free(list->words.items);
    free(list->numbers.items);
    free(list->blocks.items);
    memset(list, 0, sizeof *list);
}
