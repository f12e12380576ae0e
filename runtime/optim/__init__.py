"""Optimizers. Each updates a parameter with one fused kernel."""

from gradsmith.optim.adam import Adam
from gradsmith.optim.adamw import AdamW
from gradsmith.optim.optimizer import Optimizer
from gradsmith.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
