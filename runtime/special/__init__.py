"""Special functions."""

from gradsmith import _ops
from gradsmith._functions._elementwise import mvlgamma as multigammaln
from gradsmith._functions._elementwise import polygamma
from gradsmith._ops import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    round,
    sinc,
    softmax,
    xlogy,
)
from gradsmith._ops import digamma as psi
from gradsmith._ops import lgamma as gammaln
from gradsmith._ops import sigmoid as expit
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op as _like_an_op

__all__ = [
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlog1py",
    "xlogy",
]


@_like_an_op
def entr(input: Tensor) -> Tensor:
    """`-x * log(x)`, and zero at zero."""
    return _ops._entropy_term(input)


@_like_an_op
def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return _ops._normal_cdf(input)


@_like_an_op
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    return _ops._normal_quantile(input)


@_like_an_op
def xlog1py(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input * log1p(other)`, and zero where the input is."""
    return _ops._xlog1py(input, other)
