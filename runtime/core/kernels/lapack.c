/* The factorisations that are wholly the bundled LAPACK's, for real and complex matrices, and the pivots that they
 * give.
 *
 * A matrix that cannot be factorised is no error here: an `info` result says so, in LAPACK's terms. */
#include "kernels/kernels.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "machine/blas.h"
#include "products/panels.h"

enum { ROW_MAJOR = 101, LAPACK_OUT_OF_MEMORY = -1010, ARRAYS = 4 };

typedef struct Batch Batch;

/* A step does one matrix, given its part of each array, and returns LAPACK's info. */
typedef int (*Step)(const Batch *, void *routine, char *const *items);

struct Batch {
    Step step;
    const char *routine; /* without the letter of its dtype */
    GsDtype dtype;
    int rows, columns;
    GsTensor *arrays[ARRAYS]; /* borrowed and contiguous; the last, if it is there, takes each info */
    int64_t count, per_task;
    char symbol[40];
    atomic_bool out_of_memory;
};

static void run_task(void *context, int64_t task) {
    Batch *b = context;
    void *routine = gs_blas_enter(b->symbol);
    for (int64_t i = task * b->per_task; routine && i < gs_min((task + 1) * b->per_task, b->count); i++) {
        char *items[ARRAYS] = {NULL};
        for (int k = 0; k < ARRAYS; k++)
            if (b->arrays[k])
                items[k] = b->arrays[k]->data + i * (b->arrays[k]->numel / b->count) * gs_itemsize(b->arrays[k]->dtype);
        const int info = b->step(b, routine, items);
        if (info <= LAPACK_OUT_OF_MEMORY)
            b->out_of_memory = true;
        if (items[ARRAYS - 1])
            *(int32_t *)items[ARRAYS - 1] = info;
    }
    if (routine)
        gs_blas_leave();
    else
        b->out_of_memory = true;
}

static bool each_matrix(Batch *b) {
    const GsTensor *matrices = b->arrays[0];
    if (!matrices->numel)
        return true;
    b->dtype = matrices->dtype;
    b->rows = matrices->sizes[matrices->ndim - 2], b->columns = matrices->sizes[matrices->ndim - 1];
    b->count = matrices->numel / b->rows / b->columns, b->per_task = gs_blocks(1024, b->rows * b->columns);
    const char letter = "sdcz"[2 * gs_is_complex(b->dtype) + (gs_compute_dtype(b->dtype) == GS_FLOAT64)];
    snprintf(b->symbol, sizeof b->symbol, "scipy_LAPACKE_%c%s", letter, b->routine);
    const int64_t tasks = gs_blocks(b->count, b->per_task);
    PyThreadState *state = gs_unlock(matrices->numel * 8);
    if (!(b->out_of_memory = !gs_blas_has_room(gs_min(tasks, gs_thread_count()))))
        gs_parallel_for(tasks, run_task, b);
    gs_relock(state);
    return !b->out_of_memory || !gs_failed(gs_out_of_memory());
}

/* A complex number counts as two parts. */
static int64_t parts_in(const Batch *b, int64_t count) { return count << gs_is_complex(b->dtype); }
static bool is_single(const Batch *b) { return gs_compute_dtype(b->dtype) == GS_FLOAT32; }
static double part(const Batch *b, const void *parts, int64_t i) {
    return is_single(b) ? ((const float *)parts)[i] : ((const double *)parts)[i];
}
static void set_part(const Batch *b, void *parts, int64_t i, double value) {
    if (is_single(b))
        ((float *)parts)[i] = value;
    else
        ((double *)parts)[i] = value;
}

/* LAPACKE refuses a NaN with a negative info, and leaves its arrays alone. */
static int spoil_if_refused(const Batch *b, int info, void *values, int64_t count) {
    for (int64_t i = 0; info < 0 && i < parts_in(b, count); i++)
        set_part(b, values, i, NAN);
    return info;
}

/* getrf and geqrf */
static int factor_rectangle(const Batch *b, void *routine, char *const *items) {
    int (*factor)(int, int, int, void *, int, void *) = routine;
    return factor(ROW_MAJOR, b->rows, b->columns, items[0], b->columns, items[1]);
}

static int factor_householder(const Batch *b, void *routine, char *const *items) {
    const int info = spoil_if_refused(b, factor_rectangle(b, routine, items), items[0], b->rows * b->columns);
    return spoil_if_refused(b, info, items[1], gs_min(b->rows, b->columns));
}

static int factor_symmetric(const Batch *b, void *routine, char *const *items) {
    int (*factor)(int, char, int, void *, int, void *) = routine;
    for (int i = 0; i < b->rows; i++)
        ((int32_t *)items[1])[i] = i + 1;
    const int info = factor(ROW_MAJOR, 'L', b->rows, items[0], b->rows, items[1]);
    return spoil_if_refused(b, info, items[0], b->rows * b->rows) < 0 && info > LAPACK_OUT_OF_MEMORY ? 1 : info;
}

