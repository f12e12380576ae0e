/* Owns the bundled OpenBLAS: a private copy that runs on whichever thread calls it. gemm.h declares its loader. */
#ifndef GS_MACHINE_BLAS_H
#define GS_MACHINE_BLAS_H

#include "gemm.h"

bool gs_blas_loaded(void);

/* Whether BLAS can read the matrix where it lies. */
bool gs_blas_can_read(GsMatrix matrix, int64_t rows, int64_t columns);

/* One floating-point product. The sizes are positive and fit an int, and gs_blas_can_read holds for a, b and c. */
void gs_blas_multiply(GsGemmType type, int m, int n, int k, GsMatrix a, GsMatrix b, GsMatrix c, bool accumulate);

/* The library's routine of this name, or NULL. The caller runs it on this thread, and then calls gs_blas_leave. */
void *gs_blas_enter(const char *name);
void gs_blas_leave(void);

#endif
