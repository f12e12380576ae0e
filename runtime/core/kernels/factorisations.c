/* Batches of matrices through the bundled LAPACK. All work is in float64, and results are rounded once.
 *
 * A matrix that cannot be factorised is no error here: an `info` result says so, in LAPACK's terms. */
#include "kernels/operands.h"

#include <math.h>

#include "machine/blas.h"

enum { ROW_MAJOR = 101, LAPACK_OUT_OF_MEMORY = -1010, MOST_ARRAYS = 5 };

/* Array 0 is a copy of the input. */
typedef struct {
    GsTensor *arrays[MOST_ARRAYS];
    int array_count, rows, columns, rank;
    int64_t count;
    GsDtype dtype;
    bool ok;
    char options[2];
} Batch;

/* Each calls a routine by its name, whose arguments after the layout are these. */
#define LAPACK(name, types, ...)                                                                                       \
    ({                                                                                                                 \
        int(*routine) types = gs_blas_enter("scipy_LAPACKE_" #name);                                                   \
        const int status = routine ? routine(ROW_MAJOR, __VA_ARGS__) : LAPACK_OUT_OF_MEMORY;                           \
        if (routine)                                                                                                   \
            gs_blas_leave();                                                                                           \
        status;                                                                                                        \
    })

static Batch open_batch(const GsTensor *matrices, bool square) {
    Batch b = {.dtype = matrices->dtype, .count = 1};
    const int last = matrices->ndim - 1;
    if (!gs_is_floating(b.dtype))
        gs_fail(PyExc_RuntimeError, "Expected a floating point tensor as input. Got %s", gs_dtypes[b.dtype].name);
    else if (last < 1 || (square && matrices->sizes[last - 1] != matrices->sizes[last]))
        gs_fail(PyExc_RuntimeError, "the input must be %smatrices, or batches of them", square ? "square " : "");
    else if ((double)gs_max(matrices->sizes[last - 1], 1) * (double)gs_max(matrices->sizes[last], 1) > INT32_MAX / 8)
        gs_fail(PyExc_RuntimeError, "the matrices are too large for LAPACK's 32-bit sizes");
    else
        b.ok = (b.arrays[b.array_count++] = gs_pack(matrices, GS_FLOAT64)) != NULL;
    if (b.ok) {
        b.rows = b.arrays[0]->sizes[last - 1];
        b.columns = b.arrays[0]->sizes[last];
        b.rank = gs_min(b.rows, b.columns);
        b.count = gs_lanes(b.arrays[0], last - 1).outer;
    }
    return b;
}

/* Zeros, with the batch's dimensions and then `ndim` more. */
static void add_array(Batch *b, GsDtype dtype, int ndim, int64_t rows, int64_t columns) {
    if (!b->ok)
        return;
    GsShape shape;
    gs_shape_of(&shape, b->arrays[0]);
    shape.sizes[shape.ndim - 2] = rows;
    shape.sizes[shape.ndim - 1] = columns;
    b->ok = (b->arrays[b->array_count++] = gs_zeros(dtype, shape.ndim - 2 + ndim, shape.sizes)) != NULL;
}

static void add_right_side(Batch *b, const GsTensor *right) {
    if (!b->ok || !(b->ok = (right = b->arrays[b->array_count++] = gs_pack(right, GS_FLOAT64)) != NULL))
        return;
    const GsTensor *left = b->arrays[0];
    b->ok = (right->ndim == left->ndim && memcmp(right->sizes, left->sizes, (left->ndim - 1) * sizeof(int64_t)) == 0 &&
             (double)right->sizes[right->ndim - 1] * b->rows <= INT32_MAX) ||
            GS_REFUSE(PyExc_RuntimeError, "Incompatible shapes of A and B for the equation AX = B");
}

/* Runs `step` on each matrix, and returns the arrays that `results` lists. `step` returns LAPACK's info. */
static GsValue run(Batch *b, int (*step)(const Batch *, void *const *), int count, const int *results) {
    bool has_memory = true;
    PyThreadState *state = gs_unlock(b->ok ? b->arrays[0]->numel * 8 : 0);
    for (int64_t i = 0; b->ok && b->rank && has_memory && i < b->count; i++) {
        void *items[MOST_ARRAYS];
        for (int k = 0; k < b->array_count; k++)
            items[k] = b->arrays[k]->data + i * (b->arrays[k]->numel / b->count) * gs_itemsize(b->arrays[k]->dtype);
        has_memory = step(b, items) > LAPACK_OUT_OF_MEMORY;
    }
    gs_relock(state);
    bool ok = b->ok && (has_memory || !gs_failed(gs_out_of_memory()));
    GsTensor *made[MOST_ARRAYS] = {NULL};
    for (int k = 0; ok && k < count; k++) {
        GsTensor *array = b->arrays[results[k]];
        ok = (made[k] = gs_contiguous(array, array->dtype == GS_FLOAT64 ? b->dtype : array->dtype)) != NULL;
    }
    for (int k = 0; k < b->array_count; k++)
        gs_let_go(b->arrays[k]);
    return count == 1 ? gs_result(ok, made[0]) : gs_results(ok, count, made);
}

static void fill(double *values, int64_t count, double value) {
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

static bool is_finite(const Batch *b, const double *a) {
    bool finite = true;
    for (int64_t i = 0; i < (int64_t)b->rows * b->columns; i++)
        finite &= isfinite(a[i]);
    return finite;
}

/* Reading both triangles makes the symmetric gradient the true one. */
static void symmetrise(double *a, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < i; j++) {
            a[i * n + j] = a[i * n + j] / 2 + a[j * n + i] / 2;
            a[j * n + i] = 0;
        }
    }
}

