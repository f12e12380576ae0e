/* Owns scaled dot-product attention and its gradient, on float32 or float64 memory that is borrowed.
 *
 * Scores exist for one panel of queries at a time, so working space is linear in the sequence. The gradient computes
 * them again, and needs nothing from the forward pass. Results do not depend on the number of threads. */
#ifndef GS_MACHINE_ATTENTION_H
#define GS_MACHINE_ATTENTION_H

#include "generator.h"

/* [batch, head, row, column], with adjacent columns. Strides count elements. */
typedef struct {
    char *data;
    int64_t strides[3];
} GsHeads;

/* No size is 0. */
typedef struct {
    int64_t element_size, batch, heads, queries, keys, key_width, value_width;
    GsHeads query, key, value, mask; /* the mask is added to the scores, unless its data is NULL */
    GsHeads output;                  /* or its gradient, if the three below are wanted */
    GsHeads query_grad, key_grad, value_grad;
    double scale, kept;
    bool causal;
    const GsGenerator *streams; /* where each head's dropout starts, or NULL */
} GsAttention;

/* Makes the three gradients if query_grad has data, and otherwise the output. Returns false when out of memory. */
bool gs_attend(const GsAttention *attention);

#endif
