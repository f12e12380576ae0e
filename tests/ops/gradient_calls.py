"""Takes an op's derivatives in either library, with the same upstream gradients in both."""

import numpy as np
from agreement import is_tensor
from op_table import arguments_for, call, contiguous, differentiable_inputs, flattened


def upstream_for(library, tensors, seed, layout=contiguous):
    rng = np.random.default_rng(seed)
    arrays = (np.asarray(rng.uniform(0.5, 1.5, tuple(t.shape))).astype(t.numpy(force=True).dtype) for t in tensors)
    return [library.from_numpy(layout(array)) for array in arrays]


def results_of(library, op, arguments, function=None):
    """The floating point results. An op that writes gets a copy, because a leaf cannot be written."""
    if op.writes or op.name.endswith("_") or function is not None:
        arguments = arguments | {"self": arguments["self"].clone()}
    results = flattened([call(library, op, arguments, function)])
    if op.name == "_recur":
        del results[2]  # the gates, which only its own Node sees
    return [result for result in results if is_tensor(result) and result.is_floating_point()]


def pull_back(library, outputs, inputs, seed, create_graph, layout=contiguous):
    """An input that nothing depends on gets zeros: which of the two a library gives is not part of the maths."""
    pairs = zip(outputs, upstream_for(library, outputs, seed, layout), strict=True)
    live = [(output, grad) for output, grad in pairs if output.requires_grad]
    found = [None] * len(inputs)
    if live and inputs:
        tensors, grads = zip(*live, strict=True)
        found = library.autograd.grad(tensors, inputs, grads, True, create_graph, allow_unused=True)
    return [library.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True)]


def derivatives(library, op, sample, order=1, *, fused=True, subset=None, layout=contiguous, function=None):
    """Order 0 is the results. Each later order is the gradient of a weighted sum of the one before it.

    Above the first order the results are squared, so that even a linear op's backward has a gradient to
    differentiate.
    """
    return climb(library, op, sample, order, order > 1, fused, subset, layout, function)


def climb(library, op, sample, order, squared, fused=True, subset=None, layout=contiguous, function=None):
    arguments = arguments_for(library, op, sample, layout)
    inputs = [x for i, x in enumerate(differentiable_inputs(op, sample, arguments)) if subset is None or i in subset]
    for x in inputs:
        x.requires_grad_()
    values = results_of(library, op, arguments, function)
    values = [value * value for value in values] if squared else values
    for step in range(order):
        values = pull_back(library, values, inputs, step, step < order - 1 or not fused, layout)
    return values
