/* The base of nn.Module: shortcuts for reading a member and for a call with no hooks. They keep nothing about any
 * module or class, so they cannot go stale. Whenever one does not plainly apply, Module's own Python decides. */
#include "python/binding.h"

enum { MEMBER_TABLES = 3, HOOK_TABLES = 4 };
static const char *const member_table_texts[MEMBER_TABLES] = {"_parameters", "_buffers", "_modules"};
static const char *const hook_table_texts[HOOK_TABLES] = {"_forward_hooks", "_forward_pre_hooks", "_backward_hooks",
                                                          "_backward_pre_hooks"};

static struct {
    PyObject *member_tables[MEMBER_TABLES], *hook_tables[HOOK_TABLES], *getattr, *call, *forward;
} names;
/* Module's own __getattr__ and _call_impl, and the tables of hooks on every module. */
static PyObject *plain_getattr, *plain_call, *global_hooks;
static PyTypeObject *layer_base;

/* Whether a class or its bases may define a name. Asking the class would cost an exception for each "no". */
static bool may_define(PyTypeObject *type, PyObject *name) {
    if (type == layer_base || type == &PyBaseObject_Type)
        return false; /* they have only names with double underscores */
    if (!(PyType_GetFlags(type) & Py_TPFLAGS_HEAPTYPE))
        return true;
    PyObject *attributes = PyObject_GenericGetDict((PyObject *)type, NULL), *bases = PyType_GetSlot(type, Py_tp_bases);
    bool found = !attributes || PyDict_GetItemWithError(attributes, name);
    gs_let_go(attributes);
    for (Py_ssize_t i = 0; !found && i < PyTuple_Size(bases); i++)
        found = may_define((PyTypeObject *)PyTuple_GetItem(bases, i), name);
    return found;
}

static bool inherits(PyObject *self, PyObject *name, PyObject *plain) {
    PyObject *method = PyObject_GetAttr((PyObject *)Py_TYPE(self), name);
    gs_let_go(method);
    return method && method == plain;
}

/* A new reference, or NULL, perhaps with an exception. */
static PyObject *find_member(PyObject *attributes, PyObject *name) {
    if (PyDict_GetItemWithError(attributes, name))
        return NULL;
    for (int i = 0; i < MEMBER_TABLES; i++) {
        PyObject *table = PyDict_GetItemWithError(attributes, names.member_tables[i]);
        if (!table || !PyDict_CheckExact(table))
            return NULL;
        PyObject *member = PyDict_GetItemWithError(table, name);
        if (member)
            return Py_NewRef(member);
    }
    return NULL;
}

/* Before Python 3.12, each read that falls back on __getattr__ builds an AttributeError, which costs as much as an op
 * on a small tensor. */
static PyObject *get_attribute(PyObject *self, PyObject *name) {
    if (PyUnicode_CheckExact(name) && PyUnicode_GetLength(name) && PyUnicode_ReadChar(name, 0) != '_') {
        PyObject *attributes = PyObject_GenericGetDict(self, NULL);
        PyObject *member = attributes ? find_member(attributes, name) : NULL;
        gs_let_go(attributes);
        if (member && !may_define(Py_TYPE(self), name) && inherits(self, names.getattr, plain_getattr))
            return member;
        gs_let_go(member);
        if (PyErr_Occurred())
            return NULL;
    }
    return PyObject_GenericGetAttr(self, name);
}

static bool is_empty(PyObject *table) { return table && PyDict_Check(table) && !PyDict_Size(table); }

static bool only_calls_forward(PyObject *self) {
    PyObject *attributes = global_hooks ? PyObject_GenericGetDict(self, NULL) : NULL;
    bool plain = attributes && !PyDict_GetItemWithError(attributes, names.call);
    for (int i = 0; plain && i < HOOK_TABLES; i++)
        plain = is_empty(PyDict_GetItemWithError(attributes, names.hook_tables[i])) &&
                is_empty(PyTuple_GetItem(global_hooks, i));
    gs_let_go(attributes);
    return plain && inherits(self, names.call, plain_call);
}

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *name = only_calls_forward(self) ? names.forward : names.call;
    PyObject *method = PyErr_Occurred() ? NULL : PyObject_GetAttr(self, name);
    PyObject *result = method ? PyObject_Call(method, arguments, keywords) : NULL;
    gs_let_go(method);
    return result;
}

PyObject *gs_join_modules(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *tables[HOOK_TABLES];
    if (!PyArg_ParseTuple(arguments, "OO(OOOO)", &plain_getattr, &plain_call, &tables[0], &tables[1], &tables[2],
                          &tables[3]))
        return NULL;
    Py_INCREF(arguments); /* for good */
    global_hooks = PyTuple_Pack(HOOK_TABLES, tables[0], tables[1], tables[2], tables[3]);
    return global_hooks ? Py_NewRef(Py_None) : NULL;
}

PyTypeObject *gs_make_layer_base(void) {
    bool ok = (names.getattr = PyUnicode_InternFromString("__getattr__")) &&
              (names.call = PyUnicode_InternFromString("_call_impl")) &&
              (names.forward = PyUnicode_InternFromString("forward"));
    for (int i = 0; ok && i < MEMBER_TABLES; i++)
        ok = (names.member_tables[i] = PyUnicode_InternFromString(member_table_texts[i]));
    for (int i = 0; ok && i < HOOK_TABLES; i++)
        ok = (names.hook_tables[i] = PyUnicode_InternFromString(hook_table_texts[i]));
    PyType_Slot slots[] = {{Py_tp_getattro, get_attribute}, {Py_tp_call, call}, {0, NULL}};
    PyType_Spec spec = {"gradsmith._C.ModuleBase", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return layer_base = ok ? (PyTypeObject *)PyType_FromSpec(&spec) : NULL;
}
