/* The Python types of Nodes: the base, AccumulateGrad, and a class for each op. */
#include "autograd/node.h"

#include "interpreter/front_end.h"

#include <structmember.h>

static PyObject *get_next_functions(PyObject *self, void *Py_UNUSED(closure)) {
    const GsNode *node = (GsNode *)self;
    PyObject *result = PyTuple_New(gs_edge_count(node));
    for (int i = 0; result && i < gs_edge_count(node); i++) {
        const GsEdge edge = node->links->edges[i];
        PyObject *pair = Py_BuildValue("Oi", edge.node ? (PyObject *)edge.node : Py_None, edge.index);
        if (!pair || PyTuple_SetItem(result, i, pair) < 0)
            Py_CLEAR(result);
    }
    return result;
}

static PyObject *output_forms(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const GsNode *node = (GsNode *)self;
    PyObject *result = PyTuple_New(node->output_count);
    for (int i = 0; result && i < node->output_count; i++) {
        const GsForm form = gs_form(&node->outputs[i]);
        PyObject *item =
            Py_BuildValue("NOi", gs_size_to_python(form.sizes, form.ndim), gs_python.dtypes[form.dtype], form.device);
        if (!item || PyTuple_SetItem(result, i, item) < 0)
            Py_CLEAR(result);
    }
    return result;
}

static PyObject *sequence_nr(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromUnsignedLongLong(((GsNode *)self)->sequence);
}

static PyObject *get_variable(PyObject *self, void *Py_UNUSED(closure)) {
    return gs_to_python(gs_lend(((GsNode *)self)->variable));
}

static PyObject *get_saved(PyObject *self, void *closure) {
    GsNode *node = (GsNode *)self;
    const int index = (intptr_t)closure;
    if (!node->op || gs_state(node->op)->node_type != Py_TYPE(self))
        return GS_FAIL_NULL(PyExc_TypeError, "this Node's class has been changed");
    const GsValue value = gs_unpack(node, index, true);
    return gs_stands_for_tensor(node->op, index, value) ? (PyObject *)gs_wrap_number(value) : gs_to_python(value);
}

/* Name to value, as it is stored: no hook runs and no version is checked. A freed value is Ellipsis. */
static PyObject *stored(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const GsNode *node = (GsNode *)self;
    PyObject *result = PyDict_New();
    for (int i = 0; result && i < node->links->saved_count; i++) {
        const GsValue value = gs_saved(node->links)[i].value;
        if (value.kind == GS_NONE)
            continue;
        PyObject *item = gs_failed(value) ? Py_NewRef(Py_Ellipsis) : gs_to_python(gs_keep(value));
        if (!item || PyDict_SetItemString(result, node->op->saves[i].name, item) < 0)
            Py_CLEAR(result);
        gs_let_go(item);
    }
    return result;
}

/* A floating-point gradient of another precision is converted, as backward() converts the one that it is given. */
static bool take_gradient(GsNode *node, int index, PyObject *object, GsTensor **grad) {
    GsForm form = gs_form(&node->outputs[index]);
    if (object == Py_None || !node->outputs[index].differentiable)
        return true;
    if (gs_is_tensor(object) && gs_has_gradients(((GsTensor *)object)->dtype))
        form.dtype = ((GsTensor *)object)->dtype;
    char origin[260];
    snprintf(origin, sizeof origin, "gradient %d passed to %s", index, gs_node_name(node).text);
    return gs_check_gradient(object, form, origin) &&
           (*grad = gs_conform(gs_retain((GsTensor *)object), gs_form(&node->outputs[index]), node));
}

static PyObject *call_by_hand(PyObject *self, PyObject *arguments, PyObject *keywords) {
    GsNode *node = (GsNode *)self;
    if ((keywords && PyDict_Size(keywords)) || PyTuple_Size(arguments) != node->output_count)
        return GS_FAIL_NULL(PyExc_TypeError, "%s takes %d gradient(s), by position, and got %zd",
                            gs_node_name(node).text, node->output_count, PyTuple_Size(arguments));
    const GsValue grads = gs_new_list(GS_TENSORS, node->output_count);
    GsValue results = gs_failed(grads) ? grads : gs_new_list(GS_TENSORS, gs_edge_count(node));
    bool ok = !gs_failed(results);
    for (int i = 0; ok && i < node->output_count; i++)
        ok = take_gradient(node, i, PyTuple_GetItem(arguments, i), &grads.tensors[i]);
    ok = ok && gs_apply(node, grads.tensors, NULL, results.tensors);
    gs_drop(grads);
    if (ok && results.count != 1)
        return gs_to_python(results);
    PyObject *only = ok ? gs_to_python(gs_lend(results.tensors[0])) : NULL;
    gs_drop(results);
    return only;
}

