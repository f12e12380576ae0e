"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import enable_grad, no_grad
from gradsmith.optim._line_search import Probe, strong_wolfe
from gradsmith.optim._options import require_non_negative
from gradsmith.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10


class LBFGS(Optimizer):
    """A quasi-Newton method for one group of parameters. Each `step` runs up to `max_iter` iterations.

    It stops early after `max_eval` calls of the closure, when no gradient is above `tolerance_grad`, or when the loss
    or the parameters move by less than `tolerance_change`. `line_search_fn` is None or "strong_wolfe".
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        require_non_negative(lr=lr)
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector, so it takes a single parameter group")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` clears the gradients, computes the loss and calls backward. Its first result is returned."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that recomputes the loss and its gradients")
        (group,) = self.param_groups
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}")
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        with no_grad():
            return _Descent(group, state, closure).run()


class _Descent:
    """One call of `step`. What outlives it is in `state`, under PyTorch's names."""

    def __init__(self, group: dict[str, Any], state: dict[str, Any], closure: Callable[[], Any]) -> None:
        self._group, self._state, self._closure = group, state, closure
        self._parameters: list[Tensor] = group["params"]
        self._last_evaluation = state["func_evals"] + group["max_eval"]

    def run(self) -> Any:
        group, state = self._group, self._state
        first, loss, gradient = self._evaluate()
        if _largest(gradient) <= group["tolerance_grad"]:
            return first
        for iteration in range(1, group["max_iter"] + 1):
            state["n_iter"] += 1
            direction, length = self._direction(gradient), float(group["lr"])
            if state["n_iter"] == 1:
                length *= min(1.0, float(1 / gradient.abs().sum()))
            state.update(d=direction, t=length, prev_flat_grad=gradient, prev_loss=loss)
            slope = float(gradient.dot(direction))
            if slope > -group["tolerance_change"]:
                break
            if group["line_search_fn"] is not None:
                state["t"], loss, _, gradient = self._search(Probe(0.0, loss, slope, gradient), direction, length)
            else:
                self._move(direction, length)
                if iteration < group["max_iter"]:
                    _, loss, gradient = self._evaluate()
            if (
                state["func_evals"] >= self._last_evaluation
                or _largest(gradient) <= group["tolerance_grad"]
                or _largest(direction) * state["t"] <= group["tolerance_change"]
                or abs(loss - state["prev_loss"]) < group["tolerance_change"]
            ):
                break
        return first

    def _evaluate(self) -> tuple[Any, float, Tensor]:
        with enable_grad():
            loss = self._closure()
        self._state["func_evals"] += 1
        parts = [p.new_zeros(p.numel()) if p.grad is None else p.grad.reshape(-1) for p in self._parameters]
        return loss, float(loss), gradsmith.cat([_as_reals(part).reshape(-1) for part in parts])

    def _move(self, direction: Tensor, length: float) -> None:
        reals = [_as_reals(parameter) for parameter in self._parameters]
        for parameter, part in zip(reals, direction.split([each.numel() for each in reals]), strict=True):
            parameter.add_(part.view_as(parameter), alpha=length)

    def _search(self, start: Probe, direction: Tensor, length: float) -> Probe:
        origins = [parameter.clone() for parameter in self._parameters]

        def probe(length: float) -> Probe:
            self._move(direction, length)
            try:
                _, loss, gradient = self._evaluate()
            finally:
                for parameter, origin in zip(self._parameters, origins, strict=True):
                    parameter.copy_(origin)
            return Probe(length, loss, float(gradient.dot(direction)), gradient)

        limit = max(0, self._last_evaluation - self._state["func_evals"])
        found = strong_wolfe(probe, start, length, _largest(direction), limit)
        self._move(direction, found.length)
        return found

    def _direction(self, gradient: Tensor) -> Tensor:
        """Minus the gradient, times the inverse Hessian that the remembered steps imply."""
        state = self._state
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            return -gradient
        change, step = gradient - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := float(change.dot(step))) > _LEAST_CURVATURE:
            for name, entry in (("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature)):
                state[name] = [*state[name], entry][-self._group["history_size"] :]
            state["H_diag"] = curvature / change.dot(change)
        history = list(zip(state["old_dirs"], state["old_stps"], map(float, state["ro"]), strict=True))
        direction, weights = -gradient, []
        for change, step, scale in reversed(history):
            weights.append(float(step.dot(direction)) * scale)
            direction.sub_(change, alpha=weights[-1])
        direction *= state["H_diag"]
        for change, step, scale in history:
            direction.add_(step, alpha=weights.pop() - float(change.dot(direction)) * scale)
        return direction


def _as_reals(tensor: Tensor) -> Tensor:
    return gradsmith.view_as_real(tensor) if tensor.is_complex() else tensor


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())
