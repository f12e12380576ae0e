"""Optimizers, and schedules for their learning rates. The common ones update a parameter with one fused kernel."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.optim import lr_scheduler
from gradsmith.optim._adafactor import Adafactor
from gradsmith.optim._muon import Muon
from gradsmith.optim.adadelta import Adadelta
from gradsmith.optim.adagrad import Adagrad
from gradsmith.optim.adam import Adam
from gradsmith.optim.adamax import Adamax
from gradsmith.optim.adamw import AdamW
from gradsmith.optim.asgd import ASGD
from gradsmith.optim.lbfgs import LBFGS
from gradsmith.optim.nadam import NAdam
from gradsmith.optim.optimizer import Optimizer
from gradsmith.optim.radam import RAdam
from gradsmith.optim.rmsprop import RMSprop
from gradsmith.optim.rprop import Rprop
from gradsmith.optim.sgd import SGD

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "lr_scheduler",
]

_explain_absences(__name__, {"swa_utils": "swa_utils"})
