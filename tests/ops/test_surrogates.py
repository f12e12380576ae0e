"""The built-in ops with a surrogate gradient follow PyTorch, and are true slopes on the inputs they are meant for."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith
from gradsmith.compiler.semantics.library import built_ins

MATRIX = np.array([[3.0, 0.4, -0.7], [0.2, 2.0, 0.5], [-0.3, 0.9, 4.0]])
DIRECTION = np.cos(np.arange(9.0)).reshape(3, 3)
CALLS = {
    "cholesky": lambda lib, a: lib.linalg.cholesky(a + a.mT),
    "upper cholesky": lambda lib, a: lib.linalg.cholesky(a + a.mT, upper=True),
    "eigvalsh": lambda lib, a: lib.linalg.eigvalsh(a + a.mT),
    "eigh": lambda lib, a: lib.linalg.eigh(a + a.mT, "U")[1] ** 2,
    "cholesky_solve": lambda lib, a: lib.cholesky_solve(a.sin(), a.tril()),
    "upper cholesky_solve": lambda lib, a: lib.cholesky_solve(a.sin(), a.triu(), upper=True),
    "median": lambda lib, a: a.median() ** 3,
    "nanmedian": lambda lib, a: a.nanmedian() ** 3,
}


def test_no_other_built_in_op_is_a_surrogate():
    found = {op.name for op in built_ins().ops.values() if op.declaration.surrogate}
    assert found == {
        "_from_lower",
        "_cholesky_solve",
        "_shared_among_equals",
        "_complex__from_lower",
        "_complex__cholesky_solve",
        # A draw is no function of its parameters. The tests of the distributions check these.
        "_dirichlet_sample",
        "_gamma_sample",
    }


@pytest.mark.parametrize("name", CALLS)
def test_derivatives_agree_with_finite_differences(name):
    def call(a):
        return CALLS[name](gradsmith, a)

    matrix = gradsmith.tensor(MATRIX, requires_grad=True)
    assert gradsmith.autograd.gradcheck(call, (matrix,))
    assert gradsmith.autograd.gradgradcheck(call, (matrix,))
    point, direction = matrix.detach(), gradsmith.tensor(DIRECTION)
    slope = (call(point + 1e-6 * direction) - call(point - 1e-6 * direction)) / 2e-6
    assert_allclose(gradsmith.func.jvp(call, (point,), (direction,))[1].numpy(), slope.numpy(), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "call",
    [
        lambda lib, a: lib.linalg.cholesky(a),
        lambda lib, a: lib.linalg.eigvalsh(a),
        lambda lib, a: lib.cholesky_solve(a.sin(), a),
        lambda lib, a: (a - a.detach() + a.detach().round()).median(),
    ],
)
def test_gradients_are_pytorchs_where_they_are_not_slopes(call):
    def gradient(lib):
        matrix = lib.tensor(MATRIX, requires_grad=True)
        return lib.autograd.grad(call(lib, matrix).exp().sum(), matrix)[0].numpy()

    assert_allclose(gradient(gradsmith), gradient(torch), rtol=1e-10, atol=1e-11)