/* For a real matrix LAPACK gives the values' parts apart, and a conjugate pair of vectors as two real columns. */
static int find_real_eigenvectors(const Batch *b, void *routine, char *const *items, char job) {
    int (*find)(int, char, char, int, void *, int, void *, void *, void *, int, void *, int) = routine;
    const int64_t n = b->rows, size = gs_itemsize(b->dtype);
    char *real = calloc((n + 2) * n, size);
    if (!real)
        return LAPACK_OUT_OF_MEMORY;
    char *imaginary = real + n * size, *vectors = imaginary + n * size;
    const int info = find(ROW_MAJOR, 'N', job, n, items[0], n, real, imaginary, NULL, n, vectors, n);
    for (int64_t j = 0; !info && j < n; j++) {
        const double turn = part(b, imaginary, j);
        const int64_t first = j - (turn < 0);
        set_part(b, items[1], 2 * j, part(b, real, j));
        set_part(b, items[1], 2 * j + 1, turn);
        for (int64_t i = 0; job == 'V' && i < n; i++) {
            set_part(b, items[2], 2 * (i * n + j), part(b, vectors, i * n + first));
            set_part(b, items[2], 2 * (i * n + j) + 1,
                     turn ? copysign(1, turn) * part(b, vectors, i * n + first + 1) : 0);
        }
    }
    free(real);
    return info;
}

static int find_eigenvectors(const Batch *b, void *routine, char *const *items) {
    int (*find)(int, char, char, int, void *, int, void *, void *, int, void *, int) = routine;
    const char job = b->arrays[2]->numel ? 'V' : 'N';
    const int n = b->rows;
    for (int64_t i = 0; i < parts_in(b, n * n); i++)
        if (!isfinite(part(b, items[0], i)))
            return -1;
    return gs_is_complex(b->dtype) ? find(ROW_MAJOR, 'N', job, n, items[0], n, items[1], NULL, n, items[2], n)
                                   : find_real_eigenvectors(b, routine, items, job);
}

static bool check_matrices(const GsTensor *matrices, bool square) {
    const int last = matrices->ndim - 1;
    if (!gs_check_dtype(matrices->dtype, GS_C_REALS | GS_COMPLEX_DTYPES))
        return false;
    if (last < 1 || (square && matrices->sizes[last - 1] != matrices->sizes[last]))
        return GS_REFUSE(PyExc_RuntimeError, "the input must be %smatrices, or batches of them",
                         square ? "square " : "");
    return (double)gs_max(matrices->sizes[last - 1], 1) * (double)gs_max(matrices->sizes[last], 1) <= INT32_MAX / 8 ||
           GS_REFUSE(PyExc_RuntimeError, "the matrices are too large for LAPACK's 32-bit sizes");
}

static bool is_named(GsValue routine, const char *name) { return strcmp(routine.text, name) == 0; }
static bool finds_eigenvalues(GsValue routine) { return is_named(routine, "eig") || is_named(routine, "eigvals"); }

/* The results are a matrix, a vector and the info, for each matrix. */
GS_SHAPE(lapack_shape) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue routine = arguments[1];
    if (!check_matrices(self, !is_named(routine, "lu") && !is_named(routine, "householder")))
        return false;
    const int last = self->ndim - 1;
    const GsDtype dtype = finds_eigenvalues(routine) ? gs_complex_dtype(gs_compute_dtype(self->dtype)) : self->dtype;
    const bool has_pivots = !finds_eigenvalues(routine) && !is_named(routine, "householder");
    GsShape matrix, vector;
    gs_shape_of(&matrix, self);
    gs_shape_of(&vector, self);
    matrix.sizes[last] *= !is_named(routine, "eigvals");
    vector.sizes[last - 1] = gs_min(self->sizes[last - 1], self->sizes[last]);
    return gs_declare(results, dtype, last + 1, matrix.sizes) &&
           gs_declare(results, has_pivots ? GS_INT32 : dtype, last, vector.sizes) &&
           gs_declare(results, GS_INT32, last - 1, self->sizes);
}

GS_RUN(lapack) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue routine = arguments[1];
    if (!gs_fill(results[1], gs_int(0)) || !gs_fill(results[2], gs_int(0)))
        return false;
    if (finds_eigenvalues(routine)) {
        GsTensor *copy = gs_pack(self, self->dtype);
        Batch b = {.step = find_eigenvectors, .routine = "geev", .arrays = {copy, results[1], results[0], results[2]}};
        const bool ok = copy && gs_fill(results[0], gs_int(0)) && each_matrix(&b);
        gs_let_go(copy);
        return ok;
    }
    Batch b = {.step = factor_symmetric, .routine = "sytrf", .arrays = {results[0], results[1], NULL, results[2]}};
    if (is_named(routine, "lu"))
        b.step = factor_rectangle, b.routine = "getrf_work";
    else if (is_named(routine, "householder"))
        b.step = factor_householder, b.routine = "geqrf";
    else if (is_named(routine, "hermitian") && gs_is_complex(self->dtype))
        b.routine = "hetrf";
    return gs_copy(results[0], self) && each_matrix(&b);
}
GS_KERNEL(lapack, lapack_shape, lapack, GS_C_REALS | GS_COMPLEX_DTYPES);

