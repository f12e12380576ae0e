"""Optimizers, and schedules for their learning rates. The common ones update a parameter with one fused kernel."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.optim import lr_scheduler
from gradsmith.optim.adadelta import Adadelta
from gradsmith.optim.adagrad import Adagrad
from gradsmith.optim.adam import Adam
from gradsmith.optim.adamax import Adamax
from gradsmith.optim.adamw import AdamW
from gradsmith.optim.lbfgs import LBFGS
from gradsmith.optim.nadam import NAdam
from gradsmith.optim.optimizer import Optimizer
from gradsmith.optim.radam import RAdam
from gradsmith.optim.rmsprop import RMSprop
from gradsmith.optim.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]

_LAZY = {"ASGD": "asgd", "Adafactor": "_adafactor", "Muon": "_muon", "Rprop": "rprop", "swa_utils": "swa_utils"}
__all__ += list(_LAZY)
_explain_absences(__name__, _LAZY)
