"""Muon (Jordan et al., 2024)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import enable_grad, no_grad
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import Optimizer, ParamsT

__all__ = ["Muon"]


def _orthogonalised(matrix: Tensor, group: Mapping[str, Any]) -> Tensor:
    """Newton-Schulz steps, in bfloat16, push every singular value towards 1."""
    (a, b, c), is_tall = group["ns_coefficients"], matrix.size(0) > matrix.size(1)
    wide = (matrix.t() if is_tall else matrix).bfloat16()
    wide = wide / wide.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = wide @ wide.t()
        wide = gradsmith.addmm(wide, gradsmith.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.t() if is_tall else wide


class Muon(Optimizer):
    """Steps each matrix along the nearest orthogonal matrix to its momentum. It takes matrices only."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        require_non_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        super().__init__(
            params,
            {
                "lr": lr,
                "weight_decay": weight_decay,
                "momentum": momentum,
                "nesterov": nesterov,
                "ns_coefficients": ns_coefficients,
                "eps": eps,
                "ns_steps": ns_steps,
                "adjust_lr_fn": adjust_lr_fn,
            },
        )

    def _check_group(self, group: Mapping[str, Any]) -> None:
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn is 'original' or 'match_rms_adamw', not {group['adjust_lr_fn']!r}")
        if any(parameter.ndim != 2 or parameter.is_complex() for parameter in group["params"]):
            raise ValueError("Muon takes only real matrices; give the other parameters to another optimizer")

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            lr, momentum, matches_adamw = (
                float(group["lr"]),
                group["momentum"],
                group["adjust_lr_fn"] == "match_rms_adamw",
            )
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                if not (state := self.state[parameter]):
                    state["momentum_buffer"] = gradsmith.zeros_like(gradient)
                average = state["momentum_buffer"].lerp_(gradient, 1 - momentum)
                update = _orthogonalised(gradient.lerp(average, momentum) if group["nesterov"] else average, group)
                rows, columns = parameter.shape
                gain = 0.2 * math.sqrt(max(rows, columns)) if matches_adamw else math.sqrt(max(1, rows / columns))
                parameter.mul_(1 - lr * group["weight_decay"]).add_(update, alpha=-lr * gain)
        return loss
