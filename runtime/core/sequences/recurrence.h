/* Owns a recurrent layer's walk along its sequences, and the walk back, on contiguous float32 or float64 memory that is
 * borrowed. The products that do not depend on the state are the caller's, for all steps at once. */
#ifndef GS_SEQUENCES_RECURRENCE_H
#define GS_SEQUENCES_RECURRENCE_H

#include "products/panels.h"

/* In the order of `_recur`'s choices. */
typedef enum { GS_LSTM, GS_GRU, GS_TANH, GS_RELU } GsCell;

static inline int64_t gs_gate_count(GsCell cell) { return cell == GS_LSTM ? 4 : cell == GS_GRU ? 3 : 1; }
/* The walk back reads an LSTM's four gates, or a GRU's three and the state's share of the last. */
static inline int64_t gs_kept_count(GsCell cell) { return cell <= GS_GRU ? 4 : 0; }

/* No size is 0. Sequences are [step, batch, some multiple of the width]. Only an LSTM has cells. */
typedef struct {
    GsCell cell;
    int64_t size, steps, batch, width;
    const char *weight, *first_state, *first_cell;
    char *states, *cells, *kept; /* made by the walk forward */
    /* Forward: the input's share of the gates, and a GRU's bias for the state's share, or NULL. */
    const char *projected, *bias;
    /* Back: the gradients of the states and cells. It makes those of the two shares, which differ only for a GRU. */
    const char *state_grads, *cell_grads;
    char *projected_grads, *own_grads, *first_state_grad, *first_cell_grad;
} GsRecurrence;

/* Walks back if there are state_grads. The result does not depend on the number of threads. Returns false when out of
 * memory. */
bool gs_recur(const GsRecurrence *r);

#endif
