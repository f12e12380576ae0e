"""What cuBLAS is asked for: TF32 only where it is allowed, and 16-bit matrices as they are."""

import pytest
from beside_the_cpu import drawn
from on_device import cost, counter

import gradsmith as torch


@pytest.mark.parametrize(
    "allow",
    [
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: torch.set_float32_matmul_precision("high"),
    ],
)
def test_tf32_is_used_only_once_it_is_allowed(allow):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this card has no TF32")
    x, unit = torch.full((128, 128), 1 + 2**-15, device="cuda"), torch.eye(128, device="cuda")
    assert torch.equal(x @ unit, x)
    allow()
    try:
        assert (x @ unit == 1).all() and torch.equal(x.double() @ unit.double(), x.double())
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_matrices_are_multiplied_with_no_wider_copy(dtype):
    torch.manual_seed(0)
    a, b = torch.randn(2, 3, 20, 20).to(dtype)
    left, right = a.cuda(), b.cuda().mT
    launches, products = counter("launches"), counter("products")
    found = left @ right
    assert (counter("launches"), counter("products")) == (launches, products + 1)
    assert torch.allclose(found.cpu().double(), a.double() @ b.double().mT, torch.finfo(dtype).eps, 1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("turned", [(False, False), (False, True), (True, False), (True, True)])
def test_a_bias_is_added_inside_the_product(turned, dtype):
    bias, a, b = (drawn(*shape).mul(2).round() for shape in [(6,), (5, 4), (4, 6)])
    left, right = (
        each.T.contiguous().to("cuda", dtype).T if turns else each.to("cuda", dtype)
        for each, turns in zip((a, b), turned, strict=True)
    )
    added = bias.to("cuda", dtype)
    assert torch.equal(torch.addmm(added, left, right).cpu().double(), torch.addmm(bias, a, b))
    descriptors = counter("descriptors", "libcublas.so.12")
    with cost() as spent:
        torch.addmm(added, left, right)
    assert spent.calls == 1 and counter("descriptors", "libcublas.so.12") == descriptors


@pytest.mark.parametrize("trouble", ["choosing", "running", "alignment"])
def test_a_bias_is_copied_first_where_the_epilogue_cannot_add_it(trouble, monkeypatch):
    monkeypatch.setenv("STAND_IN_REFUSES", trouble)
    bias, a, b = drawn(7), drawn(5, 4), drawn(4, 6)
    part = slice(1, 7) if trouble == "alignment" else slice(6)
    operands = bias.cuda()[part], a.cuda(), b.cuda()
    assert torch.allclose(torch.addmm(*operands).cpu(), torch.addmm(bias[part], a, b))
    with cost() as spent:
        torch.addmm(*operands)
    assert spent.calls == 2
