"""`backward` and `grad`: their arguments, brought into the form that the engine takes."""

import warnings
from collections.abc import Iterable
from typing import Any

from .. import _C, _ops
from .._batching.levels import for_each_row
from .._memory import strided
from .._tensor import Tensor
from ._saved import tensor_on_edge
from .grad_mode import set_grad_enabled
from .graph import GradientEdge

Tensors = Tensor | GradientEdge | Iterable[Tensor | GradientEdge]
Gradients = Tensor | Iterable[Tensor | None] | None


def _listed(tensors: Any) -> tuple[Any, ...]:
    if isinstance(tensors, Tensor | GradientEdge):
        return (tensors,)
    return tuple(tensors.values() if isinstance(tensors, dict) else tensors)


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    if isinstance(tensors, Tensor):
        return (tensors,)
    return tuple([_tensor_at(x) if isinstance(x, GradientEdge) else x for x in _listed(tensors)])


def _tensor_at(edge: GradientEdge) -> Any:
    node: Any = edge.node
    return node.variable if type(node).__name__ == "AccumulateGrad" else tensor_on_edge(*edge)


def _run(
    outputs: Tensors,
    grads: Gradients,
    inputs: tuple[Tensor, ...],
    retain_graph: bool | None,
    create_graph: bool,
    capture: bool,
) -> tuple[Tensor | None, ...]:
    roots = _as_tuple(outputs)
    seeds = (None,) * len(roots) if grads is None else _as_tuple(grads)
    options = bool(create_graph if retain_graph is None else retain_graph), bool(create_graph), capture
    for each in roots + inputs:
        if type(each) is not Tensor and _is_sparse(each):
            return _run_on_values(roots, seeds, inputs, *options)
    return _C.run_backward(roots, seeds, inputs, *options)


def _is_sparse(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout is not strided


def _run_on_values(
    roots: Any, seeds: Any, inputs: Any, retain: bool, create: bool, capture: bool
) -> tuple[Tensor | None, ...]:
    """The graph holds a sparse tensor's values, and not the tensor itself."""

    def values(tensors: Any) -> tuple[Tensor, ...]:
        return tuple(each._numbers if _is_sparse(each) else each for each in tensors)

    if len(seeds) != len(roots):
        raise RuntimeError(f"got {len(roots)} tensors and {len(seeds)} gradients")
    with set_grad_enabled(create):
        pairs = zip(roots, seeds, strict=True)
        seeds = tuple(root._read(seed) if _is_sparse(root) and seed is not None else seed for root, seed in pairs)
        found = _C.run_backward(values(roots), seeds, values(inputs), retain, create, capture) or ()
        return tuple(x._as_gradient(grad) if _is_sparse(x) else grad for x, grad in zip(inputs, found, strict=False))


def _inputs(inputs: Tensors, function: str) -> tuple[Tensor, ...]:
    listed = _as_tuple(inputs)
    if not listed:
        raise RuntimeError(f"the `inputs` argument to {function}() cannot be empty")
    for index, value in enumerate(listed):
        if not isinstance(value, Tensor):
            raise RuntimeError(f"input {index} must be a Tensor or a GradientEdge, not {type(value).__name__}")
    return listed


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Gradients = None,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` into the `.grad` of every leaf, or only of `inputs`."""
    if grad_variables is not None:
        warnings.warn("`grad_variables` is the old name of `grad_tensors`", FutureWarning, stacklevel=2)
        if grad_tensors is not None:
            raise RuntimeError("backward() was given both `grad_tensors` and its old name, `grad_variables`")
        grad_tensors = grad_variables
    wanted: tuple[Tensor, ...] = ()
    if inputs is not None:
        given = _listed(inputs)
        wanted = _inputs(given, "backward")
        for value in given:  # Not a tensor_on_edge, which would take the place of the edge's real tensor.
            if isinstance(value, Tensor) and not value.is_leaf:
                value.retain_grad()
    _run(tensors, grad_tensors, wanted, retain_graph, create_graph, False)


def _run_batched(
    outputs: Tensors, batches: Gradients, inputs: tuple[Tensor, ...], retain_graph: bool | None, create_graph: bool
) -> list[Tensor | None]:
    """One pass, for every index of the gradients' first dimension at once."""
    seeds = () if batches is None else _as_tuple(batches)
    sizes = {len(seed) if isinstance(seed, Tensor) and seed.ndim else 0 for seed in seeds}
    if len(sizes) != 1 or 0 in sizes:
        raise RuntimeError("with is_grads_batched=True, all of grad_outputs need one first dimension that is not empty")
    with set_grad_enabled(bool(create_graph)):
        return for_each_row(lambda *row: _run(outputs, row, inputs, retain_graph, create_graph, True), *seeds)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradients of `outputs` with respect to `inputs`, as a tuple, or a dict for a dict. No `.grad` changes."""
    if not only_inputs:
        warnings.warn("only_inputs=False has no effect; use backward() to fill .grad", FutureWarning, stacklevel=2)
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    wanted = _inputs(inputs, "grad")
    if is_grads_batched:
        results = _run_batched(outputs, grad_outputs, wanted, retain_graph, create_graph)
    else:
        results = list(_run(outputs, grad_outputs, wanted, retain_graph, create_graph, True))
    for index, result in enumerate(results):
        if result is None and materialize_grads:
            results[index] = _ops.zeros_like(wanted[index], requires_grad=bool(create_graph))
        elif result is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {index} appears to not have been used in the graph. "
                "Pass allow_unused=True to get None for it."
            )
    return dict(zip(inputs, results, strict=True)) if isinstance(inputs, dict) else tuple(results)
