/* The Python face of the core. A function that returns a PyObject * returns a new reference, or NULL with an
 * exception. */
#ifndef GS_BINDING_H
#define GS_BINDING_H

#include "autograd/node.h"
#include "interpreter/front_end.h"

/* Conversions (convert.c). A parser returns 1, 0 if the object is of another type, or -1 with an exception. */

int gs_parse_number(PyObject *object, GsValue *number);
/* A complex one becomes an owned tensor that stands for a number. */
int gs_parse_any_number(PyObject *object, GsValue *number);
int gs_parse_int(PyObject *object, int64_t *integer);
int gs_parse_dtype(PyObject *object, GsDtype *dtype);
/* The value may be owned. Only when `lenient` do numbers and one-element tensors stand for each other. */
int gs_parse_value(const GsOp *op, const GsParameter *parameter, PyObject *object, bool lenient, GsValue *value);
/* The same as gs_parse_value for a list of integers that are given one by one. */
int gs_parse_ints(PyObject *const *objects, Py_ssize_t count, GsValue *value);

/* Calls (invoke.c) */

PyObject *gs_invoke(const GsFunction *function, PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                    PyObject *keywords);
/* Returns NotImplemented if no overload takes these operands. `right` is NULL for a unary operator. */
/* What takes over an op for a stand-in of `fuse`, if this is one or a list that has one. NULL is no failure. */
PyObject *gs_find_tracer(PyObject *object);
PyObject *gs_invoke_operator(const GsFunction *function, PyObject *left, PyObject *right);

/* Adds the function's name and its operands to the message of the exception that is set. */
void gs_name_the_call(const GsFunction *function, const GsOp *op, const GsValue *values);

/* `__torch_function__` (overrides.c) */

/* Both are NULL until a program defines a subclass or a mode. */
typedef struct {
    PyObject *types;   /* the set of classes that override */
    PyObject *handler; /* (a function or its name, whether it is a method, the values, the keywords' names) */
} GsOverrides;
extern GsOverrides gs_overrides;

enum { GS_NO_SUBCLASS_OVERRIDES = 1, GS_NOTHING_OVERRIDES = 2, GS_MODE_OVERRIDES = 4 };
extern _Thread_local int gs_overriding;

/* `self` may be NULL. */
bool gs_may_be_overridden(PyObject *self, PyObject *const *arguments, Py_ssize_t count);
/* Consumes `function`, which may be NULL. */
PyObject *gs_override(PyObject *function, PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                      PyObject *keywords);

/* Calls from formulas into Python (recipes.c) */

/* Borrows the arguments, and returns an owned value. */
GsValue gs_follow_recipe(const char *recipe, int count, const GsValue *arguments);
/* For gs_call_by_ops. */
GsValue gs_interpret_op(const GsOp *op, const GsValue *arguments);

/* Running inside another framework (guest.c) */

PyObject *gs_as_guest(PyObject *module, PyObject *arguments);
PyObject *gs_borrow_all(PyObject *module, PyObject *arguments);
PyObject *gs_hand_over(PyObject *module, PyObject *arguments);
PyObject *gs_call_overload(PyObject *module, PyObject *arguments);
/* The op that a module's function has under that name, or NULL with an exception. */
const GsOp *gs_find_overload(PyObject *function, const char *name);

/* Programs of named indices (programs.c) */

PyObject *gs_program_details(PyObject *module, PyObject *address);
PyObject *gs_launch_program(PyObject *module, PyObject *arguments);

/* Op modules (registry.c) */

/* Makes a module's ops callable, and returns {name: (function, whether it is public)}. The first one loaded is the
 * built-in one. */
PyObject *gs_load_module(const GsModule *module, PyObject *module_name, PyObject *details);
/* What a Python function that gs_load_module made stands for, or NULL. */
const GsFunction *gs_function_of(PyObject *callable);
/* A new Python function for it. */
PyObject *gs_make_function(const GsFunction *function, PyObject *module_name);
bool gs_register_operator(const GsFunction *function);

/* Types */

PyTypeObject *gs_make_tensor_base(void);
PyTypeObject *gs_make_layer_base(void);
extern const PyType_Slot gs_operator_slots[];
extern PyGetSetDef gs_tensor_attributes[];
PyObject *gs_get_item(PyObject *self, PyObject *index);
int gs_set_item(PyObject *self, PyObject *index, PyObject *value);
bool gs_set_requires_grad(GsTensor *tensor, bool requires_grad);

/* Module-level functions */

extern PyMethodDef gs_graph_functions[], gs_sharing_functions[], gs_cuda_functions[], gs_stream_functions[],
    gs_forward_functions[], gs_profiler_functions[], gs_deferral_functions[], gs_capture_functions[],
    gs_transform_functions[];
PyObject *gs_call_into(PyObject *module, PyObject *arguments);
/* (device or None) -> the one that this thread's factories used until now. (invoke.c) */
PyObject *gs_swap_default_device(PyObject *module, PyObject *device);
PyObject *gs_get_default_device(PyObject *module, PyObject *unused);
PyObject *gs_join_modules(PyObject *module, PyObject *arguments);
PyObject *gs_tensor_from_data(PyObject *module, PyObject *arguments);
PyObject *gs_wrap_memory(PyObject *module, PyObject *arguments);
PyObject *gs_tensor_to_list(PyObject *self, PyObject *unused);
PyObject *gs_run_backward(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *gs_after_backward(PyObject *module, PyObject *callback);
PyObject *gs_in_whole_pass(PyObject *module, PyObject *unused);

#define GS_CFUNCTION(function) ((PyCFunction)(void (*)(void))(function))

#endif
