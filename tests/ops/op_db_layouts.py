"""Runs the samples of PyTorch's op tests on rearranged inputs, and says where the results lie otherwise in memory."""

import itertools
import warnings

import torch
from agreement import is_tensor, outcome
from op_db import Foreign, tensors_in, translate

ORDERS = {
    "as drawn": lambda dims: dims,
    "last two swapped": lambda dims: [*dims[:-2], *dims[:-3:-1]],
    "second two swapped": lambda dims: [dims[0], *dims[2:0:-1], *dims[3:]],
    "reversed": lambda dims: dims[::-1],
    "channels last": lambda dims: [dims[0], *dims[2:], dims[1]],
}
MOST_SAMPLES = 16


def rearranged(value, order):
    """The same values, with the dimensions in that order in memory."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(rearranged(item, order) for item in value)
    if not is_tensor(value) or value.ndim < 2 or value.layout != torch.strided:
        return value
    dims = order(list(range(value.ndim)))
    moved = value.detach().permute(dims).contiguous().permute([dims.index(d) for d in range(value.ndim)])
    return moved.requires_grad_(value.requires_grad)


def strides(tensor):
    """A stride that is never taken could be anything."""
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1 and tensor.numel()]


def calls(entry):
    dtype = next((each for each in (torch.float32, torch.int64) if each in entry.supported_dtypes("cpu")), None)
    torch.default_generator.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        samples = list(entry.sample_inputs_func(entry, "cpu", dtype, False)) if dtype else []
    for sample in samples[:: 1 + len(samples) // MOST_SAMPLES]:
        yield from rearrangements([sample.input, *sample.args], sample.kwargs)


def rearrangements(args, keywords):
    """The first argument in each order, and then all of them."""
    for (name, order), count in itertools.product(ORDERS.items(), sorted({1, len(args)})):
        if count == 1 or (name != "as drawn" and tensors_in(args[1:])):
            yield name, [*rearranged(args[:count], order), *args[count:]], keywords


def compare(ours, theirs, calls):
    """Yields the call, our tensor and PyTorch's, for each result of each call."""
    for call in calls:
        try:
            args, keywords = translate(call[1:], {})
        except Foreign:
            continue
        found, expected = outcome(ours, *args, **keywords), outcome(theirs, *call[1], **call[2])
        if not isinstance(found, Exception) and not isinstance(expected, Exception):
            yield from ((call, *pair) for pair in zip(tensors_in(found), tensors_in(expected), strict=True))
