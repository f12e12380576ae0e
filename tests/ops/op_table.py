"""The built-in ops, each one's counterpart in PyTorch, and how to call either on a sample."""

import zlib

import numpy as np
import pytest
import torch
from agreement import describe, outcome

import gradsmith
from gradsmith.compiler.emit.bindings import api_of
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import Constant, Dense, samples_of, takes_real_samples
from gradsmith.compiler.semantics.library import load_library

LIBRARY = load_library(None)
OPS = list(filter(takes_real_samples, LIBRARY.ops.values()))
F = torch.nn.functional


def api(op):
    return api_of(LIBRARY.overloads[op.name])


PUBLIC = [op for op in OPS if api(op)]
# An op's counterpart has its name, and takes its arguments in its order, unless it is listed here.
REFERENCES = {
    "log_sigmoid": F.logsigmoid,
    "l1_loss": lambda x, target, reduction: F.l1_loss(x, target, reduction=reduction),
    "mse_loss": lambda x, target, reduction: F.mse_loss(x, target, reduction=reduction),
    "nll_loss": lambda x, target, weight, reduction, ignored: F.nll_loss(
        x, target, weight, reduction=reduction, ignore_index=ignored
    ),
    "cross_entropy_loss": lambda x, target, weight, reduction, ignored, smoothing: F.cross_entropy(
        x, target, weight, reduction=reduction, ignore_index=ignored, label_smoothing=smoothing
    ),
    "scatter": lambda *args, reduce: torch.scatter(*args, **({"reduce": reduce} if reduce else {})),
    "scatter_": lambda *args, reduce: torch.Tensor.scatter_(*args, **({"reduce": reduce} if reduce else {})),
    "eye": lambda n, m, dtype: torch.eye(n, n if m is None else m, dtype=dtype),
}


def over(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.full_name)


def reference_of(op):
    owner = torch if "function" in api(op) else torch.Tensor if "method" in api(op) else F
    return REFERENCES.get(op.name) or getattr(owner, op.name, None)


def function_of(library, op):
    if library is torch and reference_of(op) is None:
        pytest.fail(f"PyTorch has no '{op.name}'; add its counterpart to op_table.REFERENCES", pytrace=False)
    return reference_of(op) if library is torch else getattr(gradsmith._ops, op.name)


def generator_for(op):
    return np.random.default_rng(zlib.crc32(op.full_name.encode()))


def samples(op):
    return samples_of(op, generator_for(op))


def map_arrays(sample, change):
    """The sample with `change(name, array)` for each array."""

    def visit(name, value):
        if isinstance(value, list):
            return [visit(name, item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        changed = change(name, value)
        return np.asarray(changed).view(type(value)) if isinstance(changed, np.ndarray | np.generic) else changed

    return {name: visit(name, value) for name, value in sample.items()}


def map_floats(sample, change):
    """Leaves masks and indices alone."""
    return map_arrays(sample, lambda name, array: change(name, array) if array.dtype.kind == "f" else array)


def flattened(values):
    return [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]


def arrays_in(sample):
    return [value for value in flattened(sample.values()) if isinstance(value, np.ndarray)]


def contiguous(array):
    return np.array(array, order="C")


def transposed(array):
    return np.array(array, order="F")


def strided(array):
    """Every other element of a larger array, from an offset that is not aligned for vectors."""
    whole = np.ones([2 * size + 1 for size in array.shape], array.dtype)
    part = whole[(*[slice(1, None, 2)] * array.ndim, ...)]
    part[...] = array
    return part


def expanded(array):
    """The first slice, repeated by a stride of 0."""
    array = contiguous(array)
    return np.lib.stride_tricks.as_strided(array, strides=(0, *array.strides[1:])) if array.ndim else array


def arguments_for(library, op, sample, layout=contiguous):
    """Fresh tensors, so that an op may write into them."""
    arguments = map_arrays(sample, lambda _, a: library.from_numpy((contiguous if isinstance(a, Dense) else layout)(a)))
    for parameter in op.signature.parameters:
        if parameter.type is Type.DTYPE and sample[parameter.name] is not None:
            arguments[parameter.name] = getattr(library, sample[parameter.name])
    return arguments


def differentiable_inputs(op, sample, arguments):
    """The tensors among `arguments` that may require grad."""
    allowed = [name for name in sample if name not in op.declaration.non_differentiable]
    pairs = zip(flattened(sample[n] for n in allowed), flattened(arguments[n] for n in allowed), strict=True)
    return [t for a, t in pairs if isinstance(a, np.ndarray) and a.dtype.kind == "f" and not isinstance(a, Constant)]


def call(library, op, arguments, function=None):
    parameters = op.signature.parameters
    if any(parameter.type is Type.GENERATOR for parameter in parameters):
        (torch.default_generator if library is torch else gradsmith).manual_seed(7)
    positional = [arguments[p.name] for p in parameters if not p.keyword_only]
    keywords = {p.name: arguments[p.name] for p in parameters if p.keyword_only}
    result = (function or function_of(library, op))(*positional, **keywords)
    return result.detach().zero_() if "empty" in op.name.split("_") else result


def run(library, op, sample, layout=contiguous):
    return outcome(call, library, op, arguments_for(library, op, sample, layout))


def label(sample):
    return ", ".join(f"{name}={describe(value)}" for name, value in sample.items())


def report(problems):
    """Fails with all that was found, rather than with the first."""
    problems = list(dict.fromkeys(filter(None, problems)))
    if problems:
        pytest.fail(f"{len(problems)} problem(s):\n" + "\n".join(problems[:200]), pytrace=False)
