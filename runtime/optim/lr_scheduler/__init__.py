"""Schedules for an optimizer's learning rates. Call a scheduler's `step` after the optimizer's."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.optim.lr_scheduler._base import LRScheduler
from gradsmith.optim.lr_scheduler._base import _enable_get_lr_call as _enable_get_lr_call
from gradsmith.optim.lr_scheduler._base import _warn_get_lr_called_within_step as _warn_get_lr_called_within_step
from gradsmith.optim.lr_scheduler._combined import ChainedScheduler, SequentialLR
from gradsmith.optim.lr_scheduler._cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from gradsmith.optim.lr_scheduler._decays import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from gradsmith.optim.lr_scheduler._plateau import ReduceLROnPlateau

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_LRScheduler = LRScheduler  # the name that older scripts subclass

for _name in __all__:
    globals()[_name].__module__ = __name__  # which is how pickles find them
_explain_absences(__name__)