static int cholesky(const Batch *b, void *const *items) {
    double *a = items[0];
    const int n = b->rows;
    symmetrise(a, n);
    int info = LAPACK(dpotrf_work, (int, char, int, double *, int), 'L', n, a, n);
    for (int i = 0; info == 0 && i < n; i++)
        info = isnan(a[(int64_t)i * n + i]) ? i + 1 : 0;
    return *(int32_t *)items[1] = info;
}

GS_KERNEL(cholesky) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, GS_INT32, 0, 0, 0);
    return run(&b, cholesky, 2, (int[]){0, 1});
}

static int factor_lu(const Batch *b, void *const *items) {
    return *(int32_t *)items[2] = LAPACK(dgetrf_work, (int, int, int, double *, int, int *), b->rows, b->columns,
                                         items[0], b->columns, items[1]);
}

GS_KERNEL(lu) {
    Batch b = open_batch(arguments[0].tensor, false);
    add_array(&b, GS_INT32, 1, b.rank, 0);
    add_array(&b, GS_INT32, 0, 0, 0);
    return run(&b, factor_lu, 3, (int[]){0, 1, 2});
}

static int right_width(const Batch *b, int array) { return b->arrays[array]->sizes[b->arrays[array]->ndim - 1]; }

static int solve(const Batch *b, void *const *items) {
    const int n = b->rows, width = right_width(b, 3), info = factor_lu(b, items);
    return info < 0 || !width ? info
                              : LAPACK(dgetrs_work, (int, char, int, int, double *, int, int *, double *, int), 'N', n,
                                       width, items[0], n, items[1], items[3], width);
}

GS_KERNEL(solve) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, GS_INT32, 1, b.rank, 0);
    add_array(&b, GS_INT32, 0, 0, 0);
    add_right_side(&b, arguments[1].tensor);
    return run(&b, solve, 2, (int[]){3, 2});
}

/* BLAS's routine, because LAPACK's leaves the right side as it was when the matrix is singular. */
static int solve_triangular(const Batch *b, void *const *items) {
    enum { AS_STORED = 111, UPPER = 121, LOWER, GENERAL_DIAGONAL = 131, UNIT_DIAGONAL, LEFT = 141 };
    const int n = b->rows, width = right_width(b, 1);
    if (!width)
        return 0;
    void (*routine)(int, int, int, int, int, int, int, double, double *, int, double *, int) =
        gs_blas_enter("scipy_cblas_dtrsm");
    if (!routine)
        return LAPACK_OUT_OF_MEMORY;
    routine(ROW_MAJOR, LEFT, b->options[0] ? UPPER : LOWER, AS_STORED, b->options[1] ? UNIT_DIAGONAL : GENERAL_DIAGONAL,
            n, width, 1, items[0], n, items[1], width);
    gs_blas_leave();
    return 0;
}

