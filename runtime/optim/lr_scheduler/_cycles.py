"""Schedules that rise as well as fall."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from gradsmith.optim.lr_scheduler._base import LRScheduler, for_each_group, snapshot, state_of_callable
from gradsmith.optim.optimizer import Optimizer

_PerGroup: TypeAlias = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`. The first takes `T_0` epochs, and each is `T_mult` times as long as the last."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0!r} and {T_mult!r}")
        if not isinstance(eta_min, int | float):
            raise ValueError(f"eta_min must be a number, not {eta_min!r}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Go on by one epoch, or to `epoch`, which may have a fraction."""
        if epoch is None:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif epoch < 0:
            raise ValueError(f"the epoch must be 0 or more, not {epoch}")
        else:
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self.last_epoch = math.floor(epoch)
        self._set_rates_from(self.get_lr)


class CyclicLR(LRScheduler):
    """Triangles between `base_lr` and `max_lr`, with the momentum going the other way. Step it after each batch.

    Their height is constant ("triangular"), halves each cycle ("triangular2"), shrinks by `gamma` each step
    ("exp_range"), or is `scale_fn` of the cycle's number or, if `scale_mode` is "iterations", of the step's.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"mode must be 'triangular', 'triangular2' or 'exp_range', not {mode!r}")
        base_lrs = for_each_group(optimizer, "base_lr", base_lr)
        self.max_lrs = for_each_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _has_betas(optimizer)
            self.base_momentums = for_each_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = for_each_group(optimizer, "max_momentum", max_momentum)
        if last_epoch == -1:
            self.optimizer = optimizer
            self._set_rates(base_lrs)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return (
            1.0
            if self.mode == "triangular"
            else math.pow(*((0.5, x - 1) if self.mode == "triangular2" else (self.gamma, x)))
        )

    def get_lr(self) -> list[Any]:
        finished, steps = divmod(self.last_epoch, self.total_size)
        position = steps / self.total_size
        height = position / self.step_ratio if position <= self.step_ratio else (1 - position) / (1 - self.step_ratio)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            ranges = zip(self.max_momentums, self.base_momentums, strict=True)
            _set_momentums(self.optimizer, (_linear(most, least, height) for most, least in ranges))
        return [_linear(least, most, height) for least, most in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": state_of_callable(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if state := state_dict.get("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(state)


class OneCycleLR(LRScheduler):
    """One rise to `max_lr` and one long fall, with the momentum going the other way. Step it after each batch.

    It starts at `max_lr / div_factor`, peaks after the share `pct_start` of the steps, and ends at the start's rate
    over `final_div_factor`. With `three_phase`, it first falls back to the start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = for_each_group(optimizer, "max_lr", max_lr)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch, as positive integers")
        if not (isinstance(pct_start, float) and 0 <= pct_start <= 1):
            raise ValueError(f"pct_start must be a float from 0 to 1, not {pct_start!r}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        self.total_steps: int = math.prod(counts)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        rise, last = pct_start * self.total_steps, self.total_steps - 1
        # Each corner is a step, and the groups' keys for the rate and the momentum there.
        corners = [(0.0, "initial_lr", "max_momentum"), (rise - 1, "max_lr", "base_momentum")]
        corners += [(2 * rise - 2, "initial_lr", "max_momentum")] * three_phase + [(last, "min_lr", "max_momentum")]
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": b[0], "start_lr": a[1], "end_lr": b[1], "start_momentum": a[2], "end_momentum": b[2]}
            for a, b in itertools.pairwise(corners)
        ]
        settings = {"initial_lr": [peak / div_factor for peak in peaks], "max_lr": peaks}
        settings["min_lr"] = [start / final_div_factor for start in settings["initial_lr"]]
        if cycle_momentum:
            self.use_beta1 = _has_betas(optimizer)
            settings["max_momentum"] = for_each_group(optimizer, "max_momentum", max_momentum)
            settings["base_momentum"] = for_each_group(optimizer, "base_momentum", base_momentum)
        if last_epoch == -1:
            for number, group in enumerate(optimizer.param_groups):
                group.update({name: snapshot(values[number]) for name, values in settings.items()})
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {self.last_epoch} times, and total_steps is {self.total_steps}")
        start = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        progress = (self.last_epoch - start) / (phase["end_step"] - start)
        curve = _cosine if self._anneal_func_type == "cos" else _linear

        def values(kind: str) -> list[Any]:
            first, last = phase[f"start_{kind}"], phase[f"end_{kind}"]
            return [curve(group[first], group[last], progress) for group in self.optimizer.param_groups]

        if self.cycle_momentum:
            _set_momentums(self.optimizer, values("momentum"))
        return values("lr")


def _linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _has_betas(optimizer: Optimizer) -> bool:
    if not optimizer.defaults.keys() & {"betas", "momentum"}:
        raise ValueError(f"{type(optimizer).__name__} has neither momentum nor betas; pass cycle_momentum=False")
    return "betas" in optimizer.defaults


def _set_momentums(optimizer: Optimizer, momentums: Iterable[float]) -> None:
    for group, momentum in zip(optimizer.param_groups, momentums, strict=False):
        if "betas" in optimizer.defaults:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum
