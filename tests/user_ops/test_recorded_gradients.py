"""Under `create_graph=True`, a large call's gradients are one fused op, and agree with the op-by-op form."""

import numpy as np
import pytest

pytestmark = pytest.mark.xdist_group("recorded gradients")

OPS = """
- name: round_through(Tensor x) -> Tensor
  forward: round(x)
  x: grad * (1 + x * x)
  surrogate: true
- name: mixed(Tensor x, Tensor w, Tensor? bias, float power, str how) -> (Tensor, Tensor)
  forward: ["sin(round_through(x) * w) * x if how == 'sine' else x", "abs(x + w) ** power if bias is None else bias"]
- name: cos(Tensor x) -> Tensor
  forward: 1 - x * x / 2
- name: shadowing(Tensor x) -> Tensor
  forward: sin(x) * cos(x)
- name: rows(Tensor x, Tensor w, int dim) -> (Tensor, Tensor)
  kind: rowwise
  along: dim
  forward: ["softmax(x * w) * log_softmax(x) * column", "sum(w) * mean(x * x)"]
"""
CALLS = {"mixed": (None, 3.0, "sine"), "rows": (0,)}


@pytest.fixture(scope="module")
def path(op_file):
    return op_file(OPS)


@pytest.mark.parametrize("name", CALLS)
def test_three_orders_are_those_of_its_parts_taken_one_by_one(library, ops, name):
    rng = np.random.default_rng(0)
    x, w = rng.uniform(-1, 1, (8, 8192)), rng.uniform(-1, 1, (8, 1))

    def derivatives(columns):
        inputs = [library.tensor(array, requires_grad=True) for array in (x[:, columns], w)]
        total, found = sum(each.sin().sum() for each in getattr(ops, name)(*inputs, *CALLS[name])), []
        for order in 1, 2, 3:
            found.append(library.autograd.grad(total, inputs, create_graph=order < 3))
            total = found[-1][0].sin().sum() + found[-1][1].sum()
        return [[each.detach().numpy() for each in level] for level in found], found[0][0].grad_fn.name()

    whole, node = derivatives(slice(None))
    (left, small_node), (right, _) = derivatives(slice(4096)), derivatives(slice(4096, None))
    assert name in node.lower() and name not in small_node.lower()
    for (of_x, of_w), a, b in zip(whole, left, right, strict=True):
        np.testing.assert_allclose(of_x, np.hstack([a[0], b[0]]), 1e-7, 1e-7)
        np.testing.assert_allclose(of_w, a[1] + b[1], 1e-7, 1e-7)


def test_an_entry_with_a_built_in_ops_name_does_not_take_its_place(library, ops):
    x = np.linspace(-2, 2, 1 << 16)
    given = library.tensor(x, requires_grad=True)
    (found,) = library.autograd.grad(ops.shadowing(given).sum(), given, create_graph=True)
    np.testing.assert_allclose(found.detach().numpy(), np.cos(x) * (1 - x * x / 2) - x * np.sin(x), 1e-9, 1e-12)
