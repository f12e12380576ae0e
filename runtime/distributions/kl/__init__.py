"""Kullback-Leibler divergences in closed form."""

from gradsmith.distributions.kl import _across_families as _across_families
from gradsmith.distributions.kl import _within_families as _within_families
from gradsmith.distributions.kl._registry import _KL_REGISTRY as _KL_REGISTRY
from gradsmith.distributions.kl._registry import kl_divergence, register_kl

__all__ = ["kl_divergence", "register_kl"]
