"""Bounds on gradients. `foreach` only chooses between PyTorch's kernels, and the result is the same either way."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import gradsmith
from gradsmith import _C
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

_Tensors: TypeAlias = Tensor | Iterable[Tensor]


def get_total_norm(
    tensors: _Tensors, norm_type: float | str = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of all the tensors' elements, taken as one vector."""
    with no_grad():
        norms = [gradsmith.linalg.vector_norm(tensor, float(norm_type)) for tensor in _listed(tensors)]
    if not norms:
        return gradsmith.tensor(0.0)
    total: Tensor = gradsmith.linalg.vector_norm(
        gradsmith.stack([norm.to(norms[0].device) for norm in norms]), float(norm_type)
    )
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the gradients' total norm is non-finite ({total.item()}), so they cannot be clipped")
    return total


def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """The second half of `clip_grad_norm_`, for a norm that is already known."""
    with no_grad():
        factor = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
        # Asking would wait for a GPU, cut a compiled step in two, and could not be captured.
        if factor.is_cpu and not _C.is_deferring() and not _C.recording_witness() and factor == 1:
            return
        for gradient in _gradients(parameters):
            gradient.mul_(factor.to(gradient.device))


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all the gradients down together until their norm is at most `max_norm`. Returns the norm before that."""
    listed = _listed(parameters)
    if not listed and isinstance(parameters, Iterator):
        warnings.warn("clip_grad_norm_ got an empty iterator of parameters; was it used up before?", stacklevel=2)
    total = get_total_norm(_gradients(listed), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(listed, max_norm, total)
    return total


def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of each gradient to within `clip_value` of zero."""
    with no_grad():
        for gradient in _gradients(parameters):
            gradient.clamp_(-float(clip_value), float(clip_value))


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: _Tensors) -> list[Tensor]:
    return [parameter.grad for parameter in _listed(parameters) if parameter.grad is not None]
