"""Adam (Kingma and Ba, 2015)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import gradsmith
from gradsmith._ops import _adam_update
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import enable_grad
from gradsmith.optim._options import check_implementation_flags, require_non_negative
from gradsmith.optim.optimizer import Optimizer, ParamsT

__all__ = ["Adam"]


class Adam(Optimizer):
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
        if len(betas) != 2 or not all(0 <= float(beta) < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers, each at least 0 and below 1, not {betas}")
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

    def _check_group(self, group: Mapping[str, Any]) -> None:
        check_implementation_flags(group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Old checkpoints count steps in a Python number.
        for key, moments in self.state.items():
            if isinstance(key, Tensor) and moments and not isinstance(moments["step"], Tensor):
                moments["step"] = gradsmith.tensor(float(moments["step"]), dtype=gradsmith.float32)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            lr, eps, decay = float(group["lr"]), group["eps"], float(group["weight_decay"])
            beta1, beta2 = map(float, group["betas"])
            amsgrad, decoupled, maximize = group["amsgrad"], group["decoupled_weight_decay"], group["maximize"]
            for parameter in group["params"]:
                gradient = parameter.grad
                if gradient is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(_initial_state(parameter, amsgrad))
                count = state["step"].add_(1).item()
                _adam_update(
                    parameter,
                    gradient,
                    state["exp_avg"],
                    state["exp_avg_sq"],
                    state["max_exp_avg_sq"] if amsgrad else None,
                    lr,
                    beta1,
                    beta2,
                    eps,
                    decay,
                    decoupled,
                    maximize,
                    1 - beta1**count,
                    (1 - beta2**count) ** 0.5,
                )
        return loss


def _initial_state(parameter: Tensor, amsgrad: bool) -> dict[str, Tensor]:
    moments = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if amsgrad else ("exp_avg", "exp_avg_sq")
    step = gradsmith.tensor(0.0, dtype=gradsmith.float32)
    return {"step": step, **{name: gradsmith.zeros_like(parameter) for name in moments}}
