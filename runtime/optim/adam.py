"""Adam (Kingma and Ba, 2015)."""

from __future__ import annotations

from gradsmith._ops import _adam_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import check_betas, require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["Adam"]


class Adam(CountingOptimizer):
    """Steps by `lr * m / (sqrt(v) + eps)`, where `m` and `v` are running means of the gradient and its square.

    `betas` are their decay rates, and both are corrected for having started at zero. `amsgrad` uses the largest `v` so
    far. `weight_decay` is added to the gradient or, with `decoupled_weight_decay`, shrinks the parameter directly. The
    update is one fused kernel whatever `foreach` and `fused` say.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        require_non_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _moments(self, group: State) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if group["amsgrad"] else ("exp_avg", "exp_avg_sq")

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        beta1, beta2 = map(float, group["betas"])
        _adam_update(
            parameter,
            gradient,
            state["exp_avg"],
            state["exp_avg_sq"],
            state["max_exp_avg_sq"] if group["amsgrad"] else None,
            float(group["lr"]),
            beta1,
            beta2,
            group["eps"],
            float(group["weight_decay"]),
            group["decoupled_weight_decay"],
            group["maximize"],
            1 - beta1**count,
            (1 - beta2**count) ** 0.5,
        )
