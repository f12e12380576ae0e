"""Modules as functions of their tensors."""

from collections.abc import Sequence
from typing import Any

from .. import _ops
from .._tensor import Tensor
from ..nn import Module
from ..nn.utils.stateless import functional_call as functional_call


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, stacked into new leaves, for `vmap` of `functional_call`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: Expected at least one model, and all of one class and training mode")

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        for name in states[0]:
            if len({state[name].requires_grad for state in states}) > 1:
                raise RuntimeError(f"stack_module_state: Expected {name} to have the same requires_grad in each model")
        return {
            name: _ops.stack([state[name].detach() for state in states]).requires_grad_(first.requires_grad)
            for name, first in states[0].items()
        }

    return stacked([dict(each.named_parameters()) for each in models]), stacked(
        [dict(each.named_buffers()) for each in models]
    )