static int solve_symmetric(const Batch *b, void *routine, char *const *items) {
    int (*solve)(int, char, int, int, void *, int, void *, void *, int) = routine;
    return solve(ROW_MAJOR, 'L', b->rows, b->columns, items[1], b->rows, items[2], items[0], b->columns);
}

GS_SHAPE(ldl_solve_shape) {
    const GsTensor *factors = arguments[0].tensor, *pivots = arguments[1].tensor, *right = arguments[2].tensor;
    if (!check_matrices(factors, true) || !check_matrices(right, false))
        return false;
    const int last = factors->ndim - 1;
    if (right->dtype != factors->dtype || right->ndim != factors->ndim || !gs_has_shape(pivots, last, factors->sizes) ||
        !gs_has_shape(pivots, last, right->sizes) || pivots->dtype != GS_INT32)
        return GS_REFUSE(PyExc_RuntimeError, "factors of %s, pivots of %s and a right side of %s do not fit together",
                         gs_show_tensor(factors).text, gs_show_tensor(pivots).text, gs_show_tensor(right).text);
    return gs_declare(results, right->dtype, right->ndim, right->sizes);
}

/* LAPACK trusts them. A block of two rows has a negative pivot for each. */
static bool check_block_pivots(const GsTensor *pivots) {
    const int64_t order = pivots->sizes[pivots->ndim - 1];
    bool is_half_done = false;
    for (int64_t i = 0; i < pivots->numel; i++) {
        const int64_t pivot = ((const int32_t *)pivots->data)[i];
        const bool is_unpaired = is_half_done ? pivot > 0 : pivot < 0 && i % order == order - 1;
        if (pivot == 0 || llabs(pivot) > order || is_unpaired)
            return GS_REFUSE(PyExc_RuntimeError, "%lld is no pivot that ldl_factor gives there, for an order of %lld",
                             (long long)pivot, (long long)order);
        is_half_done = pivot < 0 && !is_half_done;
    }
    return true;
}

GS_RUN(ldl_solve) {
    GsTensor *factors = gs_contiguous(arguments[0].tensor, results[0]->dtype);
    GsTensor *pivots = factors ? gs_pack(arguments[1].tensor, GS_INT32) : NULL;
    Batch b = {.step = solve_symmetric,
               .routine = arguments[3].integer && gs_is_complex(results[0]->dtype) ? "hetrs_work" : "sytrs_work",
               .arrays = {results[0], factors, pivots}};
    const bool ok = pivots && check_block_pivots(pivots) && gs_copy(results[0], arguments[2].tensor) && each_matrix(&b);
    gs_let_go(factors);
    gs_let_go(pivots);
    return ok;
}
GS_KERNEL(ldl_solve, ldl_solve_shape, ldl_solve, GS_C_REALS | GS_COMPLEX_DTYPES);

GS_SHAPE(pivot_order_shape) {
    const GsTensor *pivots = arguments[0].tensor;
    if (pivots->dtype != GS_INT32 || !pivots->ndim || pivots->sizes[pivots->ndim - 1] > arguments[1].integer)
        return GS_REFUSE(PyExc_RuntimeError, "the pivots must be int32, with at most one for each row, but they are %s",
                         gs_show_tensor(pivots).text);
    GsShape shape;
    gs_shape_of(&shape, pivots);
    shape.sizes[shape.ndim - 1] = arguments[1].integer;
    return gs_declare(results, GS_INT64, shape.ndim, shape.sizes);
}

GS_RUN(pivot_order) {
    GsTensor *pivots = gs_contiguous(arguments[0].tensor, GS_INT32);
    const int64_t rows = arguments[1].integer, steps = pivots ? pivots->sizes[pivots->ndim - 1] : 0;
    bool ok = pivots != NULL;
    for (int64_t i = 0; ok && i * rows < results[0]->numel; i++) {
        int64_t *order = (int64_t *)results[0]->data + i * rows;
        for (int64_t row = 0; row < rows; row++)
            order[row] = row;
        for (int64_t row = 0; ok && row < steps; row++) {
            const int64_t other = ((const int32_t *)pivots->data)[i * steps + row] - 1LL, kept = order[row];
            if ((ok = (other >= 0 && other < rows) ||
                      GS_REFUSE(PyExc_RuntimeError, "a pivot is out of bounds: it must be from 1 to %lld",
                                (long long)rows)))
                order[row] = order[other], order[other] = kept;
        }
    }
    gs_let_go(pivots);
    return ok;
}
GS_KERNEL(pivot_order, pivot_order_shape, pivot_order, GS_C_TYPES);
