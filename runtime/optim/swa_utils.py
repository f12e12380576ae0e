"""Running averages of a model's weights (Izmailov et al., 2018)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn.modules.batchnorm import _BatchNorm
from gradsmith.nn.modules.module import Module
from gradsmith.optim.lr_scheduler._base import LRScheduler, _warn_get_lr_called_within_step, for_each_group
from gradsmith.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Rule: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
_RuleForLists: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> _Rule:
    """The rule `(average, current, count) -> average` of a plain mean."""
    return no_grad()(lambda average, current, count: average + (current - average) / (count + 1))


def get_ema_avg_fn(decay: float = 0.999) -> _Rule:
    """The rule of an exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")
    return no_grad()(lambda average, current, count: decay * average + (1 - decay) * current)


def _for_lists(rule: _Rule) -> _RuleForLists:
    @no_grad()
    def update(averages: Sequence[Tensor], currents: Sequence[Tensor], count: Any) -> None:
        for average, current in zip(averages, currents, strict=True):
            average.copy_(rule(average, current, count))

    return update


def get_swa_multi_avg_fn() -> _RuleForLists:
    """`get_swa_avg_fn`, in place on lists of tensors."""
    return _for_lists(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _RuleForLists:
    """`get_ema_avg_fn`, in place on lists of tensors."""
    return _for_lists(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model that holds the average of its parameters. Buffers are copied, unless `use_buffers` is set."""

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Rule | None = None,
        multi_avg_fn: _RuleForLists | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", gradsmith.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the model's present values into the average."""
        averaged: list[tuple[Tensor, Tensor]] = list(zip(self.module.parameters(), model.parameters(), strict=True))
        copied: list[tuple[Tensor, Tensor]] = []
        (averaged if self.use_buffers else copied).extend(zip(self.module.buffers(), model.buffers(), strict=True))
        if not self.n_averaged:
            averaged, copied = [], averaged + copied
        update = self.multi_avg_fn or _for_lists(self.avg_fn or get_swa_avg_fn())
        for device, dtype in dict.fromkeys((ours.device, ours.dtype) for ours, _ in averaged):
            alike = [pair for pair in averaged if (pair[0].device, pair[0].dtype) == (device, dtype)]
            currents = [theirs.detach().to(device) for _, theirs in alike]
            update([ours.detach() for ours, _ in alike], currents, self.n_averaged.to(device))
        for ours, theirs in copied:
            ours.copy_(theirs)
        self.n_averaged += 1


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Measures the statistics of each batch normalisation again, in one pass over the data."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    for layer in momenta:
        layer.reset_running_stats()
        layer.momentum = None
    model.train()
    try:
        for batch in loader:
            inputs = batch[0] if isinstance(batch, list | tuple) else batch
            model(inputs if device is None else inputs.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Takes each rate to `swa_lr` over `anneal_epochs`, along a "cos" or a "linear" path, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy is 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be a whole number of 0 or more, not {anneal_epochs}")
        for rate, group in zip(for_each_group(optimizer, "swa_lr", swa_lr), optimizer.param_groups, strict=True):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _way_left(self, step: int) -> float:
        done = min(1, max(0, step / self.anneal_epochs)) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        now, before = self._way_left(self._step_count - 1), self._way_left(self._step_count - 2)
        kept = now / before if now else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * kept for group in self.optimizer.param_groups]
