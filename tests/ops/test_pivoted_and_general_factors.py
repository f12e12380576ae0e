"""LU, LDL, reflectors and general eigenvectors: derivatives by finite differences, large sizes, and bad pivots."""

import math

import pytest
from agreement import assert_agree

import gradsmith
from gradsmith import linalg
from gradsmith.autograd import gradcheck, gradgradcheck


def _spectral_function(A):
    """It depends on neither the order of the eigenvalues nor the vectors' phases."""
    values, vectors = linalg.eig(A)
    return vectors * values.sin() @ linalg.inv(vectors), vectors.abs().pow(3).sum(-1)


FUNCTIONS = {
    "square LU": ((3, 3), lambda A: linalg.lu(A)[1:]),
    "tall LU": ((4, 2), lambda A: linalg.lu_factor(A).LU),
    "wide LU": ((2, 4), lambda A: linalg.lu_factor(A).LU),
    "LU solve": ((3, 3), lambda A: linalg.lu_solve(*linalg.lu_factor(A), A.square(), left=False, adjoint=True)),
    "reflectors": ((3, 2), lambda A: linalg.householder_product(A, A[0])),
    "eig": ((3, 3), _spectral_function),
    "eigvals": ((3, 3), lambda A: linalg.eigvals(A).sin().sum()),
}


@pytest.mark.parametrize("dtype", [gradsmith.float64, gradsmith.complex128], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_orders_and_forward_mode(name, dtype):
    shape, function = FUNCTIONS[name]
    gradsmith.manual_seed(1)
    A = gradsmith.randn(shape, dtype=dtype, requires_grad=True)
    assert gradcheck(function, [A], check_forward_ad=True)
    assert gradgradcheck(function, [A])


@pytest.mark.parametrize("dtype", [gradsmith.float32, gradsmith.complex64], ids=str)
def test_large_matrices_are_factorised_in_their_own_precision(dtype):
    gradsmith.manual_seed(2)
    A, B = gradsmith.randn(2, 90, 90, dtype=dtype), gradsmith.randn(2, 90, 3, dtype=dtype)
    P, L, U = linalg.lu(A[..., :70])
    values, vectors = linalg.eig(A)
    symmetric = A + A.mH
    reflectors, scales = gradsmith.geqrf(A)
    pairs = [
        (P @ L @ U, A[..., :70]),
        (A.to(vectors.dtype) @ vectors, vectors * values.unsqueeze(-2)),
        (symmetric @ linalg.ldl_solve(*linalg.ldl_factor(symmetric, hermitian=True), B, hermitian=True), B),
        (gradsmith.ormqr(reflectors, scales, reflectors.triu()), A),
    ]
    for found, expected in pairs:
        gradsmith.testing.assert_close(found, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("pivots", [[0, 2, 3], [1, 2, 4], [1, 2, -3], [-2, 2, 3], [-(2**31), -(2**31), 3]], ids=str)
def test_pivots_that_no_factorisation_gives_are_refused(pivots):
    A, pivots = gradsmith.eye(3), gradsmith.tensor(pivots, dtype=gradsmith.int32)
    for solve in (linalg.lu_solve, linalg.ldl_solve):
        with pytest.raises(RuntimeError, match="pivot"):
            solve(A, pivots, A)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_values_that_are_not_finite_are_never_hidden(value):
    A = gradsmith.tensor([[1.0, value], [value, 2.0]])
    for found in (linalg.lu_factor_ex(A).LU, linalg.ldl_factor_ex(A).LD, gradsmith.geqrf(A).a):
        assert not found.isfinite().all()
    with pytest.raises(linalg.LinAlgError):
        linalg.eig(A)


CALLS = {
    "a singular LU": lambda t: t.linalg.lu_factor(t.ones(2, 2)),
    "its info": lambda t: t.linalg.lu_factor_ex(t.ones(2, 2)),
    "a loss that sees a phase": lambda t: t.linalg.eig(t.randn(3, 3).requires_grad_())[1].sum().imag.backward(),
    "no gradient for LDL": lambda t: t.linalg.ldl_factor(t.eye(2).requires_grad_())[0].sum().backward(),
    "nor for reflectors": lambda t: t.geqrf(t.eye(2).requires_grad_())[0].sum().backward(),
}


@pytest.mark.parametrize("name", CALLS)
def test_failures_are_pytorchs(name):
    assert_agree(CALLS[name])
