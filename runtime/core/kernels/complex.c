/* Views between complex numbers and pairs of reals, and the routines on complex tensors that come from a library. */
#include "kernels/kernels.h"

#include "cuda/tensors.h"
#include "interpreter/front_end.h"
#include "tensor/batch.h"

GS_ANSWER(pairs) {
    return gs_is_complex(arguments[0].tensor->dtype)
               ? gs_own(gs_pairs_of(arguments[0].tensor))
               : gs_fail(PyExc_RuntimeError, "view_as_real is only supported for complex tensors");
}

GS_ANSWER(from_pairs) {
    const GsTensor *self = arguments[0].tensor;
    const int ndim = self->ndim - 1;
    if (self->dtype != GS_FLOAT32 && self->dtype != GS_FLOAT64)
        return gs_fail(PyExc_RuntimeError, "a complex tensor is made of float32 or float64");
    if (ndim < 0 || self->sizes[ndim] != 2 || (self->strides[ndim] != 1 && self->numel))
        return gs_fail(PyExc_RuntimeError, "the tensor must have a last dimension of size 2, with stride 1");
    int64_t strides[GS_MAX_DIMS], odd = gs_storage_offset(self);
    for (int d = 0; d < ndim; d++) {
        strides[d] = self->strides[d] / 2;
        odd |= self->sizes[d] > 1 ? self->strides[d] : 0;
    }
    for (int i = 0; i < gs_batch_of(self)->count; i++)
        odd |= gs_batch_of(self)->dims[i].stride / gs_itemsize(self->dtype);
    if (odd % 2 && self->numel)
        return gs_fail(PyExc_RuntimeError, "the tensor's other strides and its storage offset must be divisible by 2");
    return gs_own(gs_tensor_on(gs_tensor_class, self->storage, self->data, gs_complex_dtype(self->dtype), ndim,
                               self->sizes, strides));
}

/* The same bytes as elements of another dtype. Only the last dimension changes its size. */
GS_ANSWER(reinterpret) {
    const GsTensor *self = arguments[0].tensor;
    const int64_t from = gs_itemsize(self->dtype), to = gs_itemsize(arguments[1].integer), last = self->ndim - 1;
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS], rest = (self->data - self->storage->data) % to;
    if (from != to && (last < 0 || (self->strides[last] != 1 && self->sizes[last] > 1)))
        return gs_fail(PyExc_RuntimeError,
                       "to be viewed as elements of another size, a tensor needs a last dimension of stride 1");
    for (int d = 0; d < self->ndim; d++) {
        const bool is_resized = d == last && from != to;
        sizes[d] = is_resized ? self->sizes[d] * from / to : self->sizes[d];
        strides[d] = is_resized ? 1 : self->strides[d] * from / to;
        rest |= (is_resized ? self->sizes[d] : self->strides[d]) * from % to;
    }
    for (int i = 0; i < gs_batch_of(self)->count; i++)
        rest |= gs_batch_of(self)->dims[i].stride % to;
    if (rest)
        return gs_fail(PyExc_RuntimeError,
                       "the last size, the other strides and the storage offset must be divisible by %lld",
                       (long long)(to / from));
    return gs_own(
        gs_tensor_on(gs_tensor_class, self->storage, self->data, arguments[1].integer, self->ndim, sizes, strides));
}

/* The arguments are the input, the routine, an option of its own, whether each result is real, and each one's shape. */
enum { INPUT, ROUTINE, OPTION, REALS, SHAPES, RESULT_COUNT = 3 };

GS_SHAPE(library_shape) {
    const GsDtype real = gs_compute_dtype(arguments[INPUT].tensor->dtype);
    bool ok = gs_check_dtype(arguments[INPUT].tensor->dtype, GS_C_REALS | GS_COMPLEX_DTYPES);
    for (int i = 0; ok && i < RESULT_COUNT; i++)
        ok = gs_declare(results, arguments[REALS].integer >> i & 1 ? real : gs_complex_dtype(real),
                        arguments[SHAPES + i].count, arguments[SHAPES + i].integers);
    return ok;
}

/* The address, the dtype's name, the sizes and the strides. */
static PyObject *described(const GsTensor *tensor) {
    return Py_BuildValue("NsNN", PyLong_FromVoidPtr(tensor->data), gs_dtypes[tensor->dtype].name,
                         gs_ints_to_python(tensor->sizes, tensor->ndim),
                         gs_ints_to_python(tensor->strides, tensor->ndim));
}

static bool run_routine(const GsValue *arguments, GsTensor *const *results, int count) {
    gs_pause_op();
    PyObject *module = PyImport_ImportModule("gradsmith._interop.routines");
    PyObject *places = module ? PyTuple_New(count) : NULL;
    for (int i = 0; places && i < count; i++) {
        PyObject *place = described(results[i]);
        if (!place || PyTuple_SetItem(places, i, place))
            Py_CLEAR(places);
    }
    PyObject *answer =
        places ? PyObject_CallMethod(module, "run", "sLNN", arguments[ROUTINE].text,
                                     (long long)arguments[OPTION].integer, described(arguments[INPUT].tensor), places)
               : NULL;
    gs_resume_op();
    gs_let_go(module);
    gs_let_go(answer);
    return answer != NULL;
}

GS_RUN(library) { return run_routine(arguments, results, RESULT_COUNT); }
GS_KERNEL(library, library_shape, library, GS_C_REALS | GS_COMPLEX_DTYPES);

/* A transform's option is its dimension, from the end. */
enum { LENGTH = OPTION + 1 };

GS_SHAPE(spectrum_shape) {
    const GsTensor *self = arguments[INPUT].tensor;
    const bool from_reals = !strcmp(arguments[ROUTINE].text, "rfft"),
               to_reals = !strcmp(arguments[ROUTINE].text, "irfft");
    const int64_t length = arguments[LENGTH].integer, bins = length / 2 + 1;
    int64_t dim = arguments[OPTION].integer, sizes[GS_MAX_DIMS];
    if (!gs_check_dtype(self->dtype, from_reals ? GS_C_REALS : GS_COMPLEX_DTYPES) || !gs_wrap_dim(&dim, self->ndim))
        return false;
    if (!self->ndim || length < 1 || self->sizes[dim] != (to_reals ? bins : length))
        return GS_REFUSE(PyExc_RuntimeError, "a transform of length %lld does not fit the tensor", (long long)length);
    gs_copy_sizes(sizes, self->sizes, self->ndim);
    sizes[dim] = from_reals ? bins : length;
    const GsDtype real = gs_compute_dtype(self->dtype);
    return gs_declare(results, to_reals ? real : gs_complex_dtype(real), self->ndim, sizes);
}

GS_RUN(spectrum) {
    const GsTensor *self = arguments[INPUT].tensor;
    const int dim = (arguments[OPTION].integer + self->ndim) % self->ndim;
    return !results[0]->numel ||
           (gs_on_cuda(self) ? gs_cuda_transform(results[0], self, dim, *arguments[ROUTINE].text == 'i')
                             : run_routine(arguments, results, 1));
}
GS_KERNEL(spectrum, spectrum_shape, spectrum, GS_C_REALS | GS_COMPLEX_DTYPES);
