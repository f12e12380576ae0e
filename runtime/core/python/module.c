/* Fills gradsmith._C: the core's types, its settings, and the calls through which the front end joins it. */
#include "python/binding.h"

#include "autograd/tangents.h"
#include "machine/allocator.h"
#include "machine/blas.h"
#include "machine/generator.h"
#include "machine/isa.h"
#include "machine/resources.h"
#include "machine/threads.h"
#include "nests/tiling.h"
#include "transforms/transforms.h"

static PyObject *join_front_end(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsFrontEnd given;
    PyObject *tensor_class, *dtypes;
    if (gs_tensor_class)
        return GS_FAIL_NULL(PyExc_ImportError, "gradsmith can be loaded only once in a process");
    if (!PyArg_ParseTuple(arguments, "O!O!OOOOOOOOOOO", &PyType_Type, &tensor_class, &PyDict_Type, &dtypes,
                          &given.dtype_class, &given.size_class, &given.node_class, &given.generator_class,
                          &given.default_generator, &given.default_cuda_generator, &given.open_device,
                          &given.from_array, &given.index_from_array, &given.named_tuple, &given.adopt_node))
        return NULL;
    for (int i = 0; i < GS_DTYPES; i++)
        if (!(given.dtypes[i] = PyDict_GetItemString(dtypes, gs_dtypes[i].name)))
            return GS_FAIL_NULL(PyExc_ImportError, "the front end has no dtype %s", gs_dtypes[i].name);
    Py_INCREF(arguments); /* for good: it holds all of the above */
    gs_python = given;
    gs_tensor_class = (PyTypeObject *)tensor_class;
    return gs_make_accumulate_type() ? Py_NewRef(Py_None) : NULL;
}

static PyObject *load_module(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address;
    PyObject *name, *details;
    return PyArg_ParseTuple(arguments, "KUO", &address, &name, &details)
               ? gs_load_module((const GsModule *)(uintptr_t)address, name, details)
               : NULL;
}

static PyObject *module_details(PyObject *Py_UNUSED(module), PyObject *address) {
    const GsModule *module = PyLong_AsVoidPtr(address);
    return module ? PyUnicode_FromString(module->details) : NULL;
}

static PyObject *load_blas(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *bytes = PyBytes_AsString(path);
    const char *error = bytes ? gs_blas_load(bytes) : NULL;
    return !bytes ? NULL : error ? GS_FAIL_NULL(PyExc_ImportError, "%s", error) : Py_NewRef(Py_None);
}

static _Thread_local bool in_inference_mode;

static PyObject *set_grad_enabled(PyObject *Py_UNUSED(module), PyObject *enabled) {
    if (!PyBool_Check(enabled))
        return GS_FAIL_NULL(PyExc_TypeError, "the grad mode must be a bool, not %s", gs_show_type(enabled).text);
    const bool was_enabled = !gs_no_grad;
    gs_no_grad = enabled == Py_False || in_inference_mode;
    return PyBool_FromLong(was_enabled);
}

static PyObject *swap_inference_mode(PyObject *Py_UNUSED(module), PyObject *enabled) {
    const bool was_enabled = in_inference_mode;
    gs_levels.paused = in_inference_mode = enabled == Py_True;
    return PyBool_FromLong(was_enabled);
}

static PyObject *set_num_threads(PyObject *Py_UNUSED(module), PyObject *object) {
    int64_t count = 0;
    const int status = gs_parse_int(object, &count);
    if (status < 0)
        return NULL;
    if (count < 1 || count > GS_MAX_THREADS)
        return GS_FAIL_NULL(PyExc_RuntimeError, "set_num_threads expects a positive integer, at most %d",
                            GS_MAX_THREADS);
    gs_set_thread_count(count);
    Py_RETURN_NONE;
}

static PyObject *set_default_dtype(PyObject *Py_UNUSED(module), PyObject *object) {
    GsDtype dtype = GS_BOOL;
    if (gs_parse_dtype(object, &dtype) < 0)
        return NULL;
    if (!gs_is_floating(dtype))
        return GS_FAIL_NULL(PyExc_TypeError, "only floating-point types are supported as the default type");
    gs_default_dtype = dtype;
    Py_RETURN_NONE;
}

static PyObject *seeded_state(PyObject *Py_UNUSED(module), PyObject *seed) {
    GsGenerator generator;
    memset(&generator, 0, sizeof generator);
    gs_generator_seed(&generator, PyLong_AsUnsignedLongLongMask(seed));
    return PyErr_Occurred() ? NULL : PyByteArray_FromStringAndSize((char *)&generator, sizeof generator);
}

/* The seed of a generator's state, or None if the bytes are not one. */
static PyObject *seed_of_state(PyObject *Py_UNUSED(module), PyObject *state) {
    const bool sized = PyByteArray_Check(state) && PyByteArray_Size(state) == sizeof(GsGenerator);
    const GsGenerator *generator = sized ? (GsGenerator *)PyByteArray_AsString(state) : NULL;
    return generator && gs_generator_valid(generator) ? PyLong_FromUnsignedLongLong(generator->seed)
                                                      : Py_NewRef(Py_None);
}

