"""Bessel functions and orthogonal polynomials. As in PyTorch, their results do not require grad."""

from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op


@like_an_op
def airy_ai(x: Tensor) -> Tensor:
    """Airy's function of the first kind."""
    return _ops._special_of_two(x, 0, "airy_ai")


@like_an_op
def bessel_j0(input: Tensor) -> Tensor:
    """The Bessel function of the first kind, of order 0."""
    return _ops._special_of_two(input, 0, "bessel_j0")


@like_an_op
def bessel_j1(input: Tensor) -> Tensor:
    """The Bessel function of the first kind, of order 1."""
    return _ops._special_of_two(input, 0, "bessel_j1")


@like_an_op
def bessel_y0(input: Tensor) -> Tensor:
    """The Bessel function of the second kind, of order 0."""
    return _ops._special_of_two(input, 0, "bessel_y0")


@like_an_op
def bessel_y1(input: Tensor) -> Tensor:
    """The Bessel function of the second kind, of order 1."""
    return _ops._special_of_two(input, 0, "bessel_y1")


@like_an_op
def modified_bessel_i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return _ops._special_of_two(input, 0, "bessel_i")


@like_an_op
def modified_bessel_i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return _ops._special_of_two(input, 1, "bessel_i")


@like_an_op
def modified_bessel_k0(input: Tensor) -> Tensor:
    """The modified Bessel function of the second kind, of order 0."""
    return _ops._special_of_two(input, 0, "bessel_k")


@like_an_op
def modified_bessel_k1(input: Tensor) -> Tensor:
    """The modified Bessel function of the second kind, of order 1."""
    return _ops._special_of_two(input, 1, "bessel_k")


@like_an_op
def scaled_modified_bessel_k0(x: Tensor) -> Tensor:
    """`exp(x) * modified_bessel_k0(x)`, without underflow."""
    return _ops._special_of_two(x, 0, "scaled_bessel_k")


@like_an_op
def scaled_modified_bessel_k1(x: Tensor) -> Tensor:
    """`exp(x) * modified_bessel_k1(x)`, without underflow."""
    return _ops._special_of_two(x, 1, "scaled_bessel_k")


@like_an_op
def spherical_bessel_j0(x: Tensor) -> Tensor:
    """`sin(x) / x`, and 1 at zero."""
    return _ops._special_of_two(x, 0, "spherical_bessel_j0")


@like_an_op
def chebyshev_polynomial_t(x: Tensor | float, n: Tensor | float) -> Tensor:
    """Chebyshev's polynomial of the first kind, of degree `n`."""
    return _ops._special_of_two(x, n, "chebyshev_t")


@like_an_op
def chebyshev_polynomial_u(x: Tensor | float, n: Tensor | float) -> Tensor:
    """Chebyshev's polynomial of the second kind, of degree `n`."""
    return _ops._special_of_two(x, n, "chebyshev_u")


@like_an_op
def chebyshev_polynomial_v(x: Tensor | float, n: Tensor | float) -> Tensor:
    """Chebyshev's polynomial of the third kind, of degree `n`."""
    return _ops._special_of_two(x, n, "chebyshev_v")


@like_an_op
def chebyshev_polynomial_w(x: Tensor | float, n: Tensor | float) -> Tensor:
    """Chebyshev's polynomial of the fourth kind, of degree `n`."""
    return _ops._special_of_two(x, n, "chebyshev_w")


@like_an_op
def shifted_chebyshev_polynomial_t(x: Tensor | float, n: Tensor | float) -> Tensor:
    """`chebyshev_polynomial_t(2 * x - 1, n)`."""
    return _ops._shifted_polynomial(x, n, "chebyshev_t")


@like_an_op
def shifted_chebyshev_polynomial_u(x: Tensor | float, n: Tensor | float) -> Tensor:
    """`chebyshev_polynomial_u(2 * x - 1, n)`."""
    return _ops._shifted_polynomial(x, n, "chebyshev_u")


@like_an_op
def shifted_chebyshev_polynomial_v(x: Tensor | float, n: Tensor | float) -> Tensor:
    """`chebyshev_polynomial_v(2 * x - 1, n)`."""
    return _ops._shifted_polynomial(x, n, "chebyshev_v")


@like_an_op
def shifted_chebyshev_polynomial_w(x: Tensor | float, n: Tensor | float) -> Tensor:
    """`chebyshev_polynomial_w(2 * x - 1, n)`."""
    return _ops._shifted_polynomial(x, n, "chebyshev_w")


@like_an_op
def hermite_polynomial_h(x: Tensor | float, n: Tensor | float) -> Tensor:
    """The physicists' Hermite polynomial of degree `n`."""
    return _ops._special_of_two(x, n, "hermite_h")


@like_an_op
def hermite_polynomial_he(x: Tensor | float, n: Tensor | float) -> Tensor:
    """The probabilists' Hermite polynomial of degree `n`."""
    return _ops._special_of_two(x, n, "hermite_he")


@like_an_op
def laguerre_polynomial_l(x: Tensor | float, n: Tensor | float) -> Tensor:
    """Laguerre's polynomial of degree `n`, which may be at most a million."""
    return _ops._special_of_two(x, n, "laguerre")


@like_an_op
def legendre_polynomial_p(x: Tensor | float, n: Tensor | float) -> Tensor:
    """Legendre's polynomial of degree `n`, which may be at most a million."""
    return _ops._special_of_two(x, n, "legendre")
