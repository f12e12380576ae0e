/* Ties tensors to the graph, and keeps views and their bases in step through in-place changes.
 *
 * A change to a view is recorded on its base, as a Node that overwrites that window of it. Every view of the base then
 * finds its version out of date, and rebuilds its history as a window on the base's new one. */
#include "autograd/node.h"

bool gs_edge_to(GsTensor *tensor, GsEdge *edge) {
    *edge = (GsEdge){NULL, 0};
    if (!tensor)
        return true;
    if (tensor->grad_fn || tensor->accumulator) {
        if (gs_requires_grad(tensor))
            *edge = (GsEdge){tensor->grad_fn ? tensor->grad_fn : tensor->accumulator,
                             tensor->grad_fn ? tensor->output_index : 0};
        Py_XINCREF((PyObject *)edge->node);
        return true;
    }
    if (!tensor->wants_grad)
        return true;
    GsNode *node = gs_new_node(gs_accumulate_type, 0, 0);
    if (!node || !gs_describe_outputs(node, &tensor, 1)) {
        gs_let_go(node);
        return false;
    }
    node->sequence = UINT64_MAX; /* it runs as soon as it can, which frees the gradient early */
    node->variable = gs_retain(tensor);
    edge->node = tensor->accumulator = node;
    return true;
}

bool gs_set_history(GsTensor *tensor, GsNode *node, int index) {
    const bool retained = tensor->retains_grad;
    if (retained && !gs_set_retained(tensor, false))
        return false;
    tensor->output_index = index;
    tensor->view_version = tensor->storage->version;
    GS_REPLACE(tensor->grad_fn, (GsNode *)Py_XNewRef((PyObject *)node));
    return !retained || !node || gs_set_retained(tensor, true);
}

void gs_link_views(GsTensor *source, GsValue views) {
    GsViewOrigin origin = gs_no_grad                 ? GS_VIEW_NO_GRAD
                          : views.kind == GS_TENSORS ? GS_VIEW_ONE_OF_MANY
                                                     : GS_VIEW_TRACKED;
    if (source->base && source->view_origin != GS_VIEW_TRACKED && origin != GS_VIEW_NO_GRAD)
        origin = source->view_origin;
    GsTensor *const *tensors;
    for (int i = 0; i < gs_tensors_in(&views, &tensors); i++) {
        tensors[i]->base = gs_retain(source->base ? source->base : source);
        tensors[i]->view_origin = origin;
        tensors[i]->view_version = source->storage->version;
    }
}

/* Then it is no window on its base's elements. */
static bool is_in_parts(const GsTensor *view) {
    return view->base && view->base->storage == view->storage &&
           gs_is_complex(view->dtype) != gs_is_complex(view->base->dtype);
}

bool gs_rebuild_history(GsTensor *view) {
    /* As a window on its base, it would bypass the Function's backward. */
    if (view->view_origin == GS_VIEW_FROM_FUNCTION && view->grad_fn && gs_follows_base(view))
        return GS_REFUSE(PyExc_RuntimeError,
                         "This tensor is a view that a custom Function returned, and its base or another view of its "
                         "base has been modified inplace. Clone the Function's output.");
    if (view->view_origin != GS_VIEW_NO_GRAD && is_in_parts(view) &&
        (view->grad_fn || (view->base->grad_fn && !gs_no_grad)) && !(view->base->wants_grad && !view->base->grad_fn))
        return GS_REFUSE(PyExc_RuntimeError,
                         "This is a real view of a complex tensor, or the reverse, and their memory has "
                         "been modified inplace since. Take the view again, or clone it first.");
    view->view_version = view->storage->version;
    if (view->view_origin == GS_VIEW_NO_GRAD || !gs_follows_base(view))
        return true;
    if (!gs_requires_grad(view->base)) /* it was detached, so the view's old history no longer explains its values */
        return !view->grad_fn || gs_set_history(view, NULL, 0);
    const GsValue window[] = {gs_lend(view->base), gs_lend_ints(view->sizes, view->ndim),
                              gs_lend_ints(view->strides, view->ndim), gs_int(gs_storage_offset(view))};
    if (gs_record(gs_ops.as_strided, window, gs_lend(view)))
        return true;
    view->view_version--;
    return false;
}

static const char *end_of(const GsTensor *tensor) {
    return tensor->data + gs_span(tensor->ndim, tensor->sizes, tensor->strides) * gs_itemsize(tensor->dtype);
}

bool gs_check_rewritable(const GsTensor *target) {
    const GsTensor *base = target->base;
    if (base && target->view_origin == GS_VIEW_NO_GRAD)
        return GS_REFUSE(PyExc_RuntimeError,
                         "A view was created in no_grad mode and is being modified inplace with grad mode enabled. "
                         "Make the view and the change in the same mode.");
    if (base && target->view_origin == GS_VIEW_ONE_OF_MANY)
        return GS_REFUSE(
            PyExc_RuntimeError,
            "This view is the output of a function that returns multiple views, so it cannot be modified inplace. "
            "Use the out-of-place op, or take the view by indexing.");
    if (base && target->view_origin == GS_VIEW_FROM_FUNCTION)
        return GS_REFUSE(PyExc_RuntimeError,
                         "This tensor is a view that a custom Function returned, or an input that it returned as it "
                         "was, and is being modified inplace. That would bypass the Function's backward; clone it.");
    if (base && !base->grad_fn && base->wants_grad)
        return GS_REFUSE(PyExc_RuntimeError,
                         "a view of a leaf Variable that requires grad is being used in an in-place operation. "
                         "Use the out-of-place op, or make the change under no_grad().");
    if (is_in_parts(target))
        return GS_REFUSE(PyExc_RuntimeError,
                         "An inplace change to a real view of a complex tensor, or the reverse, cannot be "
                         "recorded. Build a new tensor with complex(), or make the change under no_grad().");
    if (!target->grad_fn && target->wants_grad)
        return GS_REFUSE(PyExc_RuntimeError,
                         "a leaf Variable that requires grad is being used in an in-place operation. "
                         "Use the out-of-place op, or make the change under no_grad().");
    if (base && !base->contiguous && gs_may_repeat_elements(base->ndim, base->sizes, base->strides))
        return GS_REFUSE(
            PyExc_RuntimeError,
            "more than one element of this view's base refers to a single memory location; clone() it first");
    if (gs_follows_base(target) && target->numel && (target->data < base->data || end_of(target) > end_of(base)))
        return GS_REFUSE(PyExc_RuntimeError,
                         "This view reaches outside its base, as after resize_ or as_strided, so an in-place change to "
                         "it cannot be recorded there. Use the out-of-place op, or clone it first.");
    return true;
}

bool gs_rebase(GsTensor *target, GsNode *node, int index) {
    if (!gs_set_history(target, node, index))
        return false;
    if (!gs_follows_base(target))
        return true;
    const GsValue window[] = {gs_lend(target->base), gs_lend(target), gs_lend_ints(target->sizes, target->ndim),
                              gs_lend_ints(target->strides, target->ndim), gs_int(gs_storage_offset(target))};
    return gs_record(gs_ops.overwrite, window, gs_lend(target->base)) && gs_rebuild_history(target);
}