GS_KERNEL(solve_triangular) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_right_side(&b, arguments[1].tensor);
    b.options[0] = arguments[2].integer;
    b.options[1] = arguments[3].integer;
    return run(&b, solve_triangular, 1, (int[]){1});
}

static int qr(const Batch *b, void *const *items) {
    double *a = items[0], *q = items[1], *r = items[2], *factors = items[3];
    const int64_t m = b->rows, n = b->columns, width = right_width(b, 1);
    if (!is_finite(b, a)) {
        fill(q, m * width, NAN);
        fill(r, width * n, NAN);
        return 0;
    }
    const int info = LAPACK(dgeqrf, (int, int, int, double *, int, double *), m, n, a, n, factors);
    for (int64_t i = 0; i < m; i++) {
        memcpy(q + i * width, a + i * n, b->rank * sizeof *a);
        if (i < b->rank)
            memcpy(r + i * n + i, a + i * n + i, (n - i) * sizeof *a);
    }
    return info ? info
                : LAPACK(dorgqr, (int, int, int, int, double *, int, double *), m, width, b->rank, q, width, factors);
}

/* An empty matrix is never handed to LAPACK, and its orthogonal factors are identities. */
static void add_identities(Batch *b, int64_t rows, int64_t columns) {
    if (b->ok && (double)rows * (double)columns > INT32_MAX)
        b->ok = GS_REFUSE(PyExc_RuntimeError, "the factors are too large for LAPACK's 32-bit sizes");
    add_array(b, GS_FLOAT64, 2, rows, columns);
    const GsTensor *array = b->ok ? b->arrays[b->array_count - 1] : NULL;
    for (int64_t i = 0; b->ok && !b->rank && array->numel && i < b->count * rows; i++)
        ((double *)array->data)[i * columns + i % rows] = 1;
}

GS_KERNEL(qr) {
    Batch b = open_batch(arguments[0].tensor, false);
    const int64_t width = arguments[1].integer ? b.rows : b.rank;
    add_identities(&b, b.rows, width);
    add_array(&b, GS_FLOAT64, 2, width, b.columns);
    add_array(&b, GS_FLOAT64, 1, b.rank, 0);
    return run(&b, qr, 2, (int[]){1, 2});
}

static int eigh(const Batch *b, void *const *items) {
    const int n = b->rows;
    symmetrise(items[0], n);
    return *(int32_t *)items[2] = !is_finite(b, items[0])
                                      ? 1
                                      : LAPACK(dsyevd, (int, char, char, int, double *, int, double *),
                                               b->options[0] ? 'V' : 'N', 'L', n, items[0], n, items[1]);
}

GS_KERNEL(eigh) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, GS_FLOAT64, 1, b.rank, 0);
    add_array(&b, GS_INT32, 0, 0, 0);
    b.options[0] = arguments[1].integer;
    return run(&b, eigh, 3, (int[]){1, 0, 2});
}

static int svd(const Batch *b, void *const *items) {
    const int m = b->rows, n = b->columns;
    return *(int32_t *)items[4] =
               !is_finite(b, items[0])
                   ? 1
                   : LAPACK(dgesdd, (int, char, int, int, double *, int, double *, double *, int, double *, int),
                            b->options[0], m, n, items[0], n, items[2], items[1], gs_max(right_width(b, 1), 1),
                            items[3], n);
}

GS_KERNEL(svd) {
    Batch b = open_batch(arguments[0].tensor, false);
    const bool full = arguments[1].integer, has_vectors = arguments[2].integer;
    add_identities(&b, b.rows, has_vectors * (full ? b.rows : b.rank));
    add_array(&b, GS_FLOAT64, 1, b.rank, 0);
    add_identities(&b, has_vectors * (full ? b.columns : b.rank), b.columns);
    add_array(&b, GS_INT32, 0, 0, 0);
    b.options[0] = !has_vectors ? 'N' : full ? 'A' : 'S';
    return run(&b, svd, 4, (int[]){1, 2, 3, 4});
}
