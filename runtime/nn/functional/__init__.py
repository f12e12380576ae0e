"""The layers and losses of `gradsmith.nn`, as functions without state.

An op whose generated signature is already PyTorch's is exported as it is, so calling it runs no Python.
"""

from gradsmith._ops import elu_, gelu, layer_norm, leaky_relu_, linear, relu_, rms_norm, sigmoid, softplus, tanh
from gradsmith._ops import log_sigmoid as logsigmoid
from gradsmith.nn.functional._activation import elu, leaky_relu, log_softmax, relu, silu, softmax
from gradsmith.nn.functional._loss import cross_entropy, l1_loss, mse_loss, nll_loss

__all__ = [
    "cross_entropy",
    "elu",
    "elu_",
    "gelu",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "leaky_relu_",
    "linear",
    "log_softmax",
    "logsigmoid",
    "mse_loss",
    "nll_loss",
    "relu",
    "relu_",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
