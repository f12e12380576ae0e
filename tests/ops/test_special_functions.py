"""The special functions, against mpmath and SciPy, over far wider ranges than PyTorch's samples have."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.special
import torch

import gradsmith
from gradsmith import special

POSITIVE = np.concatenate([np.logspace(-12, 0, 13), np.linspace(1.1, 27, 38), np.logspace(1.5, 2.8, 6)])
SIGNED = np.concatenate([-POSITIVE, [0], POSITIVE])
FAR = np.logspace(3, 12, 5)
EXACT = {
    "i0": (lambda x: mpmath.besseli(0, x), SIGNED),
    "i1": (lambda x: mpmath.besseli(1, x), SIGNED),
    "i0e": (lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), [*SIGNED, *FAR]),
    "i1e": (lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), [*SIGNED, *FAR]),
    "erfcx": (lambda x: mpmath.erfc(x) * mpmath.exp(x * x), [*SIGNED[SIGNED > -26], *FAR]),
    "log_ndtr": (
        lambda x: mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x)),
        [*SIGNED[SIGNED < 9], *-FAR],
    ),
    "modified_bessel_k0": (lambda x: mpmath.besselk(0, x), POSITIVE[::3]),
    "modified_bessel_k1": (lambda x: mpmath.besselk(1, x), POSITIVE[1::3]),
    "scaled_modified_bessel_k0": (lambda x: mpmath.besselk(0, x) * mpmath.exp(x), [1.99, 2, *FAR]),
    "scaled_modified_bessel_k1": (lambda x: mpmath.besselk(1, x) * mpmath.exp(x), [1.99, 2, *FAR]),
}


def doubles(values, **options):
    return gradsmith.tensor(np.array(values, float), **options)


def exactly(function, *columns):
    with mpmath.workdps(60):
        return np.array([float(function(*map(mpmath.mpf, row))) for row in zip(*columns, strict=True)])


@pytest.mark.parametrize("name", EXACT)
def test_is_exact_to_a_few_roundings(name):
    function, places = EXACT[name]
    np.testing.assert_allclose(getattr(special, name)(doubles(places)).numpy(), exactly(function, places), rtol=2e-14)


@pytest.mark.parametrize("name", ["i0", "i1", "i0e", "i1e", "erfcx", "log_ndtr"])
def test_two_orders_of_derivative(name):
    places = [-20, -3, -0.2, 0.4, 0.7, 6, 60]
    x = doubles(places, requires_grad=True)
    found = getattr(special, name)(x)
    for order in (1, 2):
        (found,) = gradsmith.autograd.grad(found.sum(), x, create_graph=True)
        expected = exactly(lambda at, order=order: mpmath.diff(EXACT[name][0], at, order), places)
        np.testing.assert_allclose(found.numpy(force=True), expected, rtol=1e-10)


def test_airys_function_on_both_sides_of_its_series():
    x = np.linspace(-40, 40, 201)
    found, expected = special.airy_ai(doubles(x)).numpy(), exactly(mpmath.airyai, x)
    np.testing.assert_allclose(found[x > 0], expected[x > 0], rtol=1e-13)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-14)


POLYNOMIALS = {
    "chebyshev_polynomial_t": mpmath.chebyt,
    "chebyshev_polynomial_u": mpmath.chebyu,
    "chebyshev_polynomial_v": lambda n, x: mpmath.chebyu(n, x) - mpmath.chebyu(n - 1, x),
    "chebyshev_polynomial_w": lambda n, x: mpmath.chebyu(n, x) + mpmath.chebyu(n - 1, x),
    "hermite_polynomial_h": mpmath.hermite,
    "hermite_polynomial_he": lambda n, x: mpmath.hermite(n, x / mpmath.sqrt(2)) / mpmath.sqrt(2) ** n,
    "laguerre_polynomial_l": lambda n, x: mpmath.laguerre(n, 0, x),
    "legendre_polynomial_p": mpmath.legendre,
}


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials_of_low_and_high_degree(name):
    n, x = np.array(list(itertools.product([3, 5, 32, 33, 100], [-3, -1, -0.9, -0.2, 0.3, 1, 1.001, 7]))).T
    found = getattr(special, name)(doubles(x), doubles(n)).numpy()
    np.testing.assert_allclose(found, exactly(POLYNOMIALS[name], n, x), rtol=1e-11)


def test_a_huge_degree_is_answered_or_refused_at_once():
    x = doubles([-1, 1, 2])
    assert special.chebyshev_polynomial_t(x, 10**15 + 1).tolist() == [-1, 1, math.inf]
    assert special.hermite_polynomial_h(x, 10**15).isnan().all()
    for function in (special.legendre_polynomial_p, special.laguerre_polynomial_l):
        with pytest.raises(ValueError, match="at most"):
            function(x, 10**15)


def test_zeta_on_both_sides_of_zero():
    pairs = [*itertools.product([1.001, 2.5, 9, 60], [1e-3, 1, 30, 1e4]), *itertools.product([2, 3], [-0.3, -40.75])]
    power, start = np.array(pairs).T
    with mpmath.workdps(300):  # its tolerance is absolute
        expected = [float(mpmath.zeta(*pair)) for pair in pairs]
    np.testing.assert_allclose(special.zeta(doubles(power), doubles(start)).numpy(), expected, rtol=1e-13)


def test_both_tails_of_the_gamma_distribution_keep_their_digits():
    shapes = [1e-12, 1e-3, 0.5, 1, 3, 19.5, 21, 499, 501, 2e4]
    pairs = [(a, x) for a in shapes for x in (1e-9, 0.9, 30, a / 1.2, a, a + 0.99, a + 1, a + 9 * a**0.5)]
    a, x = np.array(pairs).T
    lower = exactly(lambda a, x: mpmath.gammainc(a, 0, x, regularized=True), a, x)
    upper = exactly(lambda a, x: mpmath.gammainc(a, x, mpmath.inf, regularized=True), a, x)
    np.testing.assert_allclose(special.gammainc(doubles(a), doubles(x)).numpy(), lower, rtol=1e-12)
    np.testing.assert_allclose(special.gammaincc(doubles(a), doubles(x)).numpy(), upper, rtol=1e-12)


def test_a_huge_shape_is_all_but_normal():
    steps = np.linspace(-5, 5, 11)
    found = special.gammainc(doubles(2.0**80), doubles(2.0**80 + steps * 2.0**40))
    np.testing.assert_allclose(found.numpy(), scipy.special.ndtr(steps), rtol=1e-9)


SHAPES = [0.05, 0.5, 1, 2, 7.3, 60, 499, 501, 1e4, 1e7]
QUANTILES = [1e-6, 0.01, 0.3, 0.5, 0.6, 0.99, 1 - 1e-6]


def slope_of(quantile, shape):
    step = shape * 2e-5
    near, far = (quantile(shape + count * step) - quantile(shape - count * step) for count in (1, 2))
    return (8 * near - far) / (12 * step)


def test_a_gamma_samples_slope_is_that_of_its_quantile():
    a, q = np.array(list(itertools.product(SHAPES[:-1], QUANTILES))).T
    x = scipy.special.gammaincinv(a, q)
    found = gradsmith._standard_gamma_grad(doubles(a), doubles(x)).numpy()
    np.testing.assert_allclose(found, slope_of(lambda a: scipy.special.gammaincinv(a, q), a), rtol=1e-8)
    central = abs(q - 0.5) < 0.4
    theirs = torch._standard_gamma_grad(torch.tensor(a), torch.tensor(x)).numpy()
    np.testing.assert_allclose(found[central], theirs[central], rtol=2e-3)


def test_a_beta_samples_slope_is_that_of_its_quantile():
    a, b, q = np.array(list(itertools.product(SHAPES, SHAPES, QUANTILES))).T
    resolved = scipy.special.betaincinv(a, b, q) < 1 - 1e-3  # nearer to 1, differences of x are only rounding
    a, b, q = a[resolved], b[resolved], q[resolved]
    x = scipy.special.betaincinv(a, b, q)
    found = gradsmith._dirichlet_grad(doubles(x), doubles(a), doubles(a + b)).numpy()
    np.testing.assert_allclose(found * (1 - x), slope_of(lambda a: scipy.special.betaincinv(a, b, q), a), rtol=1e-6)
    usual = (abs(q - 0.5) < 0.4) & (np.minimum(a, b) >= 0.5) & (np.maximum(a, b) <= 60)
    theirs = torch._dirichlet_grad(*map(torch.tensor, (x, a, a + b))).numpy()
    np.testing.assert_allclose(found[usual], theirs[usual], rtol=2e-2)


def test_the_gradients_of_samples_average_to_those_of_the_means():
    gradsmith.manual_seed(0)
    shapes = doubles([0.3, 2, 5], requires_grad=True)
    many = shapes.expand(40_000, 3)
    (gamma,) = gradsmith.autograd.grad(gradsmith._standard_gamma(many).mean(0).sum(), shapes)
    (share,) = gradsmith.autograd.grad(gradsmith._sample_dirichlet(many)[:, 1].mean(), shapes)
    np.testing.assert_allclose(gamma.numpy(), 1, rtol=0.02)
    np.testing.assert_allclose(share.numpy(), np.array([-2, 5.3, -2]) / 7.3**2, rtol=0.02)


@pytest.mark.parametrize("sampler", [gradsmith._standard_gamma, gradsmith._sample_dirichlet])
def test_a_samples_second_derivative_raises(sampler):
    shapes = doubles([0.3, 2], requires_grad=True)
    (slope,) = gradsmith.autograd.grad(sampler(shapes)[0], shapes, create_graph=True)
    with pytest.raises(NotImplementedError):
        slope.sum().backward()


def test_no_parameter_makes_a_sampler_hang():
    odd = doubles([math.nan, math.inf, 1e308, 1e18, 5e-324, 0, -0.5, -math.inf])
    gamma = gradsmith._standard_gamma(odd)
    assert gamma.isnan().tolist() == [True, False, False, False, False, False, True, True]
    assert gradsmith.poisson(odd[1:6]).tolist() == pytest.approx([math.inf, 1e308, 1e18, 0, 0])
    for probability in (0.3, 1e-308, math.nan):
        drawn = gradsmith.binomial(odd, doubles(probability))
        assert not (drawn > odd.clamp_min(0)).any()
    assert gradsmith._dirichlet_grad(doubles([[[0]], [[0.5]], [[1]]]), odd, odd[:, None]).shape == (3, 8, 8)
