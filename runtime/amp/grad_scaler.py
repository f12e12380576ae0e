"""Loss scaling."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import gradsmith
from gradsmith._tensor import Tensor

if TYPE_CHECKING:
    from gradsmith.optim import Optimizer

__all__ = ["GradScaler"]


class GradScaler:
    """Multiplies the loss, divides the gradients again, and skips a step whose gradients are not finite.

    The scale shrinks by `backoff_factor` after a skipped step, and grows by `growth_factor` after `growth_interval`
    good ones in a row. When it is disabled, `scale` returns its argument and `step` only steps.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not gradsmith.cuda.is_available():
            warnings.warn("CUDA is not available, so GradScaler is disabled", stacklevel=2)
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("growth_factor must be above 1, and backoff_factor below 1")
        self._enabled = enabled
        self._scale, self._growth_factor, self._backoff_factor = float(init_scale), growth_factor, backoff_factor
        self._growth_interval, self._growth_tracker = growth_interval, 0
        # Since the last update, by the optimizer's id.
        self._was_finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or a list or tuple of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * self._scale
        if not isinstance(outputs, list | tuple):
            raise ValueError(f"scale takes a tensor, or a list or tuple of them, not {type(outputs).__name__}")
        return type(outputs)(map(self.scale, outputs))

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale, as clipping needs. Otherwise `step` does it."""
        if not self._enabled:
            return
        if id(optimizer) in self._was_finite:
            raise RuntimeError("unscale_() or step() has already been called on this optimizer since the last update()")
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        with gradsmith.no_grad():
            checks = [gradient.mul_(1 / self._scale).isfinite().all() for gradient in gradients]
        self._was_finite[id(optimizer)] = all(checks)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step()`, unless a gradient is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if args or "closure" in kwargs:
            raise RuntimeError("an enabled GradScaler cannot take a closure, whose gradients it could not unscale")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called since the last update()")
        if id(optimizer) not in self._was_finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(**kwargs) if self._was_finite[id(optimizer)] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjust the scale, or set it. Call this once an iteration, after every optimizer's `step`."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._was_finite:
            raise AssertionError("update() needs a step() or an unscale_() before it")
        elif not all(self._was_finite.values()):
            self._scale, self._growth_tracker = self._scale * self._backoff_factor, 0
        else:
            self._growth_tracker += 1
            if self._growth_tracker == self._growth_interval:
                grown, self._growth_tracker = self._scale * self._growth_factor, 0
                self._scale = grown if grown <= gradsmith.finfo(gradsmith.float32).max else self._scale
        self._was_finite, self._stepped = {}, set()

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule; nothing, if the scaler is disabled."""
        return {key: getattr(self, f"_{key.lstrip('_')}") for key in _STATE} if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("the state dict is empty, as that of a disabled GradScaler is")
        vars(self).update({f"_{key.lstrip('_')}": state_dict[key] for key in _STATE})


_STATE = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")
