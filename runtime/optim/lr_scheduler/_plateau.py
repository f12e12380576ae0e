"""A schedule that watches a metric."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import SupportsFloat

from gradsmith.optim.lr_scheduler._base import LRScheduler, for_each_group
from gradsmith.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has gone more than `patience` epochs without improving.

    An improvement beats the best by `threshold`, as a share of it ("rel") or outright ("abs"). After a cut, `cooldown`
    epochs do not count. No rate goes below `min_lr`, and a cut smaller than `eps` is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Sequence[float] | float = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be below 1, not {factor}")
        self._init_is_better(mode, threshold, threshold_mode)
        self.min_lrs = for_each_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.optimizer, self.factor, self.patience, self.cooldown, self.eps = optimizer, factor, patience, cooldown, eps
        self.last_epoch = 0
        self._last_lr = self._rates()
        self._reset()

    # The private methods have PyTorch's names, because subclasses call and override them.

    def _init_is_better(self, mode: str, threshold: float, threshold_mode: str) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                f"mode is 'min' or 'max', and threshold_mode 'rel' or 'abs'; got {mode!r}, {threshold_mode!r}"
            )
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.mode_worse = math.inf if mode == "min" else -math.inf

    def _reset(self) -> None:
        self.best = self.mode_worse
        self.cooldown_counter = self.num_bad_epochs = 0

    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        target = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < target if self.mode == "min" else a > target

    def _reduce_lr(self, epoch: int) -> None:
        rates = self._rates()
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError("the optimizer has gained a parameter group; add its floor to `min_lrs`")
            self.min_lrs = [self.default_min_lr] * len(rates)
        cuts = [max(float(rate) * self.factor, least) for rate, least in zip(rates, self.min_lrs, strict=True)]
        self._set_rates(cut if rate - cut > self.eps else rate for rate, cut in zip(rates, cuts, strict=True))

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take in this epoch's metric, and cut the rates if it is time."""
        current = float(metrics)
        if epoch is not None:
            warnings.warn("passing an epoch to step() is deprecated; call step() once an epoch", stacklevel=3)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._is_better(current, self.best):
            self.best, self.num_bad_epochs = current, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._rates()
