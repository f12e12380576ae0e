"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

from __future__ import annotations

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import as_real, require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["Rprop"]


class Rprop(CountingOptimizer):
    """Each element has a step size of its own, which grows while its gradient keeps its sign, and otherwise shrinks."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require_non_negative(lr=lr)
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be a factor between 0 and 1 and a factor above 1, not {etas}")
        super().__init__(
            params,
            {
                "lr": lr,
                "etas": etas,
                "step_sizes": step_sizes,
                "foreach": foreach,
                "maximize": maximize,
                "differentiable": differentiable,
                "capturable": capturable,
            },
        )

    def _moments(self, group: State) -> tuple[str, ...]:
        return "prev", "step_size"

    @no_grad()
    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        parameter, gradient, previous, size = as_real(parameter, gradient, state["prev"], state["step_size"])
        if count == 1:
            size.fill_(float(group["lr"]))
        slope = -gradient if group["maximize"] else gradient
        agreement, (shrink, grow) = slope * previous, group["etas"]
        size.mul_(gradsmith.ones_like(size).masked_fill_(agreement > 0, grow).masked_fill_(agreement < 0, shrink))
        previous.copy_(slope).masked_fill_(agreement < 0, 0)
        parameter.addcmul_(previous.sign(), size.clamp_(*group["step_sizes"]), value=-1)
