"""Probability distributions, with differentiable densities. The same seed gives PyTorch's samples."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.distributions import constraints as constraints
from gradsmith.distributions import transforms as transforms
from gradsmith.distributions import utils as utils
from gradsmith.distributions.bernoulli import Bernoulli
from gradsmith.distributions.beta import Beta
from gradsmith.distributions.binomial import Binomial
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.cauchy import Cauchy
from gradsmith.distributions.chi2 import Chi2
from gradsmith.distributions.constraint_registry import biject_to, transform_to
from gradsmith.distributions.continuous_bernoulli import ContinuousBernoulli
from gradsmith.distributions.dirichlet import Dirichlet
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.exp_family import ExponentialFamily
from gradsmith.distributions.exponential import Exponential
from gradsmith.distributions.fishersnedecor import FisherSnedecor
from gradsmith.distributions.gamma import Gamma
from gradsmith.distributions.generalized_pareto import GeneralizedPareto
from gradsmith.distributions.geometric import Geometric
from gradsmith.distributions.gumbel import Gumbel
from gradsmith.distributions.half_cauchy import HalfCauchy
from gradsmith.distributions.half_normal import HalfNormal
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.inverse_gamma import InverseGamma
from gradsmith.distributions.kl import kl_divergence, register_kl
from gradsmith.distributions.kumaraswamy import Kumaraswamy
from gradsmith.distributions.laplace import Laplace
from gradsmith.distributions.lkj_cholesky import LKJCholesky
from gradsmith.distributions.log_normal import LogNormal
from gradsmith.distributions.logistic_normal import LogisticNormal
from gradsmith.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from gradsmith.distributions.mixture_same_family import MixtureSameFamily
from gradsmith.distributions.multinomial import Multinomial
from gradsmith.distributions.multivariate_normal import MultivariateNormal
from gradsmith.distributions.negative_binomial import NegativeBinomial
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.one_hot_categorical import OneHotCategorical, OneHotCategoricalStraightThrough
from gradsmith.distributions.pareto import Pareto
from gradsmith.distributions.poisson import Poisson
from gradsmith.distributions.relaxed_bernoulli import RelaxedBernoulli
from gradsmith.distributions.relaxed_categorical import RelaxedOneHotCategorical
from gradsmith.distributions.studentT import StudentT
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from gradsmith.distributions.uniform import Uniform
from gradsmith.distributions.von_mises import VonMises
from gradsmith.distributions.weibull import Weibull
from gradsmith.distributions.wishart import Wishart

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
]

_explain_absences(__name__)
