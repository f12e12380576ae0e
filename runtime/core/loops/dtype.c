#include "loops/dtype.h"

bool gs_holds(GsDtype wide, GsDtype narrow) {
    const GsDtypeFacts *a = &gs_dtypes[wide], *b = &gs_dtypes[narrow];
    return a->category == b->category && a->lowest <= b->lowest && a->highest >= b->highest && a->digits >= b->digits;
}

GsDtype gs_promote_unlike(GsDtype a, GsDtype b) {
    if (gs_has_gradients(a) && gs_has_gradients(b) && (gs_is_complex(a) || gs_is_complex(b)))
        return gs_complex_dtype(gs_promote(gs_compute_dtype(a), gs_compute_dtype(b)));
    if (gs_category(a) != gs_category(b))
        return gs_category(a) > gs_category(b) ? a : b;
    int best = -1;
    for (int dtype = 0; dtype < GS_DTYPES; dtype++)
        if (gs_holds(dtype, a) && gs_holds(dtype, b) && (best < 0 || gs_itemsize(dtype) < gs_itemsize(best)))
            best = dtype;
    return best < 0 ? GS_FLOAT64 : best;
}
