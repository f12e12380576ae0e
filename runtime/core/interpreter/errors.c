#include "interpreter/errors.h"

#include <stdarg.h>

GsValue gs_fail(PyObject *type, const char *format, ...) {
    char message[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    PyErr_Format(type, "%s", message); /* tolerates a character that was cut in two */
    return gs_failure();
}

GsValue gs_out_of_memory(void) { return gs_fail(PyExc_RuntimeError, "can't allocate memory for working space"); }

GsShown gs_show_shape(const int64_t *sizes, int ndim) {
    GsShown shown = {"["};
    size_t used = 1;
    int d = 0;
    for (; d < ndim && used < sizeof shown.text - 48; d++)
        used += sprintf(shown.text + used, "%s%lld", d ? ", " : "", (long long)sizes[d]);
    strcpy(shown.text + used, d < ndim ? ", ...]" : "]");
    return shown;
}

GsShown gs_show_type(PyObject *object) {
    GsShown shown = {"object"};
    PyObject *name = PyType_GetName(Py_TYPE(object));
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    PyObject *module = text ? PyObject_GetAttrString((PyObject *)Py_TYPE(object), "__module__") : NULL;
    const char *home = module ? PyUnicode_AsUTF8AndSize(module, NULL) : NULL;
    /* Its classes have the names of ours. */
    const bool is_pytorchs = home && (strcmp(home, "torch") == 0 || strncmp(home, "torch.", 6) == 0);
    const bool is_tensor = is_pytorchs && (strcmp(text, "Tensor") == 0 || strcmp(text, "Parameter") == 0);
    if (text)
        snprintf(shown.text, sizeof shown.text, "%s%s%s", is_pytorchs ? "PyTorch's " : "", text,
                 is_tensor ? " (from_dlpack converts one, and load_torch_ops builds ops for them)" : "");
    if (!home)
        PyErr_Clear();
    Py_XDECREF(module);
    Py_XDECREF(name);
    return shown;
}

PyObject *gs_exception_of(const GsRequirement *requirement) {
    const char *name = requirement->exception;
    return strcmp(name, "ValueError") == 0            ? PyExc_ValueError
           : strcmp(name, "IndexError") == 0          ? PyExc_IndexError
           : strcmp(name, "TypeError") == 0           ? PyExc_TypeError
           : strcmp(name, "NotImplementedError") == 0 ? PyExc_NotImplementedError
                                                      : PyExc_RuntimeError;
}