static PyObject *fail_allocation(PyObject *Py_UNUSED(module), PyObject *count) {
    gs_fail_allocation(PyLong_AsLong(count));
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *shrink_tiles(PyObject *Py_UNUSED(module), PyObject *on) {
    gs_shrink_tiles(on == Py_True);
    Py_RETURN_NONE;
}

#define QUERY(name, expression)                                                                                        \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) { return expression; }
QUERY(is_grad_enabled, PyBool_FromLong(!gs_no_grad))
QUERY(is_inference_mode_enabled, PyBool_FromLong(in_inference_mode))
QUERY(get_num_threads, PyLong_FromLong(gs_thread_count()))
QUERY(usable_cpus, PyLong_FromLong(gs_usable_cpus()))
QUERY(get_default_dtype, Py_NewRef(gs_python.dtypes[gs_default_dtype]))
QUERY(instruction_set, PyUnicode_FromString(gs_isa_name()))
QUERY(blas_description, PyUnicode_FromString(gs_blas_description()))
QUERY(allocated_bytes, PyLong_FromSize_t(gs_allocated_bytes()))

static PyMethodDef functions[] = {
    {"join_front_end", join_front_end, METH_VARARGS, NULL},
    {"join_modules", gs_join_modules, METH_VARARGS, NULL},
    {"load_module", load_module, METH_VARARGS, NULL},
    {"module_details", module_details, METH_O, NULL},
    {"call_into", gs_call_into, METH_VARARGS, NULL},
    {"swap_default_device", gs_swap_default_device, METH_O, NULL},
    {"default_device", gs_get_default_device, METH_NOARGS, NULL},
    {"as_guest", gs_as_guest, METH_VARARGS, NULL},
    {"borrow_all", gs_borrow_all, METH_VARARGS, NULL},
    {"hand_over", gs_hand_over, METH_VARARGS, NULL},
    {"call_overload", gs_call_overload, METH_VARARGS, NULL},
    {"program_details", gs_program_details, METH_O, NULL},
    {"launch_program", gs_launch_program, METH_VARARGS, NULL},
    {"load_blas", load_blas, METH_O, NULL},
    {"tensor_from_data", gs_tensor_from_data, METH_VARARGS, NULL},
    {"wrap_memory", gs_wrap_memory, METH_VARARGS, NULL},
    {"run_backward", GS_CFUNCTION(gs_run_backward), METH_FASTCALL, NULL},
    {"after_backward", gs_after_backward, METH_O, NULL},
    {"in_whole_pass", gs_in_whole_pass, METH_NOARGS, NULL},
    {"swap_grad_mode", set_grad_enabled, METH_O, NULL},
    {"swap_inference_mode", swap_inference_mode, METH_O, NULL},
    {"seeded_state", seeded_state, METH_O, NULL},
    {"seed_of_state", seed_of_state, METH_O, NULL},
    {"usable_cpus", usable_cpus, METH_NOARGS, NULL},
    {"instruction_set", instruction_set, METH_NOARGS, NULL},
    {"blas_description", blas_description, METH_NOARGS, NULL},
    {"allocated_bytes", allocated_bytes, METH_NOARGS, NULL},
    {"shrink_tiles", shrink_tiles, METH_O, NULL},
    {"fail_allocation", fail_allocation, METH_O, NULL},
    {"is_grad_enabled", is_grad_enabled, METH_NOARGS, "Whether ops on this thread record the graph."},
    {"is_inference_mode_enabled", is_inference_mode_enabled, METH_NOARGS, "Whether this thread is in inference_mode."},
    {"get_num_threads", get_num_threads, METH_NOARGS, "The number of threads that large ops use."},
    {"set_num_threads", set_num_threads, METH_O, "Sets the number of threads that large ops use."},
    {"get_default_dtype", get_default_dtype, METH_NOARGS, "The dtype that Python floats and factories give."},
    {"set_default_dtype", set_default_dtype, METH_O, "Sets the dtype that Python floats and factories give."},
    {NULL, NULL, 0, NULL},
};

static bool start(PyObject *module) {
    const char *error = gs_tensor_base ? "gradsmith can be loaded only once in a process" : gs_isa_start();
    if (error)
        return GS_REFUSE(PyExc_ImportError, "%s", error);
    gs_start_stack(&gs_placement, gs_record_call);
    gs_batch_launcher = gs_launch_batched;
    gs_count_complex = gs_count_complex_tensors;
    gs_call_by_ops = gs_interpret_op;
    PyTypeObject *layer_base = gs_make_layer_base();
    return layer_base && PyModule_AddType(module, layer_base) == 0 && (gs_tensor_base = gs_make_tensor_base()) &&
           (gs_node_base = gs_make_node_base()) && PyModule_AddType(module, gs_tensor_base) == 0 &&
           PyModule_AddType(module, gs_node_base) == 0 && PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddFunctions(module, gs_forward_functions) == 0 &&
           PyModule_AddFunctions(module, gs_graph_functions) == 0 &&
           PyModule_AddFunctions(module, gs_sharing_functions) == 0 &&
           PyModule_AddFunctions(module, gs_profiler_functions) == 0 &&
           PyModule_AddFunctions(module, gs_deferral_functions) == 0 &&
           PyModule_AddFunctions(module, gs_capture_functions) == 0 &&
           PyModule_AddFunctions(module, gs_transform_functions) == 0 &&
           PyModule_AddFunctions(module, gs_cuda_functions) == 0 &&
           PyModule_AddFunctions(module, gs_stream_functions) == 0;
}

/* Called through cffi, which has let go of the GIL and cannot pass an exception on. One is left in `failure`. */
int gradsmith_start(void *module) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool ok = start(module);
    if (!ok) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_NormalizeException(&type, &error, &traceback);
        PyModule_AddObjectRef(module, "failure", error);
    }
    PyGILState_Release(state);
    return ok ? 0 : -1;
}
