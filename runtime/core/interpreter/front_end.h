/* Owns what the Python front end lends to the core, once, at import. All of it is borrowed for good. */
#ifndef GS_FRONT_END_H
#define GS_FRONT_END_H

#include "interpreter/errors.h"
#include "loops/dtype.h"

typedef struct {
    PyObject *dtypes[GS_DTYPES];
    PyObject *dtype_class, *size_class, *node_class, *generator_class, *default_generator, *default_cuda_generator;
    PyObject *open_device;                   /* (device) -> its GsDevice, or raises */
    PyObject *from_array, *index_from_array; /* (ndarray) -> Tensor */
    PyObject *named_tuple;                   /* (op name, field names) -> class */
    PyObject *adopt_node;                    /* (Node class, module's details, op name) -> None */
} GsFrontEnd;

extern GsFrontEnd gs_python;

#endif
