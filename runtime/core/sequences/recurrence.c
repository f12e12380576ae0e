/* The weight is packed once. A step is then a product for each panel of units, and the cell's formula on those units
 * while they are in cache. The formulas are those of `_lstm_gates` and `_gru_gates`. */
#ifdef GS_VARIANT

GS_DEFINE(Vec, logistic, Vec x) { return VEC(1) / (VEC(1) + GS(exp, -x)); }

/* The product has left the gates' totals where they are kept, or for a plain cell where its state goes. */
static GS_TARGET void GS_NAME(step, GS_TYPE, GS_ISA)(const GsRecurrence *shared, const Part *part) {
    const GsRecurrence r = *shared;
    EACH_UNIT {
        if (r.cell == GS_LSTM) {
            const Vec into = GS(logistic, READ(kept, 4, 0)), forget = GS(logistic, READ(kept, 4, 1));
            const Vec update = GS(tanh, READ(kept, 4, 2)), output = GS(logistic, READ(kept, 4, 3));
            const Vec cell = forget * EARLIER(cells, first_cell) + into * update;
            WRITE(kept, 4, 0, into), WRITE(kept, 4, 1, forget), WRITE(kept, 4, 2, update), WRITE(kept, 4, 3, output);
            WRITE(cells, 1, 0, cell), WRITE(states, 1, 0, output * GS(tanh, cell));
        } else if (r.cell == GS_GRU) {
            const Vec reset = GS(logistic, READ(projected, 3, 0) + READ(kept, 4, 0));
            const Vec keep = GS(logistic, READ(projected, 3, 1) + READ(kept, 4, 1));
            const Vec candidate = GS(tanh, READ(projected, 3, 2) + reset * READ(kept, 4, 2));
            WRITE(kept, 4, 0, reset), WRITE(kept, 4, 1, keep), WRITE(kept, 4, 3, candidate);
            WRITE(states, 1, 0, (EARLIER(states, first_state) - candidate) * keep + candidate);
        } else {
            const Vec total = READ(states, 1, 0);
            WRITE(states, 1, 0, r.cell == GS_TANH ? GS(tanh, total) : GS(select, total < VEC(0), VEC(0), total));
        }
    }
}

/* The first state's and cell's gradients carry what later steps hand back. The next product adds to the first. */
static GS_TARGET void GS_NAME(step_back, GS_TYPE, GS_ISA)(const GsRecurrence *shared, const Part *part) {
    const GsRecurrence r = *shared;
    const Vec one = VEC(1);
    EACH_UNIT {
        const Row to_state = ROW(first_state_grad, item * r.width);
        const Vec grad = READ(state_grads, 1, 0) + GS(load, to_state, j, left);
        Vec carried = VEC(0);
        if (r.cell == GS_LSTM) {
            const Row to_cell = ROW(first_cell_grad, item * r.width);
            const Vec into = READ(kept, 4, 0), forget = READ(kept, 4, 1), update = READ(kept, 4, 2),
                      output = READ(kept, 4, 3);
            const Vec squashed = GS(tanh, READ(cells, 1, 0));
            const Vec slope =
                READ(cell_grads, 1, 0) + GS(load, to_cell, j, left) + grad * output * (one - squashed * squashed);
            WRITE(projected_grads, 4, 0, slope * update * (one - into) * into);
            WRITE(projected_grads, 4, 1, slope * EARLIER(cells, first_cell) * (one - forget) * forget);
            WRITE(projected_grads, 4, 2, slope * into * (one - update * update));
            WRITE(projected_grads, 4, 3, grad * squashed * (one - output) * output);
            GS(store, to_cell, j, left, slope * forget);
        } else if (r.cell == GS_GRU) {
            const Vec reset = READ(kept, 4, 0), keep = READ(kept, 4, 1), candidate = READ(kept, 4, 3);
            const Vec of_new = grad * (one - keep) * (one - candidate * candidate);
            const Vec of_reset = of_new * READ(kept, 4, 2) * (one - reset) * reset;
            const Vec of_keep = grad * (EARLIER(states, first_state) - candidate) * (one - keep) * keep;
            WRITE(projected_grads, 3, 0, of_reset), WRITE(projected_grads, 3, 1, of_keep),
                WRITE(projected_grads, 3, 2, of_new);
            WRITE(own_grads, 3, 0, of_reset), WRITE(own_grads, 3, 1, of_keep), WRITE(own_grads, 3, 2, of_new * reset);
            carried = grad * keep;
        } else {
            const Vec state = READ(states, 1, 0);
            WRITE(projected_grads, 1, 0,
                  r.cell == GS_TANH ? grad * (one - state * state) : GS(select, state <= VEC(0), VEC(0), grad));
        }
        GS(store, to_state, j, left, carried);
    }
}

