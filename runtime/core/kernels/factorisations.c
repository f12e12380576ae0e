/* Batches of matrices. Triangles are the engine's work, and the rest is the bundled LAPACK's.
 *
 * A matrix that cannot be factorised is no error here: an `info` result says so, in LAPACK's terms. */
#include "kernels/kernels.h"

#include <math.h>
#include <stdatomic.h>

#include "machine/blas.h"
#include "products/panels.h"
#include "products/triangles.h"

enum { ROW_MAJOR = 101, LAPACK_OUT_OF_MEMORY = -1010, MOST_ARRAYS = 5, WIDENED_SIDE = 64 };

/* One of the arrays that a routine works on: the batch's dimensions, and then `ndim` more. */
typedef struct {
    GsDtype dtype;
    int ndim;
    int64_t rows, columns;
    const GsTensor *source; /* what it starts as; NULL means zeros */
    bool is_orthogonal;
} Array;

/* Array 0 is a copy of the input. */
typedef struct Batch {
    Array arrays[MOST_ARRAYS];
    int array_count, rows, columns, rank;
    int results[MOST_ARRAYS], result_count;                /* which arrays the op gives */
    int (*step)(const struct Batch *, void *const *items); /* does one matrix, and returns LAPACK's info */
    GsDtype dtype;
    int64_t size;
    bool ok, uses_lapack;
    char options[2];
} Batch;

