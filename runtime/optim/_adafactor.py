"""Adafactor (Shazeer and Stern, 2018)."""

from __future__ import annotations

import math

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.optim._counting import CountingOptimizer, State
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import ParamsT

__all__ = ["Adafactor"]


def _root_mean_square(tensor: Tensor) -> Tensor:
    return gradsmith.linalg.vector_norm(tensor) / math.sqrt(tensor.numel())


class Adafactor(CountingOptimizer):
    """Divides by the gradient's running root mean square, which a matrix keeps only for its rows and its columns.

    A step is relative to the parameter's size, or to `eps[1]` if that is more, and its root mean square is cut to `d`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        require_non_negative(lr=lr, eps1=eps[0] or 0, eps2=eps[1], weight_decay=weight_decay)
        if not (beta2_decay <= 0 and d >= 1):
            raise ValueError(f"beta2_decay must be 0 or less and d 1 or more, not {beta2_decay} and {d}")
        super().__init__(
            params,
            {
                "lr": lr,
                "beta2_decay": beta2_decay,
                "eps": eps,
                "d": d,
                "weight_decay": weight_decay,
                "foreach": foreach,
                "maximize": maximize,
            },
        )

    def _moments(self, group: State) -> tuple[str, ...]:
        return ()

    def _initial_state(self, parameter: Tensor, group: State) -> State:
        if parameter.is_complex():
            raise RuntimeError("Adafactor does not take complex parameters")
        state, shape = super()._initial_state(parameter, group), parameter.shape
        if len(shape) < 2:
            return state | {"variance": gradsmith.zeros_like(parameter)}
        return state | {
            "row_var": parameter.new_zeros(*shape[:-1], 1),
            "col_var": parameter.new_zeros(*shape[:-2], 1, shape[-1]),
        }

    @no_grad()
    def _update(self, parameter: Tensor, gradient: Tensor, state: State, group: State, count: float) -> None:
        lr, share, (tiny, least) = float(group["lr"]), count ** group["beta2_decay"], group["eps"]
        tiny = gradsmith.finfo(parameter.dtype).eps if tiny is None else tiny
        rate = _root_mean_square(parameter).clamp(min=least) * min(lr, count**-0.5)
        squares = gradient.square()
        if gradient.ndim < 2:
            variance = state["variance"].lerp_(squares, share)
        else:
            rows = state["row_var"].lerp_(squares.mean(-1, keepdim=True), share)
            columns = state["col_var"].lerp_(squares.mean(-2, keepdim=True), share)
            variance = rows * columns / rows.mean(-2, keepdim=True).clamp(min=tiny)
        update = gradient * variance.clamp(min=tiny**2).rsqrt()
        rate = rate / (_root_mean_square(update) / group["d"]).clamp(min=1)
        parameter.mul_(1 - lr * group["weight_decay"]).addcmul_(update, rate, value=1 if group["maximize"] else -1)
