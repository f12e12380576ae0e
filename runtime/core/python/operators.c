/* Tensor's operator slots. Each goes straight to the function whose entry claims that operator. */
#include "python/binding.h"

#define EACH_BINARY(X)                                                                                                 \
    X(add, add)                                                                                                        \
    X(sub, subtract)                                                                                                   \
    X(mul, multiply)                                                                                                   \
    X(truediv, true_divide)                                                                                            \
    X(floordiv, floor_divide) X(mod, remainder) X(and, and) X(or, or) X(xor, xor) X(lshift, lshift) X(rshift, rshift)
#define EACH_UNARY(X) X(neg, negative) X(pos, positive) X(abs, absolute) X(invert, invert)
/* In the order of Py_LT to Py_GE. */
#define EACH_COMPARISON(X) X(lt) X(le) X(eq) X(ne) X(gt) X(ge)

#define ONE(name, ...) X(__##name##__)
#define THREE(name, ...) X(__##name##__) X(__r##name##__) X(__i##name##__)
#define EACH_OPERATOR EACH_COMPARISON(ONE) EACH_UNARY(ONE) EACH_BINARY(THREE) THREE(pow) THREE(matmul)

#define X(name) OPERATOR##name,
enum { EACH_OPERATOR OPERATOR_COUNT };
#undef X
#define X(name) #name,
static const char *const names[] = {EACH_OPERATOR};
#undef X

static const GsFunction *operators[OPERATOR_COUNT];

/* `operator_name` may hold several names, as in "__mul__ __rmul__". */
bool gs_register_operator(const GsFunction *function) {
    bool known = false;
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        if (strstr(function->operator_name, names[i])) {
            operators[i] = function;
            known = true;
        }
    }
    return known || GS_REFUSE(PyExc_ImportError, "Tensor has no operator %s", function->operator_name);
}

static PyObject *apply(int index, PyObject *left, PyObject *right) {
    return operators[index] ? gs_invoke_operator(operators[index], left, right) : Py_NewRef(Py_NotImplemented);
}

/* With no reflected entry, the number simply stands for the first tensor. */
static PyObject *binary(int index, PyObject *left, PyObject *right) {
    return !gs_is_tensor(left) && operators[index + 1] ? apply(index + 1, right, left) : apply(index, left, right);
}

#define DEFINE_BINARY(name, slot)                                                                                      \
    static PyObject *binary_##name(PyObject *left, PyObject *right) {                                                  \
        return binary(OPERATOR__##name##__, left, right);                                                              \
    }                                                                                                                  \
    static PyObject *in_place_##name(PyObject *left, PyObject *right) {                                                \
        return apply(OPERATOR__i##name##__, left, right);                                                              \
    }
#define DEFINE_UNARY(name, slot)                                                                                       \
    static PyObject *unary_##name(PyObject *self) { return apply(OPERATOR__##name##__, self, NULL); }
EACH_BINARY(DEFINE_BINARY)
EACH_UNARY(DEFINE_UNARY)

static PyObject *matmul(PyObject *left, PyObject *right) { return binary(OPERATOR__matmul__, left, right); }

static PyObject *power(PyObject *left, PyObject *right, PyObject *modulus) {
    return modulus == Py_None ? binary(OPERATOR__pow__, left, right) : Py_NewRef(Py_NotImplemented);
}

static PyObject *in_place_power(PyObject *left, PyObject *right, PyObject *modulus) {
    return modulus == Py_None ? apply(OPERATOR__ipow__, left, right) : Py_NewRef(Py_NotImplemented);
}

static PyObject *compare(PyObject *left, PyObject *right, int comparison) {
    return apply(OPERATOR__lt__ + comparison, left, right);
}

#define BINARY_SLOTS(name, slot) {Py_nb_##slot, binary_##name}, {Py_nb_inplace_##slot, in_place_##name},
#define UNARY_SLOT(name, slot) {Py_nb_##slot, unary_##name},
const PyType_Slot gs_operator_slots[] = {
    {Py_nb_matrix_multiply, matmul},
    {Py_nb_power, power},
    {Py_nb_inplace_power, in_place_power},
    {Py_tp_richcompare, compare},
    EACH_BINARY(BINARY_SLOTS) EACH_UNARY(UNARY_SLOT){0, NULL},
};
