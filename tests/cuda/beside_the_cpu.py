"""Runs one function of tensors on the card and on the CPU, and compares the results and the gradients."""

from agreement import difference

import gradsmith as torch


def moved(tensor, device):
    """With its strides and its offset, so that it is no better aligned than it was."""
    return tensor._whole_storage().to(device).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def results_and_gradients(function, tensors, device, order):
    inputs = [moved(tensor, device).detach().requires_grad_(tensor.is_floating_point()) for tensor in tensors]
    results = function(*inputs)
    found = results = [results] if isinstance(results, torch.Tensor) else list(results)
    for left in reversed(range(order)):
        results = [each for each in results if each is not None and each.requires_grad]
        generator = torch.Generator().manual_seed(left)
        weights = [torch.randn(each.shape, generator=generator).to(device, each.dtype) for each in results]
        wanted = [each for each in inputs if each.requires_grad]
        results = torch.autograd.grad(results, wanted, weights, create_graph=left > 0, allow_unused=True)
        found = [*found, *results]
    assert all(each is None or each.device.type == device for each in found)
    return found


def assert_agrees(function, *tensors, order=1, tolerance=None):
    ours, expected = (results_and_gradients(function, tensors, device, order) for device in ("cuda", "cpu"))
    assert difference(ours, expected, tolerance) is None


def drawn(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(hash(shape) % 2**32)
    return torch.randn(shape, dtype=torch.float64, generator=generator).to(dtype)
