"""`backward` and `grad`: their arguments, brought into the form that the engine takes."""

from collections.abc import Iterable
from typing import Any

from .. import _C, _ops
from .._tensor import Tensor

Tensors = Tensor | Iterable[Tensor]
Gradients = Tensor | Iterable[Tensor | None] | None


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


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
    return _C.run_backward(
        roots, seeds, inputs, bool(create_graph if retain_graph is None else retain_graph), bool(create_graph), capture
    )


def _inputs(inputs: Tensors, function: str) -> tuple[Tensor, ...]:
    listed = _as_tuple(inputs.values() if isinstance(inputs, dict) else inputs)
    if not listed:
        raise RuntimeError(f"the `inputs` argument to {function}() cannot be empty")
    return listed


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` into the `.grad` of every leaf, or only of `inputs`."""
    _run(
        tensors, grad_tensors, () if inputs is None else _inputs(inputs, "backward"), retain_graph, create_graph, False
    )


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
    if is_grads_batched or not only_inputs:
        raise NotImplementedError("grad() supports neither is_grads_batched=True nor only_inputs=False")
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    wanted = _inputs(inputs, "grad")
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
