"""RMSprop (Hinton, 2012), with the centred form of Graves (2013)."""

from __future__ import annotations

from gradsmith._ops import _rmsprop_update
from gradsmith._tensor import Tensor
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["RMSprop"]


class RMSprop(CountingOptimizer):
    """Divides the gradient by the root of a running mean of its square, which decays by `alpha`.

    `centered` uses the variance instead, and `momentum` accumulates the quotient.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_non_negative(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _moments(self, group: State) -> tuple[str, ...]:
        return ("square_avg", *["momentum_buffer"] * (group["momentum"] > 0), *["grad_avg"] * bool(group["centered"]))

    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        average = state["grad_avg"] if group["centered"] else None
        buffer = state["momentum_buffer"] if group["momentum"] > 0 else None
        options = (float(group["lr"]), group["alpha"], group["eps"], group["weight_decay"], group["momentum"])
        _rmsprop_update(parameter, gradient, state["square_avg"], average, buffer, *options, group["maximize"])
