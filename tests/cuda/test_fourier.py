import numpy
import pytest

import gradsmith as torch

TRANSFORMS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def sample(name, shape, dtype):
    generator = numpy.random.default_rng(0)
    values = generator.standard_normal(shape)
    if name not in ("rfft", "ihfft"):
        values = values + 1j * generator.standard_normal(shape)
    return values.astype(numpy.result_type(dtype, "complex64") if numpy.iscomplexobj(values) else dtype)


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
def test_a_transform_agrees_with_numpy_and_keeps_its_input(name, dtype, tolerance):
    values = sample(name, (3, 6, 5), dtype)
    x = torch.from_numpy(values).cuda()
    for dim, length in [(-1, None), (0, None), (1, 7), (1, 4), (2, 1)]:
        found = getattr(torch.fft, name)(x, length, dim).cpu().numpy()
        numpy.testing.assert_allclose(found, getattr(numpy.fft, name)(values, length, dim), atol=tolerance)
    numpy.testing.assert_array_equal(x.cpu().numpy(), values)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_has_the_gradient_of_finite_differences(name):
    x = torch.from_numpy(sample(name, (2, 4), "float64")).cuda().requires_grad_()
    assert torch.autograd.gradcheck(getattr(torch.fft, name), x)


def test_transforms_of_many_lengths_outlast_the_plans_that_are_kept():
    values = sample("fft", 80, "float64")
    x = torch.from_numpy(values).cuda()
    spectra = [torch.fft.fft(x[:length]) for length in range(1, 81)]
    for length, spectrum in enumerate(spectra, 1):
        numpy.testing.assert_allclose(spectrum.cpu().numpy(), numpy.fft.fft(values[:length]), atol=1e-12)


def test_a_transform_is_mapped_and_captured():
    smooth = torch.capture(lambda x: torch.fft.irfft(torch.vmap(torch.fft.rfft)(x) * 2))
    for turn in range(5):
        x = torch.from_numpy(sample("rfft", (3, 8), "float64") + turn).cuda()
        torch.testing.assert_close(smooth(x), x * 2)
        torch.fft.fft(x[:, : turn + 1])


def test_an_empty_batch_has_an_empty_spectrum():
    assert torch.fft.rfft(torch.zeros(0, 8, device="cuda")).shape == (0, 5)