static PyTypeObject *make_type(const char *name, PyObject *base, PyGetSetDef *attributes, PyMethodDef *methods,
                               PyMemberDef *members) {
    PyType_Slot slots[8] = {{Py_tp_dealloc, gs_node_dealloc},
                            {Py_tp_traverse, gs_node_traverse},
                            {Py_tp_clear, gs_node_clear},
                            {Py_tp_getset, attributes}};
    if (!base) {
        slots[4] = (PyType_Slot){Py_tp_call, call_by_hand};
        slots[5] = (PyType_Slot){Py_tp_methods, methods};
        slots[6] = (PyType_Slot){Py_tp_members, members};
    }
    const unsigned flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION | (base ? 0 : Py_TPFLAGS_BASETYPE);
    PyType_Spec spec = {name, sizeof(GsNode), 0, flags, slots};
    return (PyTypeObject *)PyType_FromSpecWithBases(&spec, base);
}

PyTypeObject *gs_make_node_base(void) {
    static PyGetSetDef attributes[] = {
        {"next_functions", get_next_functions, NULL,
         "For each input, the Node that its gradient goes to, and which of that Node's outputs it is.", NULL},
        {NULL, NULL, NULL, NULL, NULL},
    };
    static PyMethodDef methods[] = {
        {"_output_forms", output_forms, METH_NOARGS, NULL},
        {"_stored", stored, METH_NOARGS, NULL},
        {"_sequence_nr", sequence_nr, METH_NOARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyMemberDef members[] = {
        {"__weaklistoffset__", T_PYSSIZET, offsetof(GsNode, weak_references), READONLY, NULL},
        {NULL, 0, 0, 0, NULL},
    };
    return make_type("gradsmith._C.NodeBase", NULL, attributes, methods, members);
}

static bool adopt(PyTypeObject *type, PyObject *details, const char *op_name) {
    PyObject *result = type ? PyObject_CallFunction(gs_python.adopt_node, "OOz", type, details, op_name) : NULL;
    gs_let_go(result);
    return result != NULL;
}

bool gs_make_accumulate_type(void) {
    static PyGetSetDef attributes[] = {
        {"variable", get_variable, NULL, "The leaf whose .grad this Node adds to.", NULL},
        {NULL, NULL, NULL, NULL, NULL},
    };
    gs_accumulate_type = make_type("gradsmith.AccumulateGrad", gs_python.node_class, attributes, NULL, NULL);
    return adopt(gs_accumulate_type, Py_None, NULL);
}

static char *joined(const char *prefix, const char *name) {
    char *text = malloc(strlen(prefix) + strlen(name) + 1);
    return text ? strcat(strcpy(text, prefix), name) : NULL;
}

/* The class, and so its names, last as long as the op. */
PyTypeObject *gs_node_type(const GsOp *op) {
    GsOpState *state = gs_state(op);
    if (state->node_type)
        return state->node_type;
    const char *name = joined("gradsmith.", op->node_name);
    PyGetSetDef *attributes = calloc(op->save_count + 1, sizeof *attributes);
    bool ok = attributes && name;
    for (int i = 0; ok && i < op->save_count; i++) {
        attributes[i] = (PyGetSetDef){joined("_saved_", op->saves[i].name), get_saved, NULL, NULL, (void *)(intptr_t)i};
        ok = attributes[i].name != NULL;
    }
    if (!ok)
        return (PyTypeObject *)PyErr_NoMemory();
    PyTypeObject *type = make_type(name, gs_python.node_class, attributes, NULL, NULL);
    if (!state->node_type)
        state->node_type = type;
    return adopt(type, state->module, op->name) ? state->node_type : NULL;
}
