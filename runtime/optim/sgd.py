"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import gradsmith
from gradsmith._C import cuda_bundle_updates
from gradsmith._ops import _sgd_update
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import enable_grad
from gradsmith.optim._options import check_implementation_flags, require_non_negative
from gradsmith.optim.optimizer import Optimizer, ParamsT

__all__ = ["SGD"]


class SGD(Optimizer):
    """Gradient descent, with optional momentum and L2 weight decay.

    With `g = grad + weight_decay * p`, the buffer starts as `g` and then follows
    `buffer = momentum * buffer + (1 - dampening) * g`. A step subtracts `lr * buffer`, or with `nesterov`,
    `lr * (g + momentum * buffer)`. The update is one fused kernel whatever `foreach` and `fused` say.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        require_non_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("nesterov=True needs a momentum above 0 and a dampening of 0")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Mapping[str, Any]) -> None:
        check_implementation_flags(group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        cuda_bundle_updates(True)
        try:
            for group in self.param_groups:
                lr, momentum, dampening = float(group["lr"]), group["momentum"], group["dampening"]
                decay, nesterov, maximize = float(group["weight_decay"]), group["nesterov"], group["maximize"]
                for parameter in group["params"]:
                    gradient = parameter.grad
                    if gradient is None:
                        continue
                    if not momentum:
                        _sgd_update(
                            parameter, gradient, None, lr, momentum, dampening, decay, nesterov, maximize, False
                        )
                        continue
                    state = self.state[parameter]
                    buffer = state.get("momentum_buffer")
                    first = buffer is None
                    if first:
                        buffer = gradsmith.empty_like(parameter)
                    _sgd_update(parameter, gradient, buffer, lr, momentum, dampening, decay, nesterov, maximize, first)
                    # Kept only now, so that a failed first update leaves no uninitialised buffer behind.
                    state["momentum_buffer"] = buffer
        finally:
            cuda_bundle_updates(False)
        return loss
