"""Factorisations where gradients are hard: singular matrices, equal values, higher orders, and bad input."""

import math

import numpy as np
import pytest
import torch
from agreement import assert_agree

import gradsmith
from gradsmith import linalg
from gradsmith.autograd import gradcheck, gradgradcheck


def definite(x):
    return x @ x.mT + gradsmith.eye(x.shape[-2], dtype=x.dtype)


FUNCTIONS = {
    "solve": lambda x: linalg.solve(x[:, :3], x[:, 3]),
    "inv": lambda x: linalg.inv(x[:, :3]),
    "cholesky": lambda x: linalg.cholesky(definite(x)),
    "cholesky_solve": lambda x: gradsmith.cholesky_solve(x, linalg.cholesky(definite(x))),
    "wide qr": lambda x: tuple(linalg.qr(x)),
    "tall qr": lambda x: tuple(linalg.qr(x.mT)),
    "eigh": lambda x: tuple(each.abs() for each in linalg.eigh(definite(x))),
    "svd": lambda x: tuple(each.abs() for each in linalg.svd(x, False)),
    "slogdet": lambda x: linalg.slogdet(x[:, :3]).logabsdet,
    "lstsq": lambda x: linalg.lstsq(x.mT[:, :2], x.mT[:, 2:]).solution,
    "matrix_exp": lambda x: linalg.matrix_exp(x[:, :3]),
    "median": lambda x: x.median(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_orders_and_forward_mode_follow_finite_differences(name):
    x = gradsmith.tensor(np.random.default_rng(0).normal(size=(3, 4)), requires_grad=True)
    assert gradcheck(FUNCTIONS[name], [x], check_forward_ad=True)
    assert gradgradcheck(FUNCTIONS[name], [x])


def test_a_singular_matrixs_determinant_has_its_cofactors_for_a_gradient():
    x = gradsmith.tensor([[1.0, 2.0], [2.0, 4.0]], dtype=gradsmith.float64, requires_grad=True)
    linalg.det(x).backward()
    np.testing.assert_allclose(x.grad.numpy(), [[4, -2], [-2, 1]])


@pytest.mark.parametrize("function", [linalg.eigvalsh, linalg.svdvals, lambda x: linalg.eigh(x)[0], linalg.pinv])
def test_equal_values_have_a_finite_gradient_where_no_vector_is_used(function):
    x = gradsmith.eye(3, requires_grad=True)
    function(x).square().sum().backward()
    np.testing.assert_allclose(x.grad.abs().numpy(), 2 * np.eye(3), atol=1e-6)


def definite_float32(side):
    root = np.random.default_rng(0).normal(size=(side, side)) / 16
    return (root @ root.T + np.eye(side) / 2).astype("float32")


@pytest.mark.parametrize("name", ["det", "inv", "cholesky", "eigvalsh", "svdvals"])
def test_a_float32_matrix_of_up_to_64_rows_is_rounded_only_once(name):
    matrix = definite_float32(64)
    expected = getattr(np.linalg, name)(matrix.astype("float64"))
    found = getattr(linalg, name)(gradsmith.from_numpy(matrix))
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-5 if name == "det" else 2e-7, atol=1e-12)


def slope_of_log_determinant(t, x):
    return t.autograd.grad(t.linalg.slogdet(x.requires_grad_())[1], x)[0]


LARGE = {
    "inv": lambda t, x: t.linalg.inv(x),
    "cholesky": lambda t, x: t.linalg.cholesky(x, upper=True),
    "eigvalsh": lambda t, x: t.linalg.eigvalsh(x),
    "svdvals": lambda t, x: t.linalg.svdvals(x),
    "pivoted solve": lambda t, x: t.linalg.solve(x.flip(0), x[:, :37].sin()),
    "lower triangle": lambda t, x: t.linalg.solve_triangular(x, x[:, :70].cos(), upper=False),
    "unit upper triangle": lambda t, x: t.linalg.solve_triangular(x, x[:5], upper=True, left=False, unitriangular=True),
    "tall lstsq": lambda t, x: t.linalg.lstsq(x[:, :90], x[:, -3:]).solution,
    "wide lstsq": lambda t, x: t.linalg.lstsq(x[:90], x[:90, -3:]).solution,
    "slope of slogdet": slope_of_log_determinant,
}


@pytest.mark.parametrize("side", [130, 331])
@pytest.mark.parametrize("name", LARGE)
def test_a_large_matrix_is_as_accurate_as_its_dtype_allows(name, side):
    matrix = definite_float32(side)
    exact = LARGE[name](torch, torch.tensor(matrix).double()).numpy()
    for dtype in ("float32", "float64"):
        found = LARGE[name](gradsmith, gradsmith.tensor(matrix.astype(dtype))).numpy()
        assert found.dtype == dtype
        assert np.abs(found - exact).max() <= side / 2 * np.finfo(dtype).eps * np.abs(exact).max()


def test_a_failure_names_the_matrix_and_the_cause():
    batch = gradsmith.stack([gradsmith.eye(2), gradsmith.ones(2, 2)])
    with pytest.raises(linalg.LinAlgError, match=r"Batch element 1.*singular"):
        linalg.inv(batch)
    with pytest.raises(linalg.LinAlgError, match=r"Batch element 1.*not positive-definite.*order 2"):
        linalg.cholesky(batch)
    for function in (linalg.svd, linalg.eigh, linalg.pinv):
        with pytest.raises(linalg.LinAlgError, match="non-finite"):
            function(batch * math.nan)


def test_the_complete_qr_of_a_tall_matrix_refuses_a_gradient():
    assert_agree(lambda t: t.linalg.qr(t.ones(3, 2, requires_grad=True), "complete").Q.sum().backward())
