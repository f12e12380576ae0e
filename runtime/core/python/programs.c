/* The calls through which the front end runs a compiled program of named indices. */
#include "python/binding.h"

#include "dispatch/programs.h"
#include "tensor/launch.h"

static const GsNestProgram *program_at(PyObject *address) {
    const GsNestProgram *program = PyLong_AsVoidPtr(address);
    if (program && program->version > GS_NEST_VERSION)
        return GS_FAIL_NULL(PyExc_ImportError,
                            "these ops were built with a newer gradsmith; upgrade gradsmith, or build them again");
    return program;
}

PyObject *gs_program_details(PyObject *Py_UNUSED(module), PyObject *address) {
    const GsNestProgram *program = program_at(address);
    return program ? PyUnicode_FromString(program->details) : NULL;
}

/* A launch's context, in one piece so that it can be kept. */
typedef struct {
    const GsNestProgram *program;
    void *const *kernels; /* no launch on the card is kept */
    GsNumber numbers[];
} Context;

static bool run(GsLaunch *launch) {
    const Context *context = launch->context;
    GsTensor *tensors[context->program->passed_count];
    for (int i = 0; i < context->program->passed_count; i++)
        tensors[i] = i < launch->input_count ? launch->inputs[i].tensor : launch->outputs[i - launch->input_count];
    return gs_run_program(&(GsProgramCall){context->program, context->numbers, tensors, context->kernels},
                          launch->device);
}

/* (address, the op's function, its overload, the launch's name as bytes that last, inputs, outputs, numbers, kernels)
 */
PyObject *gs_launch_program(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *address, *function, *inputs, *outputs, *numbers, *kernels;
    const char *overload, *name;
    if (!PyArg_ParseTuple(given, "OOsyO!O!O!O!", &address, &function, &overload, &name, &PyList_Type, &inputs,
                          &PyList_Type, &outputs, &PyTuple_Type, &numbers, &PyTuple_Type, &kernels))
        return NULL;
    const GsNestProgram *program = program_at(address);
    const GsOp *op = program && gs_check_stack() ? gs_find_overload(function, overload) : NULL;
    if (!op)
        return NULL;
    const int input_count = PyList_Size(inputs), output_count = PyList_Size(outputs);
    if (input_count + output_count != program->passed_count || !output_count ||
        PyTuple_Size(numbers) != program->number_count)
        return GS_FAIL_NULL(PyExc_TypeError, "these are not the arguments of %s", name);

    GsTensor *tensors[program->passed_count];
    GsValue values[program->passed_count];
    GsNumber room[1 + program->number_count];
    _Static_assert(sizeof(Context) == sizeof(GsNumber), "the context's head takes the room of one number");
    Context *context = (Context *)room;
    GsNumber *parsed = context->numbers;
    void *functions[PyTuple_Size(kernels) + 1];
    for (int i = 0; i < program->passed_count; i++) {
        PyObject *item = i < input_count ? PyList_GetItem(inputs, i) : PyList_GetItem(outputs, i - input_count);
        if (!(tensors[i] = gs_as_tensor(item)))
            return NULL;
        values[i] = gs_lend(tensors[i]);
    }
    for (int i = 0; i < program->number_count; i++) {
        PyObject *item = PyTuple_GetItem(numbers, i);
        parsed[i] = PyLong_Check(item)    ? (GsNumber){PyLong_AsDouble(item), PyLong_AsLongLong(item)}
                    : PyFloat_Check(item) ? (GsNumber){PyFloat_AsDouble(item), 0}
                                          : (GsNumber){0, 0};
    }
    for (int i = 0; i < PyTuple_Size(kernels); i++)
        functions[i] = PyLong_AsVoidPtr(PyTuple_GetItem(kernels, i));
    if (PyErr_Occurred())
        return NULL;
    context->program = program;
    context->kernels = PyTuple_Size(kernels) ? functions : NULL;
    GsLaunch launch = {name,
                       op,
                       gs_device_of(tensors[input_count]),
                       input_count,
                       output_count,
                       values,
                       tensors + input_count,
                       run,
                       context,
                       GS_LAUNCH_PROGRAM,
                       sizeof room};
    return gs_launch(&launch) ? Py_NewRef(Py_None) : NULL;
}
