"""Users' ops take 16-bit floats, complex numbers and vmap with no change to their entries."""

import pytest
import torch

import gradsmith

pytestmark = pytest.mark.xdist_group("other forms")
ENTRIES = """
- name: swish_gate(Tensor x, Tensor y) -> Tensor
  forward: x * sigmoid(x) * y + exp(-y * y)

- name: written(Tensor x) -> Tensor
  forward: x * x
  x: 2 * grad * x

- name: centred(Tensor x, Tensor y) -> Tensor
  kind: rowwise
  forward: x * y - mean(x * y)

- name: kernel_sum(Tensor x, Tensor y) -> Tensor
  forward[i]: sum(j, exp(-(x[i] - y[j]) ** 2))
"""
REFERENCES = {
    "swish_gate": lambda x, y: x * x.sigmoid() * y + (-y * y).exp(),
    "centred": lambda x, y: x * y - (x * y).mean(-1, keepdim=True),
    "kernel_sum": lambda x, y: (-((x[:, None] - y) ** 2)).exp().sum(1),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (made := tmp_path_factory.mktemp("forms") / "ops.yaml").write_text(ENTRIES)
    return made


def with_gradients(T, function, x, y):
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    result = function(x, y)
    return result, *T.autograd.grad(result, (x, y), y.detach())


@pytest.mark.parametrize("T", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", REFERENCES)
def test_16_bit_results_are_rounded_once(path, T, dtype, name):
    op = getattr((gradsmith.load_ops if T is gradsmith else gradsmith.load_torch_ops)(path), name)
    T.manual_seed(0)
    x, y = T.randn(2, 300).to(getattr(T, dtype))
    for found, exact in zip(
        with_gradients(T, op, x, y), with_gradients(T, REFERENCES[name], x.double(), y.double()), strict=True
    ):
        assert found.dtype == x.dtype
        assert found.double().allclose(exact, T.finfo(x.dtype).eps, 1e-4)


@pytest.mark.parametrize("name", REFERENCES)
def test_vmap_gives_each_sample_its_results_and_gradients(path, name):
    x, y = gradsmith.randn(4, 7, dtype=gradsmith.float64), gradsmith.randn(7, dtype=gradsmith.float64)
    op = getattr(gradsmith.load_ops(path), name)
    found = gradsmith.vmap(lambda row: with_gradients(gradsmith, op, row, y))(x)
    for at, row in enumerate(x):
        for batch, expected in zip(found, with_gradients(gradsmith, REFERENCES[name], row, y), strict=True):
            assert batch[at].allclose(expected)


@pytest.mark.parametrize("name", ["swish_gate", "centred"])
def test_complex_gradients_are_conjugated(path, name):
    x, y = torch.randn(2, 5, dtype=torch.complex128)
    ours = with_gradients(gradsmith, getattr(gradsmith.load_ops(path), name), *map(gradsmith.from_dlpack, (x, y)))
    for found, expected in zip(ours, with_gradients(torch, REFERENCES[name], x, y), strict=True):
        assert torch.from_dlpack(found.detach()).allclose(expected)


def test_a_written_gradient_is_never_used_or_ignored_on_complex_numbers(path):
    z = gradsmith.tensor([1j])
    assert gradsmith.load_ops(path).written(z).tolist() == [-1]
    with pytest.raises(NotImplementedError, match="written gradients"):
        gradsmith.load_ops(path).written(z.requires_grad_())
