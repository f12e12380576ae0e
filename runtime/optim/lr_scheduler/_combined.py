"""Schedules that are made of others."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from gradsmith.optim.lr_scheduler._base import LRScheduler
from gradsmith.optim.lr_scheduler._plateau import ReduceLROnPlateau
from gradsmith.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for number, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name} takes schedulers, and number {number} is a {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot hold ReduceLROnPlateau, whose step needs a metric")
            optimizer = optimizer or scheduler.optimizer
            if scheduler.optimizer is not optimizer:
                raise ValueError(f"{name} serves one optimizer, and scheduler {number} belongs to another")
        self.optimizer, self._schedulers = schedulers[0].optimizer, list(schedulers)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    """Steps every scheduler each time, so that their effects multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()

    def _initial_step(self) -> None:
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._last_lr = self._rates()

    def _go_to(self, epoch: int | None) -> None:
        """Only a `SequentialLR` calls this, to start the chain from the initial rates."""
        self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
        self._initial_step()


class SequentialLR(_Combined):
    """Follows one scheduler at a time. At each of the `milestones`, the next starts from its own epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, not {len(milestones)}"
            )
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        # Each scheduler has applied its step 0 already, and only the first one's should count.
        self._set_rates(group["initial_lr"] for group in optimizer.param_groups)
        _take_back_a_step(self)
        self._initial_step()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        self._go_to(None)

    def _go_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        if self.last_epoch == (self._milestones[turn - 1] if turn else 0):
            self._schedulers[turn]._go_to(0)
        else:
            self._schedulers[turn].step()
        self._last_lr = self._rates()


def _take_back_a_step(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, _Combined):
        for part in scheduler._schedulers:
            _take_back_a_step(part)
    else:
        scheduler.last_epoch -= 1
