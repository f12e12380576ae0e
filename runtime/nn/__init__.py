"""Layers, losses and the `Module` tree that holds their parameters."""

from gradsmith.nn import functional as functional
from gradsmith.nn import init as init
from gradsmith.nn.modules import *  # noqa: F403
from gradsmith.nn.parameter import Parameter as Parameter