/* Calls the routine of this name for the batch's dtype, whose arguments after the layout are these. */
#define LAPACK(name, types, ...)                                                                                       \
    ({                                                                                                                 \
        int(*routine) types = gs_blas_enter(b->size == 4 ? "scipy_LAPACKE_s" #name : "scipy_LAPACKE_d" #name);         \
        const int status = routine ? routine(ROW_MAJOR, __VA_ARGS__) : LAPACK_OUT_OF_MEMORY;                           \
        if (routine)                                                                                                   \
            gs_blas_leave();                                                                                           \
        status;                                                                                                        \
    })

/* Small matrices are worked on in float64, which costs them little, and their results are rounded once. */
static Batch open_batch(const GsTensor *matrices, bool square) {
    const int last = matrices->ndim - 1;
    const bool is_small = last > 0 && gs_max(matrices->sizes[last - 1], matrices->sizes[last]) <= WIDENED_SIDE;
    Batch b = {.dtype = is_small ? GS_FLOAT64 : matrices->dtype};
    b.size = gs_itemsize(b.dtype);
    if (!gs_is_floating(matrices->dtype))
        gs_fail(PyExc_RuntimeError, "Expected a floating point tensor as input. Got %s",
                gs_dtypes[matrices->dtype].name);
    else if (last < 1 || (square && matrices->sizes[last - 1] != matrices->sizes[last]))
        gs_fail(PyExc_RuntimeError, "the input must be %smatrices, or batches of them", square ? "square " : "");
    else if ((double)gs_max(matrices->sizes[last - 1], 1) * (double)gs_max(matrices->sizes[last], 1) > INT32_MAX / 8)
        gs_fail(PyExc_RuntimeError, "the matrices are too large for LAPACK's 32-bit sizes");
    else
        b.ok = true;
    if (b.ok) {
        b.rows = matrices->sizes[last - 1];
        b.columns = matrices->sizes[last];
        b.rank = gs_min(b.rows, b.columns);
        b.arrays[b.array_count++] = (Array){b.dtype, 2, b.rows, b.columns, matrices, false};
    }
    return b;
}

static void add_array(Batch *b, GsDtype dtype, int ndim, int64_t rows, int64_t columns) {
    b->arrays[b->array_count++] = (Array){dtype, ndim, rows, columns, NULL, false};
}

static void add_right_side(Batch *b, const GsTensor *right) {
    const GsTensor *left = b->arrays[0].source;
    b->ok = b->ok &&
            ((right->ndim == left->ndim && memcmp(right->sizes, left->sizes, (left->ndim - 1) * sizeof(int64_t)) == 0 &&
              (double)right->sizes[right->ndim - 1] * b->rows <= INT32_MAX) ||
             GS_REFUSE(PyExc_RuntimeError, "Incompatible shapes of A and B for the equation AX = B"));
    if (b->ok)
        b->arrays[b->array_count++] = (Array){b->dtype, 2, b->rows, right->sizes[right->ndim - 1], right, false};
}

static Batch giving(Batch b, int (*step)(const Batch *, void *const *), int count, const int *results) {
    b.step = step;
    b.result_count = count;
    memcpy(b.results, results, count * sizeof *results);
    return b;
}

static GsShape shape_of(const Batch *b, const Array *array) {
    GsShape shape;
    gs_shape_of(&shape, b->arrays[0].source);
    shape.sizes[shape.ndim - 2] = array->rows;
    shape.sizes[shape.ndim - 1] = array->columns;
    shape.ndim += array->ndim - 2;
    return shape;
}

static bool declare(Batch b, GsResults *results) {
    for (int k = 0; b.ok && k < b.result_count; k++) {
        const Array *array = &b.arrays[b.results[k]];
        const GsShape shape = shape_of(&b, array);
        b.ok = gs_declare(results, array->dtype == b.dtype ? b.arrays[0].source->dtype : array->dtype, shape.ndim,
                          shape.sizes);
    }
    return b.ok;
}

/* An empty matrix is never handed to LAPACK, and its orthogonal factors are identities. */
static bool start(GsTensor *tensor, const Array *array, int rank) {
    if (!(array->source ? gs_copy(tensor, array->source) : gs_fill(tensor, gs_int(0))))
        return false;
    for (int64_t i = 0; array->is_orthogonal && !rank && i * array->columns < tensor->numel; i++)
        gs_write_number(tensor->data + (i * array->columns + i % array->rows) * gs_itemsize(tensor->dtype),
                        tensor->dtype, gs_int(1));
    return true;
}

typedef struct {
    const Batch *b;
    GsTensor *const *tensors;
    int64_t count, per_task;
    atomic_bool out_of_memory;
} Matrices;

static void run_task(void *context, int64_t task) {
    Matrices *m = context;
    void *items[MOST_ARRAYS];
    int64_t bytes[MOST_ARRAYS];
    for (int k = 0; k < m->b->array_count; k++)
        bytes[k] = m->tensors[k]->numel / m->count * gs_itemsize(m->tensors[k]->dtype);
    for (int64_t i = task * m->per_task; i < gs_min((task + 1) * m->per_task, m->count) && !m->out_of_memory; i++) {
        for (int k = 0; k < m->b->array_count; k++)
            items[k] = m->tensors[k]->data + i * bytes[k];
        if (m->b->step(m->b, items) <= LAPACK_OUT_OF_MEMORY)
            atomic_store(&m->out_of_memory, true);
    }
}

static bool each_matrix(const Batch *b, GsTensor *const *tensors) {
    Matrices m = {b, tensors, gs_lanes(tensors[0], tensors[0]->ndim - 2).outer,
                  gs_blocks(1024, gs_max((int64_t)b->rows * b->columns, 1)), false};
    const int64_t tasks = b->rank ? gs_blocks(m.count, m.per_task) : 0;
    PyThreadState *state = gs_unlock(tensors[0]->numel * 8);
    m.out_of_memory = b->uses_lapack && tasks && !gs_blas_has_room(gs_min(tasks, gs_thread_count()));
    gs_parallel_for(tasks, run_task, &m);
    gs_relock(state);
    return !m.out_of_memory || !gs_failed(gs_out_of_memory());
}

static bool run(Batch b, GsTensor *const *results) {
    GsTensor *tensors[MOST_ARRAYS] = {NULL};
    for (int k = 0; k < b.result_count; k++)
        if (results[k]->dtype == b.arrays[b.results[k]].dtype)
            tensors[b.results[k]] = gs_retain(results[k]);
    for (int k = 0; b.ok && k < b.array_count; k++) {
        const GsShape shape = shape_of(&b, &b.arrays[k]);
        b.ok = (tensors[k] || (tensors[k] = gs_empty(b.arrays[k].dtype, shape.ndim, shape.sizes))) &&
               start(tensors[k], &b.arrays[k], b.rank);
    }
    b.ok = b.ok && each_matrix(&b, tensors);
    for (int k = 0; b.ok && k < b.result_count; k++)
        b.ok = gs_copy(results[k], tensors[b.results[k]]);
    for (int k = 0; k < b.array_count; k++)
        gs_let_go(tensors[k]);
    return b.ok;
}

/* The body that follows describes the batch, for the shape rule and for the run alike. */
#define FACTORISATION(name)                                                                                            \
    static Batch plan_##name(const GsValue *arguments);                                                                \
    GS_SHAPE(shape_##name) { return declare(plan_##name(arguments), results); }                                        \
    GS_RUN(run_##name) { return run(plan_##name(arguments), results); }                                                \
    GS_KERNEL(name, shape_##name, run_##name, GS_C_REALS);                                                             \
    static Batch plan_##name(const GsValue *arguments)

static double element(const Batch *b, const void *values, int64_t i) {
    return b->size == 4 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static void set_element(const Batch *b, void *values, int64_t i, double value) {
    if (b->size == 4)
        ((float *)values)[i] = value;
    else
        ((double *)values)[i] = value;
}

static void fill(const Batch *b, void *values, int64_t count, double value) {
    for (int64_t i = 0; i < count; i++)
        set_element(b, values, i, value);
}

static bool is_finite(const Batch *b, const void *a) {
    bool finite = true;
    for (int64_t i = 0; i < (int64_t)b->rows * b->columns; i++)
        finite &= isfinite(element(b, a, i));
    return finite;
}

/* Reading both triangles makes the symmetric gradient the true one. */
static void symmetrise(const Batch *b, void *a) {
    for (int64_t i = 0, n = b->rows; i < n; i++) {
        for (int64_t j = 0; j < i; j++) {
            set_element(b, a, i * n + j, element(b, a, i * n + j) / 2 + element(b, a, j * n + i) / 2);
            set_element(b, a, j * n + i, 0);
        }
    }
}

static int status_of(bool had_memory) { return had_memory ? 0 : LAPACK_OUT_OF_MEMORY; }

static int cholesky(const Batch *b, void *const *items) {
    return status_of(gs_factor_cholesky(b->size, items[0], b->rows, items[1]));
}

FACTORISATION(cholesky) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, GS_INT32, 0, 0, 0);
    return giving(b, cholesky, 2, (int[]){0, 1});
}

static int factor_lu(const Batch *b, void *const *items) {
    return status_of(gs_factor_lu(b->size, items[0], b->rows, items[1], items[2]));
}

FACTORISATION(lu) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, GS_INT32, 1, b.rank, 0);
    add_array(&b, GS_INT32, 0, 0, 0);
    return giving(b, factor_lu, 3, (int[]){0, 1, 2});
}

static int right_width(const Batch *b, int array) { return b->arrays[array].columns; }

static int solve(const Batch *b, void *const *items) {
    const int width = right_width(b, 3);
    return status_of(!factor_lu(b, items) &&
                     gs_solve_lu(b->size, items[0], b->rows, items[1], gs_rows(items[3], width), width));
}

FACTORISATION(solve) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, GS_INT32, 1, b.rank, 0);
    add_array(&b, GS_INT32, 0, 0, 0);
    add_right_side(&b, arguments[1].tensor);
    return giving(b, solve, 2, (int[]){3, 2});
}

