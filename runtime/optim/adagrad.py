"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from gradsmith._ops import _adagrad_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["Adagrad"]


class Adagrad(CountingOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far. The state exists from the start."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        require_non_negative(
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
        )
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:
            for parameter in group["params"]:
                self.state[parameter] = self._initial_state(parameter, group)

    def share_memory(self) -> None:
        """Move the sums to memory that child processes share."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _moments(self, group: State) -> tuple[str, ...]:
        return ("sum",)

    def _initial_state(self, parameter: Tensor, group: State) -> State:
        state = super()._initial_state(parameter, group)
        state["sum"].fill_(self.defaults["initial_accumulator_value"])
        return state

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        lr = float(group["lr"]) / (1 + (count - 1) * group["lr_decay"])
        _adagrad_update(parameter, gradient, state["sum"], lr, group["eps"], group["weight_decay"], group["maximize"])
