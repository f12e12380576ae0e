"""What cuBLAS is asked for: TF32 only where it is allowed, and 16-bit matrices as they are."""

import pytest
from on_device import counter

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
