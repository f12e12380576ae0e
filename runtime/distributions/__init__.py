"""Probability distributions, with differentiable densities. The same seed gives PyTorch's samples."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.distributions import constraints, utils
from gradsmith.distributions.bernoulli import Bernoulli
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.kl import kl_divergence, register_kl
from gradsmith.distributions.multivariate_normal import MultivariateNormal
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "MultivariateNormal",
    "Normal",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
    "utils",
]

_explain_absences(__name__)
