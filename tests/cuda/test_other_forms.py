"""The narrow and complex dtypes, autocast and vmap give on the card what they give on the CPU."""

import pytest

import gradsmith as torch

F = torch.nn.functional


def assert_as_on_the_cpu(program, x, tolerance):
    found = []
    for device in ("cuda", "cpu"):
        given = x.to(device).detach().requires_grad_(x.is_floating_point() or x.is_complex())
        results = list(program(given))
        if given.requires_grad:
            results += torch.autograd.grad(results, given, [each.detach() for each in results])
        assert all(each.device.type == device for each in results)
        found.append([each.detach().cpu() for each in results])
    for on_card, on_cpu in zip(*found, strict=True):
        assert on_card.dtype is on_cpu.dtype
        assert on_card.cdouble().allclose(on_cpu.cdouble(), tolerance, tolerance * float(on_cpu.cdouble().abs().max()))


def values(dtype):
    torch.manual_seed(0)
    return torch.randn(5, 36, dtype=dtype) if dtype.is_complex else (3 * torch.randn(5, 36)).to(dtype)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_floats(dtype):
    def program(x):
        return x.tanh() * x[0], x.softmax(1), x.sum(0), x @ x.t() / 64, x[[3, 1]], x.cumsum(1), x.float()

    assert_as_on_the_cpu(program, values(dtype), 2 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16])
def test_narrow_integers(dtype):
    assert_as_on_the_cpu(lambda x: (x * 100, x.sum(1), x[[3, 1]], x.max(1).values, x.flip(0)), values(dtype), 0)


def test_complex_numbers():
    def program(z):
        return z * z.conj() + 2j, z @ z.mH, z.abs(), z[[3, 1]].sum(0), torch.fft.irfft(torch.fft.fft(z))

    assert_as_on_the_cpu(program, values(torch.complex64), 1e-4)


def test_vmap():
    def program(x):
        gradient = torch.func.grad(lambda weight, row: (weight @ row).softmax(0)[1])
        return torch.vmap(gradient, (None, 0))(x / 9, x), torch.vmap(lambda row: row.flip(0).cumsum(0))(x)

    assert_as_on_the_cpu(program, values(torch.float32), 1e-4)


def test_autocast_keeps_to_its_device():
    x = values(torch.float32)
    with torch.autocast("cuda"):
        y = F.linear(x.cuda(), x.cuda())
        assert [each.dtype for each in (y, y.softmax(0), F.linear(x, x))] == [
            torch.float16,
            torch.float32,
            torch.float32,
        ]
