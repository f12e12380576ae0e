"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import gradsmith
from gradsmith._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the elements, end to end. Gradients flow back through it."""
    return gradsmith.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a window on its part of the vector."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters takes a Tensor, not {type(vec).__name__}")
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if len(vec) < sum(sizes):
        raise RuntimeError(f"the parameters have {sum(sizes)} elements, and the vector has only {len(vec)}")
    for parameter, part in zip(listed, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        parameter.data = part.view_as(parameter)
