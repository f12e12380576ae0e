/* Owns the bundled OpenBLAS: a private copy that runs on whichever thread calls it. */
#ifndef GS_MACHINE_BLAS_H
#define GS_MACHINE_BLAS_H

#include "matrix.h"

/* Loads a private, single-threaded OpenBLAS. Returns NULL, or a static message. Until it has succeeded, products
 * run on plain loops. */
const char *gs_blas_load(const char *path);

/* The version of OpenBLAS and the kernels that it chose; a static string. */
const char *gs_blas_description(void);

bool gs_blas_loaded(void);

/* Whether BLAS can read the matrix where it lies. */
bool gs_blas_can_read(GsMatrix matrix, int64_t rows, int64_t columns);

/* One floating-point product. The sizes are positive and fit an int, and gs_blas_can_read holds for a, b and c. */
void gs_blas_multiply(GsGemmType type, int m, int n, int k, GsMatrix a, GsMatrix b, GsMatrix c, bool accumulate);

/* The library's routine of this name, or NULL. The caller runs it on this thread, and then calls gs_blas_leave. */
void *gs_blas_enter(const char *name);
void gs_blas_leave(void);

#endif
