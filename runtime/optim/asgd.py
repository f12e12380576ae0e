"""Averaged stochastic gradient descent (Polyak and Juditsky, 1992)."""

from __future__ import annotations

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["ASGD"]


class ASGD(CountingOptimizer):
    """Gradient descent at a decaying rate `eta`. The state's `ax` is the parameter's mean since step `t0`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        require_non_negative(lr=lr, weight_decay=weight_decay)
        super().__init__(
            params,
            {
                "lr": lr,
                "lambd": lambd,
                "alpha": alpha,
                "t0": t0,
                "weight_decay": weight_decay,
                "foreach": foreach,
                "maximize": maximize,
                "differentiable": differentiable,
                "capturable": capturable,
            },
        )

    def _initial_state(self, parameter: Tensor, group: State) -> State:
        numbers = {"step": 0.0, "eta": float(group["lr"]), "mu": 1.0}
        state = {name: gradsmith.tensor(value, device="cpu") for name, value in numbers.items()}
        return state | {"ax": gradsmith.zeros_like(parameter)}

    @no_grad()
    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        lr, eta = float(group["lr"]), float(state["eta"])
        parameter.mul_(1 - (group["lambd"] + group["weight_decay"]) * eta)
        parameter.add_(gradient, alpha=eta if group["maximize"] else -eta)
        state["ax"].lerp_(parameter, float(state["mu"]))
        state["eta"].fill_(lr / (1 + group["lambd"] * lr * count) ** group["alpha"])
        state["mu"].fill_(1 / max(1, count - group["t0"]))
