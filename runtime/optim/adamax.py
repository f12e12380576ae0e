"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from gradsmith._ops import _adamax_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import check_betas, require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["Adamax"]


class Adamax(CountingOptimizer):
    """`Adam`, with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _moments(self, group: State) -> tuple[str, ...]:
        return "exp_avg", "exp_inf"

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        beta1, beta2 = map(float, group["betas"])
        step_size = float(group["lr"]) / (1 - beta1**count)
        options = (beta1, beta2, group["eps"], group["weight_decay"], group["maximize"])
        _adamax_update(parameter, gradient, state["exp_avg"], state["exp_inf"], step_size, *options)
