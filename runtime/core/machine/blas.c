#include "blas.h"

#include "sanitizer.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* CBLAS's constants. */
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };

#define DECLARE_ROUTINES(T, gemm, gemv)                                                                                \
    void (*gemm)(int order, int a_form, int b_form, int m, int n, int k, T alpha, const T *a, int a_stride,            \
                 const T *b, int b_stride, T beta, T *c, int c_stride);                                                \
    void (*gemv)(int order, int a_form, int rows, int columns, T alpha, const T *a, int a_stride, const T *x,          \
                 int x_stride, T beta, T *y, int y_stride)

static struct {
    DECLARE_ROUTINES(float, sgemm, sgemv);
    DECLARE_ROUTINES(double, dgemm, dgemv);
    int (*get_threads)(void);
    void (*set_threads)(int count);
    void *library;
    bool loaded;
    char description[200];
} blas = {.description = "not loaded"};

/* Every call holds a seat. OpenBLAS has a fixed table of 128 work buffers, and a lock around it that a forked child
 * must not inherit in the held state; so callers are limited, and a fork first takes every seat. */
enum { SEATS = 120 };
static sem_t seats;
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;

static void take_seat(void) {
    while (sem_wait(&seats) != 0) {
        /* Interrupted by a signal. */
    }
}

static void before_fork(void) {
    pthread_mutex_lock(&forking);
    for (int seat = 0; seat < SEATS; seat++)
        take_seat();
}

static void after_fork_in_parent(void) {
    for (int seat = 0; seat < SEATS; seat++)
        sem_post(&seats);
    pthread_mutex_unlock(&forking);
}

static void after_fork_in_child(void) {
    sem_init(&seats, 0, SEATS);
    pthread_mutex_unlock(&forking);
}

/* OpenBLAS starts its threads while it is being loaded, and only the environment can tell it not to. */
static void *open_without_threads(const char *path) {
    static const char variable[] = "OPENBLAS_NUM_THREADS";
    int mode = RTLD_NOW | RTLD_LOCAL;
#if defined(RTLD_DEEPBIND) && !GS_ADDRESS_SANITIZER && !defined(__SANITIZE_THREAD__)
    /* Otherwise its calls to itself would go to any copy that the process has loaded globally. */
    mode |= RTLD_DEEPBIND;
#endif
    const char *setting = getenv(variable);
    char *saved = setting ? strdup(setting) : NULL;
    if (setting && !saved)
        return dlopen(path, mode);
    setenv(variable, "1", 1);
    void *library = dlopen(path, mode);
    if (saved)
        setenv(variable, saved, 1);
    else
        unsetenv(variable);
    free(saved);
    return library;
}

const char *gs_blas_load(const char *path) {
    static char message[PATH_MAX + 200];
    if (blas.loaded)
        return NULL;
    void *library = open_without_threads(path);
    const char *(*configuration)(void);
    if (!library || !(blas.sgemm = dlsym(library, "scipy_cblas_sgemm")) ||
        !(blas.dgemm = dlsym(library, "scipy_cblas_dgemm")) || !(blas.sgemv = dlsym(library, "scipy_cblas_sgemv")) ||
        !(blas.dgemv = dlsym(library, "scipy_cblas_dgemv")) ||
        !(blas.get_threads = dlsym(library, "scipy_openblas_get_num_threads")) ||
        !(blas.set_threads = dlsym(library, "scipy_openblas_set_num_threads")) ||
        !(configuration = dlsym(library, "scipy_openblas_get_config"))) {
        snprintf(message, sizeof message, "could not load OpenBLAS: %s", dlerror());
        return message;
    }
    snprintf(blas.description, sizeof blas.description, "%s", configuration());
    sem_init(&seats, 0, SEATS);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    blas.library = library;
    blas.loaded = true;
    return NULL;
}

const char *gs_blas_description(void) { return blas.description; }

bool gs_blas_loaded(void) { return blas.loaded; }

/* How BLAS sees a matrix: rows of adjacent elements, `stride` apart, which may be the matrix's columns. */
typedef struct {
    int form;
    int stride; /* 0 when the matrix cannot be seen that way. */
} Layout;

static int stride_between(int64_t lines, int64_t line_stride, int64_t length, int64_t element_stride) {
    const int64_t stride = lines == 1 ? length : line_stride;
    return (length == 1 || element_stride == 1) && stride >= length && stride <= INT_MAX ? (int)stride : 0;
}

static Layout layout_of(GsMatrix matrix, int64_t rows, int64_t columns) {
    const int stride = stride_between(rows, matrix.row_stride, columns, matrix.column_stride);
    if (stride)
        return (Layout){AS_STORED, stride};
    return (Layout){TRANSPOSED, stride_between(columns, matrix.column_stride, rows, matrix.row_stride)};
}

bool gs_blas_can_read(GsMatrix matrix, int64_t rows, int64_t columns) {
    return layout_of(matrix, rows, columns).stride != 0;
}

static GsMatrix transposed(GsMatrix matrix) {
    return (GsMatrix){matrix.data, 0, matrix.column_stride, matrix.row_stride};
}

/* y = a @ x for columns x and y. The matrix routine would spend longer packing a than multiplying by it. */
static void multiply_column(GsGemmType type, int m, int k, GsMatrix a, GsMatrix x, GsMatrix y, bool accumulate) {
    const Layout layout = layout_of(a, m, k);
    const int rows = layout.form == AS_STORED ? m : k, columns = layout.form == AS_STORED ? k : m;
    const int x_stride = k == 1 ? 1 : (int)x.row_stride, y_stride = m == 1 ? 1 : (int)y.row_stride;
    if (type == GS_GEMM_FLOAT32)
        blas.sgemv(ROW_MAJOR, layout.form, rows, columns, 1, a.data, layout.stride, x.data, x_stride, accumulate,
                   y.data, y_stride);
    else
        blas.dgemv(ROW_MAJOR, layout.form, rows, columns, 1, a.data, layout.stride, x.data, x_stride, accumulate,
                   y.data, y_stride);
}

static void multiply_matrix(GsGemmType type, int m, int n, int k, GsMatrix a, GsMatrix b, GsMatrix c, bool accumulate) {
    const Layout left = layout_of(a, m, k), right = layout_of(b, k, n);
    if (type == GS_GEMM_FLOAT32)
        blas.sgemm(ROW_MAJOR, left.form, right.form, m, n, k, 1, a.data, left.stride, b.data, right.stride, accumulate,
                   c.data, (int)c.row_stride);
    else
        blas.dgemm(ROW_MAJOR, left.form, right.form, m, n, k, 1, a.data, left.stride, b.data, right.stride, accumulate,
                   c.data, (int)c.row_stride);
}

static void enter(void) {
    take_seat();
    /* Tools such as threadpoolctl set the thread count of every OpenBLAS that they find in the process. */
    if (blas.get_threads() != 1)
        blas.set_threads(1);
}

void *gs_blas_enter(const char *name) {
    void *routine = blas.loaded ? dlsym(blas.library, name) : NULL;
    if (routine)
        enter();
    return routine;
}

void gs_blas_leave(void) { sem_post(&seats); }

void gs_blas_multiply(GsGemmType type, int m, int n, int k, GsMatrix a, GsMatrix b, GsMatrix c, bool accumulate) {
    enter();
    if (n == 1)
        multiply_column(type, m, k, a, b, c, accumulate);
    else if (m == 1)
        multiply_column(type, n, k, transposed(b), transposed(a), transposed(c), accumulate);
    else
        multiply_matrix(type, m, n, k, a, b, c, accumulate);
    gs_blas_leave();
}
