"""Probability distributions, with differentiable densities. The same seed gives PyTorch's samples."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.distributions import constraints, transforms, utils
from gradsmith.distributions.bernoulli import Bernoulli
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.kl import kl_divergence, register_kl
from gradsmith.distributions.multivariate_normal import MultivariateNormal
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    SoftplusTransform,
    TanhTransform,
    Transform,
)
from gradsmith.distributions.uniform import Uniform

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Categorical",
    "ComposeTransform",
    "Distribution",
    "ExpTransform",
    "Independent",
    "MultivariateNormal",
    "Normal",
    "SigmoidTransform",
    "SoftplusTransform",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]

_explain_absences(__name__)
