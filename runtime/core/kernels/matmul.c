/* Matrix products. */
#include "kernels/kernels.h"

#include "cuda/tensors.h"
#include "products/gemm.h"
#include "products/narrow.h"

enum { MULTIPLIED = GS_NOT_BOOL & ~(1 << GS_UINT64) };

static bool check_operands(const GsTensor *a, const GsTensor *b, const GsTensor *addend, int ndim) {
    if (a->ndim != ndim || b->ndim != ndim)
        return GS_REFUSE(PyExc_RuntimeError, "both operands must be %s", ndim == 2 ? "matrices" : "3D tensors");
    if (a->dtype != b->dtype || (addend && addend->dtype != a->dtype))
        return GS_REFUSE(PyExc_RuntimeError, "the operands must have the same dtype");
    if (!gs_check_dtype(a->dtype, MULTIPLIED))
        return false;
    if (a->sizes[ndim - 1] != b->sizes[ndim - 2])
        return GS_REFUSE(PyExc_RuntimeError, "mat1 and mat2 shapes cannot be multiplied (%lldx%lld and %lldx%lld)",
                         (long long)a->sizes[ndim - 2], (long long)a->sizes[ndim - 1], (long long)b->sizes[ndim - 2],
                         (long long)b->sizes[ndim - 1]);
    return ndim == 2 || a->sizes[0] == b->sizes[0] ||
           GS_REFUSE(PyExc_RuntimeError, "the operands must have the same batch size");
}

/* The stride of a dimension, counted from the end, in a tensor that is broadcast to three. */
static int64_t stride_at(const GsTensor *tensor, int back) {
    const int dim = tensor ? tensor->ndim - back : -1;
    return dim < 0 || tensor->sizes[dim] == 1 ? 0 : tensor->strides[dim];
}

static GsMatrix matrix_of(const GsTensor *tensor) {
    return (GsMatrix){tensor ? tensor->data : NULL, stride_at(tensor, 2), stride_at(tensor, 1)};
}

static bool multiply_on_host(GsTensor *result, const GsTensor *a, const GsTensor *b, const GsTensor *addend) {
    const int last = result->ndim - 1;
    const GsProduct product = {gs_loop_type(result->dtype),
                               result->sizes[last - 1],
                               result->sizes[last],
                               a->sizes[last],
                               matrix_of(a),
                               matrix_of(b),
                               matrix_of(result),
                               matrix_of(addend)};
    const GsBatch batch = {last == 2 ? result->sizes[0] : 1, stride_at(a, 3), stride_at(b, 3), stride_at(result, 3),
                           stride_at(addend, 3)};
    PyThreadState *state = gs_unlock(gs_min(result->numel, INT32_MAX) * gs_min(product.k, INT32_MAX) / 8);
    const bool ok = gs_gemm_batch(&product, batch);
    gs_relock(state);
    return ok || !gs_failed(gs_out_of_memory());
}

static GsTensor *widened(GsTensor *tensor, GsDtype dtype) {
    return tensor->dtype == dtype ? gs_retain(tensor) : gs_clone(tensor, dtype);
}

static bool declare_product(GsResults *results, const GsTensor *a, const GsTensor *b, const GsTensor *addend,
                            int ndim) {
    if (!check_operands(a, b, addend, ndim))
        return false;
    const int64_t all_sizes[] = {a->sizes[0], a->sizes[ndim - 2], b->sizes[ndim - 1]}, *sizes = all_sizes + 3 - ndim;
    if (addend && !gs_expands_to(addend->ndim, addend->sizes, ndim, sizes))
        return GS_REFUSE(PyExc_RuntimeError, "the added term's shape %s must match, or broadcast to, the product's %s",
                         gs_shape_text(addend).text, gs_show_shape(sizes, ndim).text);
    return gs_declare(results, a->dtype, ndim, sizes);
}

/* For matrices of 16-bit floats, which are read as they are stored. */
static bool multiply_narrow(GsTensor *result, GsTensor *a, const GsTensor *b, const GsTensor *addend, bool by_dots) {
    GsTensor *sums = gs_open_wide(result, GS_FLOAT32);
    a = sums && (addend ? gs_copy(sums, addend) : gs_fill(sums, gs_int(0)))
            ? (by_dots ? gs_pack(a, GS_FLOAT32) : gs_retain(a))
            : NULL;
    if (!a)
        return gs_close_wide(false, result, sums);
    const GsProduct product = {GS_LOOP_F32,  sums->sizes[0], sums->sizes[1],  a->sizes[1],
                               matrix_of(a), matrix_of(b),   matrix_of(sums), {0}};
    PyThreadState *state = gs_unlock(b->numel);
    if (by_dots)
        gs_add_narrow_dots(&product, b->dtype == GS_FLOAT16);
    const bool ok = by_dots || gs_add_brain_product(&product);
    gs_relock(state);
    gs_let_go(a);
    return gs_close_wide(ok || !gs_failed(gs_out_of_memory()), result, sums);
}

/* result = addend + a @ b. A dtype that has no tiles of its own is multiplied in a wider one. */
static bool multiply(GsTensor *result, GsTensor *a, GsTensor *b, const GsTensor *addend) {
    const bool on_cuda = gs_on_cuda(result);
    if (gs_is_narrow_float(result->dtype) && !on_cuda && result->ndim == 2 && result->contiguous && result->numel) {
        const bool by_dots = gs_takes_narrow_dots(a->sizes[0], a->sizes[1], matrix_of(b));
        if (by_dots || (result->dtype == GS_BFLOAT16 && gs_takes_brain_tiles(a->sizes[0], b->sizes[1], a->sizes[1])))
            return multiply_narrow(result, a, b, addend, by_dots);
    }
    const GsDtype wide = on_cuda ? gs_cuda_product_dtype(result->dtype) : gs_compute_dtype(result->dtype);
    GsTensor *product = gs_open_wide(result, wide);
    const bool copies_addend = addend && !on_cuda && product != result;
    a = product && (!copies_addend || gs_copy(product, addend)) ? widened(a, wide) : NULL;
    b = a ? widened(b, wide) : NULL;
    const bool ok = b && (on_cuda ? gs_cuda_multiply(product, a, b, addend)
                                  : multiply_on_host(product, a, b, copies_addend ? product : addend));
    gs_let_go(a);
    gs_let_go(b);
    return gs_close_wide(ok, result, product);
}

GS_RUN(product) { return multiply(results[0], arguments[0].tensor, arguments[1].tensor, NULL); }

GS_SHAPE(mm_shape) { return declare_product(results, arguments[0].tensor, arguments[1].tensor, NULL, 2); }
GS_PURE_KERNEL(mm, mm_shape, product, MULTIPLIED);

GS_SHAPE(bmm_shape) { return declare_product(results, arguments[0].tensor, arguments[1].tensor, NULL, 3); }
GS_PURE_KERNEL(bmm, bmm_shape, product, MULTIPLIED);

GS_SHAPE(add_product_shape) {
    return declare_product(results, arguments[1].tensor, arguments[2].tensor, arguments[0].tensor, 2);
}
GS_RUN(add_product) { return multiply(results[0], arguments[1].tensor, arguments[2].tensor, arguments[0].tensor); }
GS_PURE_KERNEL(add_product, add_product_shape, add_product, MULTIPLIED);
