"""Rectified Adam (Liu and others, 2020)."""

from __future__ import annotations

from gradsmith._ops import _blended_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import check_betas, require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["RAdam"]


class RAdam(CountingOptimizer):
    """`Adam`, damped while its estimate of the variance is young, and plain momentum until there is one."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _moments(self, group: State) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq"

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        lr, decay, (beta1, beta2) = float(group["lr"]), group["weight_decay"], map(float, group["betas"])
        correction, longest = 1 - beta2**count, 2 / (1 - beta2) - 1
        length = longest - 2 * count * beta2**count / correction
        share = lr / (1 - beta1**count)
        if adaptive := length > 5:
            share *= (
                correction * (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
            ) ** 0.5
        moments = (state["exp_avg"], state["exp_avg_sq"], beta1, beta2, group["eps"])
        decay, shrink = (0.0, 1 - lr * decay) if group["decoupled_weight_decay"] else (decay, 1.0)
        _blended_update(parameter, gradient, *moments, decay, shrink, group["maximize"], 0.0, share, 1.0, adaptive)
