"""Layers, losses and the `Module` tree that holds their parameters."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.nn import functional as functional
from gradsmith.nn import init as init
from gradsmith.nn import parallel as parallel
from gradsmith.nn import utils as utils
from gradsmith.nn.functional._linear_loss import LinearCrossEntropyOptions as LinearCrossEntropyOptions
from gradsmith.nn.modules import *  # noqa: F403
from gradsmith.nn.parallel import DataParallel as DataParallel
from gradsmith.nn.parameter import Buffer as Buffer
from gradsmith.nn.parameter import Parameter as Parameter
from gradsmith.nn.parameter import UninitializedBuffer as UninitializedBuffer
from gradsmith.nn.parameter import UninitializedParameter as UninitializedParameter

_explain_absences(__name__, {"attention": "attention", "grad": "grad", "common_types": "common_types"})
for _module in (functional.__name__, init.__name__):
    _explain_absences(_module)
