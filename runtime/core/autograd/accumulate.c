/* Adds gradients together, in place where nothing else can see it. */
#include "autograd/node.h"

#include <pthread.h>
#include <sched.h>

#include "autograd/tangents.h"

static bool add_in_place(GsTensor *total, const GsTensor *addend) {
    const GsValue sum = gs_call_in_place(gs_ops.add, (const GsValue[]){gs_lend(total), gs_lend(addend), gs_int(1)});
    gs_drop(sum);
    return !gs_failed(sum);
}

bool gs_add_gradient(GsTensor **total, GsTensor *grad) {
    if (!*total) {
        *total = grad;
        return true;
    }
    if (gs_no_grad && !gs_is_exclusive(*total) && gs_is_exclusive(grad)) {
        GsTensor *other = *total;
        *total = grad;
        grad = other;
    }
    bool ok;
    if (gs_no_grad && gs_is_exclusive(*total) && !gs_is_batched(grad)) {
        ok = add_in_place(*total, grad);
    } else {
        GS_REPLACE(*total, GS_CALL(add, gs_lend(*total), gs_lend(grad), gs_int(1)));
        ok = *total != NULL;
    }
    gs_let_go(grad);
    return ok;
}

/* A .grad has its tensor's layout, and memory of its own. */
static GsTensor *first_gradient(const GsTensor *variable, GsTensor *grad) {
    if (!gs_no_grad || gs_has_tangent(grad))
        return GS_CALL(clone, gs_lend(grad));
    if (gs_is_exclusive(grad) && (gs_is_dense(variable) ? gs_same_layout(grad, variable) : grad->contiguous)) {
        GS_REPLACE(grad->base, NULL);
        return gs_retain(grad);
    }
    GsTensor *copy = gs_is_dense(variable)
                         ? gs_empty_like(variable, variable->dtype)
                         : gs_empty_on(gs_device_of(variable), variable->dtype, variable->ndim, variable->sizes, NULL);
    if (copy && !gs_copy(copy, grad))
        GS_REPLACE(copy, NULL);
    return copy;
}

static bool accumulate(GsTensor *variable, GsTensor *grad) {
    if (!gs_check_gradient((PyObject *)grad, gs_form_of(variable), "the gradient of a tensor whose data was replaced"))
        return false;
    if (gs_batching && gs_batch_of(grad)->count > gs_batch_of(variable)->count)
        return GS_REFUSE(PyExc_RuntimeError,
                         "backward() inside vmap would give .grad a value for each sample; use func.grad");
    if (!variable->grad) {
        GsTensor *first = first_gradient(variable, grad);
        GS_REPLACE(variable->grad, first);
        return first != NULL;
    }
    GsTensor *total = gs_retain(variable->grad);
    bool ok;
    if (gs_no_grad && !variable->grad_fn && gs_is_dense(total)) {
        ok = add_in_place(total, grad);
    } else {
        GsTensor *sum = GS_CALL(add, gs_lend(total), gs_lend(grad), gs_int(1));
        if ((ok = sum != NULL))
            GS_REPLACE(variable->grad, sum);
    }
    gs_let_go(total);
    return ok;
}

/* A large add lets go of the GIL, so a pass claims a variable while it adds into it. */
typedef struct Claim {
    const GsTensor *variable;
    pthread_t thread;
    struct Claim *next;
} Claim;

static Claim *claims;

static void forget_claims(void) { claims = NULL; }
__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_claims); }

static bool is_taken(const GsTensor *variable) {
    for (const Claim *claim = claims; claim; claim = claim->next)
        if (claim->variable == variable && !pthread_equal(claim->thread, pthread_self()))
            return true;
    return false;
}

bool gs_accumulate_grad(GsTensor *variable, GsTensor *grad) {
    while (is_taken(variable)) {
        PyThreadState *state = PyEval_SaveThread();
        sched_yield();
        PyEval_RestoreThread(state);
        if (PyErr_CheckSignals() < 0)
            return false;
    }
    Claim claim = {variable, pthread_self(), claims}, **link = &claims;
    claims = &claim;
    const bool ok = accumulate(variable, grad);
    while (*link && *link != &claim)
        link = &(*link)->next;
    if (*link)
        *link = claim.next;
    return ok;
}