static int solve_triangular(const Batch *b, void *const *items) {
    const GsTriangle triangle = {gs_rows(items[0], b->rows), b->rows, b->options[0], b->options[1]};
    return status_of(gs_solve_triangle(b->size, triangle, gs_rows(items[1], right_width(b, 1)), right_width(b, 1)));
}

FACTORISATION(solve_triangular) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_right_side(&b, arguments[1].tensor);
    b.options[0] = arguments[2].integer;
    b.options[1] = arguments[3].integer;
    return giving(b, solve_triangular, 1, (int[]){1});
}

static int qr(const Batch *b, void *const *items) {
    char *a = items[0], *q = items[1], *r = items[2], *factors = items[3];
    const int64_t m = b->rows, n = b->columns, width = right_width(b, 1);
    if (!is_finite(b, a)) {
        fill(b, q, m * width, NAN);
        fill(b, r, width * n, NAN);
        return 0;
    }
    const int info = LAPACK(geqrf, (int, int, int, void *, int, void *), m, n, a, n, factors);
    for (int64_t i = 0; i < m; i++) {
        memcpy(q + i * width * b->size, a + i * n * b->size, b->rank * b->size);
        if (i < b->rank)
            memcpy(r + (i * n + i) * b->size, a + (i * n + i) * b->size, (n - i) * b->size);
    }
    return info ? info : LAPACK(orgqr, (int, int, int, int, void *, int, void *), m, width, b->rank, q, width, factors);
}

