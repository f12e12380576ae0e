"""What all schedulers share."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any

from gradsmith._deferral.witness import stays_python
from gradsmith._tensor import Tensor
from gradsmith.optim.optimizer import Optimizer


class LRScheduler:
    """The base class. A subclass defines `get_lr`, from `last_epoch` and either `base_lrs` or the groups' rates.

    Making a scheduler applies its step 0. To resume instead, load its `state_dict`, or pass `last_epoch`.
    """

    # True while a scheduler is taking over, when the groups' rates are already those of `last_epoch`.
    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"group {number} has no 'initial_lr' to resume from; load the optimizer's state first")
        self.base_lrs = [snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(step := vars(cls).get("step"), FunctionType):
            cls.step = stays_python(step)  # type: ignore[method-assign]

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> list[Any]:
        """Each group's rate for `last_epoch`. Only `step` should call this; see `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} defines no get_lr method")

    def get_last_lr(self) -> list[Any]:
        """Each group's rate, as the latest step left it."""
        return self._last_lr

    @stays_python
    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, and set the groups' rates."""
        if epoch is not None:
            warnings.warn("passing an epoch to step() is deprecated; call step() once an epoch", stacklevel=3)
        self._go_to(epoch)

    def _go_to(self, epoch: int | None) -> None:
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        jumps = epoch is not None and hasattr(self, "_get_closed_form_lr")
        self._set_rates_from(self._get_closed_form_lr if jumps else self.get_lr)  # type: ignore[attr-defined]

    def _set_rates_from(self, rule: Callable[[], Iterable[Any]]) -> None:
        with _enable_get_lr_call(self):
            self._set_rates(rule())

    def _rates(self) -> list[Any]:
        return [snapshot(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[Any]) -> None:
        # A group that was added after the scheduler was made has no base rate, and keeps its own.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


@contextlib.contextmanager
def _enable_get_lr_call(scheduler: LRScheduler) -> Iterator[None]:
    scheduler._get_lr_called_within_step = True
    try:
        yield
    finally:
        scheduler._get_lr_called_within_step = False


def _warn_get_lr_called_within_step(scheduler: LRScheduler) -> None:
    """A `get_lr` that is modelled on PyTorch's begins with this."""
    if not scheduler._get_lr_called_within_step:
        warnings.warn("get_lr is for step to call; get_last_lr gives the current rates", stacklevel=2)


def checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler takes an Optimizer, not {type(optimizer).__name__}")
    return optimizer


def snapshot(rate: Any) -> Any:
    """A rate that is a tensor changes in place."""
    return rate.clone() if isinstance(rate, Tensor) else rate


def for_each_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(checked(optimizer).param_groups)
    if not isinstance(value, list | tuple):
        return [snapshot(value) for _ in range(count)]
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, and the optimizer has {count} parameter groups")
    return list(map(snapshot, value))


def state_of_callable(function: object) -> dict[str, Any] | None:
    """An object that is called may keep state. A function is code, which the script brings along again."""
    return None if hasattr(function, "__code__") or not hasattr(function, "__dict__") else dict(vars(function))
