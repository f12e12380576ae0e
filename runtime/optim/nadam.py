"""Adam with Nesterov momentum (Dozat, 2016)."""

from __future__ import annotations

import gradsmith
from gradsmith._ops import _blended_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import check_betas, require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["NAdam"]


class NAdam(CountingOptimizer):
    """`Adam`, looking one step ahead. Its momentum warms up at a rate that `momentum_decay` sets."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay)
        check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _moments(self, group: State) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq"

    def _initial_state(self, parameter: Tensor, group: State) -> State:
        state = super()._initial_state(parameter, group)
        return {"step": state["step"], "mu_product": gradsmith.ones_like(state["step"]), **state}

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        lr, decay, (beta1, beta2) = float(group["lr"]), group["weight_decay"], map(float, group["betas"])
        now, ahead = (beta1 * (1 - 0.5 * 0.96 ** (step * group["momentum_decay"])) for step in (count, count + 1))
        state["mu_product"] *= now
        product = float(state["mu_product"])
        moments = (state["exp_avg"], state["exp_avg_sq"], beta1, beta2, group["eps"])
        decay, shrink = (0.0, 1 - lr * decay) if group["decoupled_weight_decay"] else (decay, 1.0)
        shares = (lr * (1 - now) / (1 - product), lr * ahead / (1 - product * ahead))
        _blended_update(
            parameter, gradient, *moments, decay, shrink, group["maximize"], *shares, 1 - beta2**count, True
        )
