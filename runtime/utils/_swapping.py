"""Exchanges what two tensors are, while every reference to either stays as it is."""

from typing import Any

from gradsmith._tensor import Tensor


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Each takes the other's memory, gradient, class and attributes. Both must be leaves."""
    if not (t1.is_leaf and t2.is_leaf):
        raise RuntimeError("swap_tensors takes only tensors that have no history")
    states: list[Any] = [(each.detach(), each.requires_grad, each.grad, type(each), vars(each)) for each in (t2, t1)]
    for tensor, (data, requires_grad, grad, kind, attributes) in zip((t1, t2), states, strict=True):
        tensor.requires_grad, tensor.grad, tensor.data = False, None, data
        tensor.requires_grad, tensor.grad, tensor.__class__, tensor.__dict__ = requires_grad, grad, kind, attributes
