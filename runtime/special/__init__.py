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
    i0,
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
from gradsmith._ops import igamma as gammainc
from gradsmith._ops import igammac as gammaincc
from gradsmith._ops import lgamma as gammaln
from gradsmith._ops import sigmoid as expit
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op as _like_an_op
from gradsmith.special._classical import (
    airy_ai,
    bessel_j0,
    bessel_j1,
    bessel_y0,
    bessel_y1,
    chebyshev_polynomial_t,
    chebyshev_polynomial_u,
    chebyshev_polynomial_v,
    chebyshev_polynomial_w,
    hermite_polynomial_h,
    hermite_polynomial_he,
    laguerre_polynomial_l,
    legendre_polynomial_p,
    modified_bessel_i0,
    modified_bessel_i1,
    modified_bessel_k0,
    modified_bessel_k1,
    scaled_modified_bessel_k0,
    scaled_modified_bessel_k1,
    shifted_chebyshev_polynomial_t,
    shifted_chebyshev_polynomial_u,
    shifted_chebyshev_polynomial_v,
    shifted_chebyshev_polynomial_w,
    spherical_bessel_j0,
)

__all__ = [
    "airy_ai",
    "bessel_j0",
    "bessel_j1",
    "bessel_y0",
    "bessel_y1",
    "chebyshev_polynomial_t",
    "chebyshev_polynomial_u",
    "chebyshev_polynomial_v",
    "chebyshev_polynomial_w",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammainc",
    "gammaincc",
    "gammaln",
    "hermite_polynomial_h",
    "hermite_polynomial_he",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "laguerre_polynomial_l",
    "legendre_polynomial_p",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "modified_bessel_i0",
    "modified_bessel_i1",
    "modified_bessel_k0",
    "modified_bessel_k1",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "round",
    "scaled_modified_bessel_k0",
    "scaled_modified_bessel_k1",
    "shifted_chebyshev_polynomial_t",
    "shifted_chebyshev_polynomial_u",
    "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w",
    "sinc",
    "softmax",
    "spherical_bessel_j0",
    "xlog1py",
    "xlogy",
    "zeta",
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


@_like_an_op
def log_ndtr(input: Tensor) -> Tensor:
    """The logarithm of `ndtr`, which stays finite far below zero."""
    return _ops._log_normal_cdf(input)


@_like_an_op
def erfcx(input: Tensor) -> Tensor:
    """`exp(x ** 2) * erfc(x)`, without overflow."""
    return _ops._erfcx(input)


@_like_an_op
def i0e(input: Tensor) -> Tensor:
    """`exp(-abs(x)) * i0(x)`, without overflow."""
    return _ops._bessel_i(input, 0, True)


@_like_an_op
def i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return _ops._bessel_i(input, 1, False)


@_like_an_op
def i1e(input: Tensor) -> Tensor:
    """`exp(-abs(x)) * i1(x)`, without overflow."""
    return _ops._bessel_i(input, 1, True)


@_like_an_op
def zeta(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The sum of `(other + k) ** -input` over all `k` from 0. Only `other` has a gradient."""
    return _ops._hurwitz_zeta(input, other)
