"""The layers, one family a file, under the module paths that PyTorch uses."""

from gradsmith.nn.modules.activation import (
    ELU,
    GELU,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from gradsmith.nn.modules.container import ModuleDict, ModuleList, ParameterList, Sequential
from gradsmith.nn.modules.flatten import Flatten
from gradsmith.nn.modules.linear import Identity, Linear
from gradsmith.nn.modules.loss import CrossEntropyLoss, L1Loss, MSELoss, NLLLoss
from gradsmith.nn.modules.module import Module
from gradsmith.nn.modules.normalization import LayerNorm, RMSNorm

__all__ = [
    "ELU",
    "GELU",
    "CrossEntropyLoss",
    "Flatten",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "ParameterList",
    "RMSNorm",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]
