/* Owns the description of scaled dot-product attention, on float32 or float64 memory that is borrowed. */
#ifndef GS_SEQUENCES_HEADS_H
#define GS_SEQUENCES_HEADS_H

#include "machine/generator.h"
#include "products/panels.h"

/* [batch, head, row, column], with adjacent columns. Strides count elements. */
typedef struct {
    char *data;
    int64_t strides[3];
} GsHeads;

/* No size is 0. Each head of the keys and values serves `group` neighbouring heads of the queries. */
typedef struct {
    int64_t size, batch, key_heads, group, queries, keys, key_width, value_width;
    GsHeads query, key, value, mask; /* the mask is added to the scores, unless its data is NULL */
    GsHeads output;                  /* or its gradient, if the three below are wanted */
    GsHeads query_grad, key_grad, value_grad;
    double scale, kept;
    bool causal;
    const GsGenerator *streams; /* where each head's dropout starts, or NULL */
} GsAttention;

/* From one row of one head on. Heads are numbered through the whole batch, in which each item has `count`. */
static inline GsMatrix gs_head_at(const GsAttention *a, const GsHeads *heads, int64_t count, int64_t head,
                                  int64_t row) {
    const int64_t *strides = heads->strides;
    return gs_rows(heads->data + (head / count * strides[0] + head % count * strides[1] + row * strides[2]) * a->size,
                   strides[2]);
}
static inline GsMatrix gs_query_head(const GsAttention *a, const GsHeads *heads, int64_t head, int64_t row) {
    return gs_head_at(a, heads, a->key_heads * a->group, head, row);
}
static inline GsMatrix gs_key_head(const GsAttention *a, const GsHeads *heads, int64_t head, int64_t row) {
    return gs_head_at(a, heads, a->key_heads, head, row);
}

#endif
