"""Exact indices, indexing and public functions in a user's op file, on the card."""

import pytest
from agreement import difference

import gradsmith

pytestmark = pytest.mark.xdist_group("op file forms")

OPS = """
- name: hashed(Tensor x, Tensor i, int n) -> (Tensor, Tensor)
  roles: {i: index}
  forward: [x * x * ((i * 2654435761 + n) % 1024), i + 1 if x > 0 else i // 3]
- name: rows(Tensor x, Tensor i, int n) -> (Tensor, Tensor)
  kind: rowwise
  roles: {i: index}
  forward: [x * ((amax(i) - i + column * n + width) % 7), sum(i)]
- name: parts(Tensor x, Tensor i, int n) -> (Tensor, Tensor)
  kind: composite
  forward: ["roll(pad(x[..., 1:], [1, 0]), 1) * hann_window(x.size(-1))", "flip(x, [0]) * (i % 2)"]
"""


@pytest.mark.parametrize("name", ["hashed", "rows", "parts"])
def test_it_agrees_with_the_cpu(op_file, name):
    op = getattr(gradsmith.load_ops(op_file(OPS)), name)

    def results_and_gradient(device, width, index):
        gradsmith.manual_seed(0)
        x = gradsmith.randn(4, width).to(device).requires_grad_()
        indices = (2**53 + gradsmith.arange(4 * width)).view(4, width).to(device)
        results = op(x, index or indices, 2**24 + 1)
        assert all(result.device.type == device for result in results)
        return [*results, *gradsmith.autograd.grad(results[0].sum(), x)]

    for case in ((8, None), (1500, None), (5, 2**40 + 1)):
        assert difference(results_and_gradient("cuda", *case), results_and_gradient("cpu", *case)) is None
