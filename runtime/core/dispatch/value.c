#include "dispatch/value.h"

GsValue gs_new_list(GsKind kind, int64_t count) {
    void *items = count <= INT32_MAX ? PyMem_Calloc(count ? count : 1, sizeof(int64_t)) : NULL;
    if (!items)
        return gs_fail(PyExc_RuntimeError, "can't allocate memory for a list of %lld items", (long long)count);
    return (GsValue){.kind = kind, .owned = true, .count = count, .object = items};
}

GsValue gs_new_ints(const int64_t *integers, int64_t count) {
    const GsValue list = gs_new_list(GS_INTS, count);
    if (!gs_failed(list))
        gs_copy_sizes(list.integers, integers, count);
    return list;
}

void gs_drop_slowly(GsValue value) {
    for (int i = 0; value.kind == GS_TENSORS && i < value.count; i++)
        gs_let_go(value.tensors[i]);
    if (value.kind == GS_TENSORS || value.kind == GS_INTS)
        PyMem_Free(value.object);
    else if (value.kind == GS_OBJECT)
        gs_let_go(value.object);
}

GsValue gs_keep(GsValue value) {
    if (value.kind == GS_INTS)
        return gs_new_ints(value.integers, value.count);
    if (value.kind == GS_TENSORS) {
        const GsValue list = gs_new_list(GS_TENSORS, value.count);
        for (int i = 0; !gs_failed(list) && i < value.count; i++)
            list.tensors[i] = gs_retain(value.tensors[i]);
        return list;
    }
    value.owned = value.kind == GS_TENSOR || value.kind == GS_OBJECT;
    if (value.owned)
        Py_INCREF((PyObject *)value.object);
    return value;
}
