"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from gradsmith._ops import _adadelta_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["Adadelta"]


class Adadelta(CountingOptimizer):
    """Scales the gradient by the ratio of two running root mean squares: that of past steps, and its own."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        if not 0 <= rho <= 1:
            raise ValueError(f"rho must be from 0 to 1, not {rho}")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _moments(self, group: State) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        options = (float(group["lr"]), group["rho"], group["eps"], group["weight_decay"], group["maximize"])
        _adadelta_update(parameter, gradient, state["square_avg"], state["acc_delta"], *options)