static void add_orthogonal(Batch *b, int64_t rows, int64_t columns) {
    if (b->ok && (double)rows * (double)columns > INT32_MAX)
        b->ok = GS_REFUSE(PyExc_RuntimeError, "the factors are too large for LAPACK's 32-bit sizes");
    b->arrays[b->array_count++] = (Array){b->dtype, 2, rows, columns, NULL, true};
}

FACTORISATION(qr) {
    Batch b = open_batch(arguments[0].tensor, false);
    const int64_t width = arguments[1].integer ? b.rows : b.rank;
    add_orthogonal(&b, b.rows, width);
    add_array(&b, b.dtype, 2, width, b.columns);
    add_array(&b, b.dtype, 1, b.rank, 0);
    b.uses_lapack = true;
    return giving(b, qr, 2, (int[]){1, 2});
}

static int eigh(const Batch *b, void *const *items) {
    const int n = b->rows;
    symmetrise(b, items[0]);
    return *(int32_t *)items[2] = !is_finite(b, items[0])
                                      ? 1
                                      : LAPACK(syevd, (int, char, char, int, void *, int, void *),
                                               b->options[0] ? 'V' : 'N', 'L', n, items[0], n, items[1]);
}

FACTORISATION(eigh) {
    Batch b = open_batch(arguments[0].tensor, true);
    add_array(&b, b.dtype, 1, b.rank, 0);
    add_array(&b, GS_INT32, 0, 0, 0);
    b.options[0] = arguments[1].integer;
    b.uses_lapack = true;
    return giving(b, eigh, 3, (int[]){1, 0, 2});
}

static int svd(const Batch *b, void *const *items) {
    const int m = b->rows, n = b->columns;
    return *(int32_t *)items[4] =
               !is_finite(b, items[0])
                   ? 1
                   : LAPACK(gesdd, (int, char, int, int, void *, int, void *, void *, int, void *, int), b->options[0],
                            m, n, items[0], n, items[2], items[1], gs_max(right_width(b, 1), 1), items[3], n);
}

FACTORISATION(svd) {
    Batch b = open_batch(arguments[0].tensor, false);
    const bool full = arguments[1].integer, has_vectors = arguments[2].integer;
    add_orthogonal(&b, b.rows, has_vectors * (full ? b.rows : b.rank));
    add_array(&b, b.dtype, 1, b.rank, 0);
    add_orthogonal(&b, has_vectors * (full ? b.columns : b.rank), b.columns);
    add_array(&b, GS_INT32, 0, 0, 0);
    b.options[0] = !has_vectors ? 'N' : full ? 'A' : 'S';
    b.uses_lapack = true;
    return giving(b, svd, 4, (int[]){1, 2, 3, 4});
}
