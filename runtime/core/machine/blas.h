/* Owns the bundled OpenBLAS, for its LAPACK: a private copy that runs on whichever thread calls it. */
#ifndef GS_MACHINE_BLAS_H
#define GS_MACHINE_BLAS_H

#include <stdbool.h>

/* Loads a private, single-threaded OpenBLAS. Returns NULL, or a static message. */
const char *gs_blas_load(const char *path);

/* The version of OpenBLAS and the kernels that it chose; a static string. */
const char *gs_blas_description(void);

/* Whether so many threads could each map a work buffer just now. OpenBLAS ends the process if one cannot. */
bool gs_blas_has_room(int threads);

/* The library's routine of this name, or NULL. The caller runs it on this thread, and then calls gs_blas_leave. */
void *gs_blas_enter(const char *name);
void gs_blas_leave(void);

#endif
