/* Raises Python exceptions from C, and writes shapes and types into their messages. */
#ifndef GS_ERRORS_H
#define GS_ERRORS_H

#include "interpreter/limited_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gradsmith.h"

/* Returned by value, so that `gs_show_shape(...).text` can stand among a message's arguments. */
typedef struct {
    char text[200];
} GsShown;

static inline GsValue gs_failure(void) { return (GsValue){.kind = GS_FAILED}; }
static inline bool gs_failed(GsValue value) { return value.kind == GS_FAILED; }

/* Sets an exception, with a printf message. Returns gs_failure(). */
GsValue gs_fail(PyObject *type, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* The same, for functions that report failure as false or NULL. */
#define GS_REFUSE(...) (gs_fail(__VA_ARGS__), false)
#define GS_FAIL_NULL(...) (gs_fail(__VA_ARGS__), NULL)

GsValue gs_out_of_memory(void) __attribute__((cold));

/* The class that a broken requirement raises, borrowed. */
PyObject *gs_exception_of(const GsRequirement *requirement);

/* "[3, 4]" */
GsShown gs_show_shape(const int64_t *sizes, int ndim);
/* The name of an object's type. */
GsShown gs_show_type(PyObject *object);

#endif
