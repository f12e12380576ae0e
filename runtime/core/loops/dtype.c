#include "loops/dtype.h"

static bool holds(GsDtype wide, GsDtype narrow) {
    const GsDtypeFacts *a = &gs_dtypes[wide], *b = &gs_dtypes[narrow];
    return a->category == b->category && a->lowest <= b->lowest && a->highest >= b->highest && a->digits >= b->digits;
}

GsDtype gs_promote_unlike(GsDtype a, GsDtype b) {
    if (gs_category(a) != gs_category(b))
        return gs_category(a) > gs_category(b) ? a : b;
    int best = -1;
    for (int dtype = 0; dtype < GS_DTYPES; dtype++)
        if (holds(dtype, a) && holds(dtype, b) && (best < 0 || gs_itemsize(dtype) < gs_itemsize(best)))
            best = dtype;
    return best;
}