#else

#include "recurrence.h"

#include <string.h>

#include "machine/allocator.h"
#include "machine/isa.h"

/* A weight up to this size stays in each core's own cache, and then whole sequences are shared out. A larger one is
 * shared out by panels, and the threads meet at every step. */
enum { CACHED_BYTES = 384 << 10, FEWEST_ITEMS = 4 };

/* Some sequences and one panel of units, at one step. */
typedef struct {
    int64_t step, first_item, end_item, first_unit, end_unit;
} Part;

#define EACH_UNIT                                                                                                      \
    for (int64_t item = part->first_item, row = part->step * r.batch + item; item < part->end_item; item++, row++)     \
        for (int64_t j = part->first_unit, left; (left = part->end_unit - j) > 0; j += LANES)
#define ROW(name, offset) ((Row){(Real *)r.name + (offset), -1})
#define READ(name, count, index) GS(load, ROW(name, (row * count + index) * r.width), j, left)
#define WRITE(name, count, index, value) GS(store, ROW(name, (row * count + index) * r.width), j, left, value)
#define EARLIER(name, first)                                                                                           \
    GS(load, part->step ? ROW(name, (row - r.batch) * r.width) : ROW(first, item * r.width), j, left)
#define GS_LOOPS "sequences/recurrence.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

typedef struct {
    const GsRecurrence *r;
    const GsTileFamily *tiles;
    int64_t gates, panel_width, panels, panel_bytes, items_a_task, turn;
    char *packed; /* [panel][gate][unit][panel_width] */
} Plan;

static void pack(void *context, int64_t panel) {
    const Plan *p = context;
    const int64_t width = p->r->width, size = p->r->size, first = panel * p->panel_width;
    for (int64_t gate = 0; gate < p->gates; gate++) {
        const GsMatrix square = gs_matrix_at(size, gs_rows(p->r->weight, width), gate * width, 0);
        gs_pack_panel(p->tiles, p->packed + panel * p->panel_bytes + gate * width * p->panel_width * size,
                      p->panel_width, gs_matrix_at(size, p->r->state_grads ? square : gs_transposed(square), 0, first),
                      width, gs_min(p->panel_width, width - first));
    }
}

static GsMatrix at_step(const Plan *p, const char *sequences, int64_t count, int64_t step, const Part *part) {
    return gs_matrix_at(p->r->size, gs_rows(sequences, count * p->r->width), step * p->r->batch + part->first_item, 0);
}

/* `c` and `start` are whole rows, of which this takes the part's units. */
static void multiply(const Plan *p, const Part *part, GsMatrix c, GsMatrix start, GsMatrix a, int64_t first_gate,
                     int64_t gates) {
    const int64_t size = p->r->size, width = p->r->width, column = first_gate * width + part->first_unit;
    const char *panel = p->packed + part->first_unit / p->panel_width * p->panel_bytes;
    gs_multiply_panel(p->tiles,
                      &(GsPanelProduct){.a = a.data,
                                        .b = panel + first_gate * width * p->panel_width * size,
                                        .c = gs_matrix_at(size, c, 0, column).data,
                                        .start = gs_matrix_at(size, start, 0, column).data,
                                        .rows = part->end_item - part->first_item,
                                        .depth = gates * width,
                                        .width = part->end_unit - part->first_unit,
                                        .a_row_stride = a.row_stride,
                                        .a_depth_stride = 1,
                                        .b_stride = p->panel_width,
                                        .c_stride = c.row_stride,
                                        .start_stride = start.row_stride},
                      NULL);
}

