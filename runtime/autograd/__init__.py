"""Reverse-mode differentiation."""

from ._passes import backward, grad
from ._variable import Variable
from .grad_mode import enable_grad, no_grad, set_grad_enabled

__all__ = ["Variable", "backward", "enable_grad", "grad", "no_grad", "set_grad_enabled"]
