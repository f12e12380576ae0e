/* A recurrent layer over tensors of shape [step, batch, feature]. */
#include "kernels/kernels.h"

#include "cuda/layers.h"
#include "sequences/recurrence.h"

enum { MODE, STATE, CELL, WEIGHT, SHARED };
enum { PROJECTED = SHARED, BIAS, FORWARD_COUNT };
enum { STATES = SHARED, CELLS, KEPT, STATE_GRADS, CELL_GRADS, BACK_COUNT };

/* Every tensor has the weight's dtype. A tensor that the mode has no use for has no features. */
static bool fits(const GsValue *arguments, int index, int ndim, int64_t multiple) {
    const GsTensor *tensor = arguments[index].tensor, *state = arguments[STATE].tensor;
    const int64_t sizes[] = {arguments[SHARED].tensor->sizes[0], state->sizes[0], multiple * state->sizes[1]};
    return tensor->dtype == arguments[WEIGHT].tensor->dtype && gs_has_shape(tensor, ndim, sizes + 3 - ndim);
}

static bool refuse(void) {
    return GS_REFUSE(PyExc_RuntimeError, "the input, the state and the weights have inconsistent sizes or dtypes");
}

static bool check_shared(const GsValue *arguments) {
    const GsTensor *state = arguments[STATE].tensor, *sequences = arguments[SHARED].tensor;
    const GsCell cell = arguments[MODE].count;
    if (state->ndim != 2 || sequences->ndim != 3 || !sequences->sizes[0])
        return refuse();
    const int64_t weight[] = {gs_gate_count(cell) * state->sizes[1], state->sizes[1]};
    return (gs_has_shape(arguments[WEIGHT].tensor, 2, weight) && fits(arguments, STATE, 2, 1) &&
            fits(arguments, CELL, 2, cell == GS_LSTM)) ||
           refuse();
}

static bool declare(const GsValue *arguments, GsResults *results, int ndim, int64_t multiple) {
    const GsTensor *state = arguments[STATE].tensor;
    const int64_t sizes[] = {arguments[SHARED].tensor->sizes[0], state->sizes[0], multiple * state->sizes[1]};
    return gs_declare(results, state->dtype, ndim, sizes + 3 - ndim);
}

static bool recur_on_host(const GsRecurrence *r, int64_t elements) {
    PyThreadState *state = gs_unlock(elements);
    const bool ok = gs_recur(r);
    gs_relock(state);
    return ok || !gs_failed(gs_out_of_memory());
}

static bool walk(const GsValue *arguments, GsTensor *const *results, int count) {
    GsTensor *t[BACK_COUNT] = {NULL};
    const char *data[BACK_COUNT] = {NULL};
    bool ok = true;
    for (int i = STATE; ok && i < count; i++)
        if (arguments[i].kind == GS_TENSOR &&
            (ok = (t[i] = gs_hold_contiguous(arguments[i].tensor, results[0]->dtype))))
            data[i] = t[i]->data;
    if (ok && t[STATE]->numel) {
        GsRecurrence r = {.cell = arguments[MODE].count,
                          .size = gs_itemsize(results[0]->dtype),
                          .steps = t[SHARED]->sizes[0],
                          .batch = t[STATE]->sizes[0],
                          .width = t[STATE]->sizes[1],
                          .weight = data[WEIGHT],
                          .first_state = data[STATE],
                          .first_cell = data[CELL]};
        if (count == FORWARD_COUNT) {
            r.projected = data[PROJECTED], r.bias = data[BIAS];
            r.states = results[0]->data, r.cells = results[1]->data, r.kept = results[2]->data;
        } else {
            r.states = t[STATES]->data, r.cells = t[CELLS]->data, r.kept = t[KEPT]->data;
            r.state_grads = data[STATE_GRADS], r.cell_grads = data[CELL_GRADS];
            r.projected_grads = results[0]->data, r.own_grads = results[1]->data;
            r.first_state_grad = results[2]->data, r.first_cell_grad = results[3]->data;
        }
        ok = gs_on_cuda(results[0]) ? gs_cuda_recur(&r, t[WEIGHT], t[STATE], results)
                                    : recur_on_host(&r, results[0]->numel);
    }
    for (int i = 0; i < count; i++)
        gs_let_go(t[i]);
    return ok;
}

GS_SHAPE(recur_shape) {
    const GsCell cell = arguments[MODE].count;
    const bool has_bias = arguments[BIAS].kind == GS_TENSOR;
    return check_shared(arguments) &&
           ((fits(arguments, PROJECTED, 3, gs_gate_count(cell)) &&
             (!has_bias || (cell == GS_GRU && fits(arguments, BIAS, 1, 3)))) ||
            refuse()) &&
           declare(arguments, results, 3, 1) && declare(arguments, results, 3, cell == GS_LSTM) &&
           declare(arguments, results, 3, gs_kept_count(cell));
}
GS_RUN(recur) { return walk(arguments, results, FORWARD_COUNT); }
GS_PURE_KERNEL(recur, recur_shape, recur, GS_C_REALS);

GS_SHAPE(recur_back_shape) {
    const GsCell cell = arguments[MODE].count;
    const bool has_cells = cell == GS_LSTM;
    return check_shared(arguments) &&
           ((fits(arguments, STATES, 3, 1) && fits(arguments, CELLS, 3, has_cells) &&
             fits(arguments, KEPT, 3, gs_kept_count(cell)) && fits(arguments, STATE_GRADS, 3, 1) &&
             fits(arguments, CELL_GRADS, 3, has_cells)) ||
            refuse()) &&
           declare(arguments, results, 3, gs_gate_count(cell)) &&
           declare(arguments, results, 3, cell == GS_GRU ? 3 : 0) && declare(arguments, results, 2, 1) &&
           declare(arguments, results, 2, has_cells);
}
GS_RUN(recur_back) { return walk(arguments, results, BACK_COUNT); }
GS_PURE_KERNEL(recur_back, recur_back_shape, recur_back, GS_C_REALS);