static void walk_forward(const Plan *p, const Part *part) {
    static void (*const steps[2][GS_ISAS])(const GsRecurrence *, const Part *) = {GS_FLOAT_VARIANTS(step)};
    const GsRecurrence *r = p->r;
    const int64_t t = part->step;
    const GsMatrix earlier = t ? at_step(p, r->states, 1, t - 1, part) : at_step(p, r->first_state, 1, 0, part);
    const GsMatrix totals =
        gs_kept_count(r->cell) ? at_step(p, r->kept, 4, t, part) : at_step(p, r->states, 1, t, part);
    const GsMatrix start = r->cell == GS_GRU ? gs_rows(r->bias, 0) : at_step(p, r->projected, p->gates, t, part);
    for (int64_t gate = 0; gate < p->gates; gate++)
        multiply(p, part, totals, start, earlier, gate, 1);
    steps[r->size == 8][gs_isa()](r, part);
}

/* It ends with a step of -1, which is only a product. */
static void walk_back(const Plan *p, const Part *part) {
    static void (*const steps[2][GS_ISAS])(const GsRecurrence *, const Part *) = {GS_FLOAT_VARIANTS(step_back)};
    const GsRecurrence *r = p->r;
    const GsMatrix carried = at_step(p, r->first_state_grad, 1, 0, part);
    if (part->step < r->steps - 1)
        multiply(p, part, carried, carried,
                 at_step(p, r->cell == GS_GRU ? r->own_grads : r->projected_grads, p->gates, part->step + 1, part), 0,
                 p->gates);
    if (part->step >= 0)
        steps[r->size == 8][gs_isa()](r, part);
}

static int64_t turn_count(const Plan *p) { return p->r->steps + (p->r->state_grads != NULL); }

static void run_part(const Plan *p, int64_t turn, int64_t first_item, int64_t end_item, int64_t panel) {
    const GsRecurrence *r = p->r;
    const Part part = {r->state_grads ? r->steps - 1 - turn : turn, first_item, end_item, panel * p->panel_width,
                       gs_min((panel + 1) * p->panel_width, r->width)};
    (r->state_grads ? walk_back : walk_forward)(p, &part);
}

static void run_panel(void *context, int64_t panel) {
    const Plan *p = context;
    run_part(p, p->turn, 0, p->r->batch, panel);
}

static void run_sequences(void *context, int64_t task) {
    const Plan *p = context;
    for (int64_t turn = 0; turn < turn_count(p); turn++)
        for (int64_t panel = 0; panel < p->panels; panel++)
            run_part(p, turn, task * p->items_a_task, gs_min((task + 1) * p->items_a_task, p->r->batch), panel);
}

bool gs_recur(const GsRecurrence *r) {
    Plan p = {.r = r, .tiles = gs_real_tiles(r->size), .gates = gs_gate_count(r->cell)};
    p.panel_width = gs_panel_width(p.tiles, r->width);
    p.panels = gs_blocks(r->width, p.panel_width);
    p.panel_bytes = p.gates * r->width * p.panel_width * r->size;
    const int64_t bytes = p.panels * p.panel_bytes, threads = gs_thread_count();
    if (!(p.packed = gs_allocate(bytes)))
        return false;
    gs_share_tasks(4.0 * bytes, p.panels, pack, &p);
    if (r->state_grads)
        memset(r->first_state_grad, 0, r->batch * r->width * r->size);
    if (r->state_grads && r->cell == GS_LSTM)
        memset(r->first_cell_grad, 0, r->batch * r->width * r->size);
    const double step_work = (double)(r->batch + 4) * p.gates * r->width * (r->width + 32);
    p.items_a_task = gs_max(gs_blocks(r->batch, threads), FEWEST_ITEMS);
    if (bytes <= CACHED_BYTES || (p.panels < threads && r->batch > p.panels * FEWEST_ITEMS))
        gs_share_tasks(step_work * r->steps, gs_blocks(r->batch, p.items_a_task), run_sequences, &p);
    else
        for (p.turn = 0; p.turn < turn_count(&p); p.turn++)
            gs_parallel_for(p.panels, run_panel, &p);
    gs_release(p.packed, bytes);
    return true;
}

#endif
