"""Runs the samples of PyTorch's own op tests in both libraries, and says where they part."""

import copy
import functools
import random
import types
import warnings
from dataclasses import dataclass, field

import numpy as np
import torch
from agreement import TOLERANCES, describe, difference, dtype_name, is_tensor, outcome
from op_db_exceptions import BETTER_REFERENCES, MOST_ELEMENTS, ON_EITHER_LIBRARY, canonical, prepared

import gradsmith

DTYPES = (torch.float64, torch.float32, torch.int64, torch.bool)
FLOAT64_TOLERANCE = (1e-7, 1e-7)  # PyTorch's own


@dataclass
class Verdict:
    compared: int = 0
    wrong: list = field(default_factory=list)
    refused: list = field(default_factory=list)

    @property
    def agrees(self):
        return self.compared > 0 and not self.wrong and not self.refused


def entries():
    from torch.testing._internal.common_methods_invocations import op_db

    return [_amended(entry) for entry in op_db]


def _amended(entry):
    amended, samples = copy.copy(entry), entry.sample_inputs_func
    amended.op = (BETTER_REFERENCES | ON_EITHER_LIBRARY).get(entry.full_name, entry.op)
    if most := MOST_ELEMENTS.get(entry.full_name):
        amended.sample_inputs_func = lambda *args: (each for each in samples(*args) if each.input.numel() <= most)
    return amended


def _seeded(function, *args, **keywords):
    gradsmith.manual_seed(42)
    return function(*args, **keywords)


def _with_gradsmith(function):
    """One of PyTorch's test wrappers, with the name `torch` in it, and in those that it calls, bound to gradsmith."""
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(names.get(name), types.FunctionType) and names[name].__module__ == function.__module__:
            names[name] = _with_gradsmith(names[name])
    names |= {"torch": gradsmith, "wrapper_set_seed": _seeded}
    return types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def counterpart(entry):
    """Our function for an entry, or None."""
    found = outcome(functools.reduce, getattr, entry.name.split("."), gradsmith)
    for name in (entry.name, f"{entry.name}_"):
        if isinstance(found, AttributeError) or not callable(found):
            found = outcome(getattr, gradsmith.Tensor, name)
    if entry.name in ON_EITHER_LIBRARY:
        return entry.op
    if isinstance(found, AttributeError):
        return None
    if isinstance(entry.op, types.FunctionType) and entry.op.__module__.startswith("torch.testing"):
        return _with_gradsmith(entry.op)
    return found


def tensors_in(value):
    if isinstance(value, list | tuple | dict):
        return [t for item in (value.values() if isinstance(value, dict) else value) for t in tensors_in(item)]
    return [value] if is_tensor(value) else []


class Foreign(Exception):
    """A sample holds a sparse tensor, or something outside our dtypes."""


def is_ours(constant):
    """A dtype is ours if a tensor can be made of it, so that a new one is sampled without an edit here."""
    ours = getattr(gradsmith, dtype_name(constant), None)
    if isinstance(constant, torch.dtype) and ours is not None:
        return is_tensor(outcome(gradsmith.empty, 0, dtype=ours))
    return ours is not None


def translate(value, made):
    """With the same strides and storage offsets. `made` keeps a tensor that appears twice one tensor."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            raise Foreign
        if id(value) not in made:
            translate(value.dtype, made)
            made_for, value = value, value.resolve_conj().resolve_neg()
            memory = value.detach().as_strided((value.untyped_storage().nbytes() // value.itemsize,), (1,), 0)
            twin = gradsmith.from_dlpack(memory.clone())
            view = twin.as_strided(value.shape, value.stride(), value.storage_offset())
            return made.setdefault(id(made_for), view.detach().requires_grad_(value.requires_grad))
        return made[id(value)]
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        if not is_ours(value):
            raise Foreign
        return getattr(gradsmith, dtype_name(value))
    if isinstance(value, dict):
        return {key: translate(item, made) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(translate(item, made) for item in value)
    if isinstance(value, torch.nn.PairwiseDistance):
        return functools.partial(gradsmith.nn.functional.pairwise_distance, p=value.norm, eps=value.eps)
    return str(value) if isinstance(value, torch.device) else value


def _gradients(library, results, inputs):
    rng = np.random.default_rng(0)
    outputs = [each for each in tensors_in(results) if each.is_floating_point()]
    pairs = [(each, library.tensor(rng.uniform(0.5, 1.5, each.shape), dtype=each.dtype)) for each in outputs]
    pairs = [pair for pair in pairs if pair[0].requires_grad]
    found = [None] * len(inputs)
    if pairs and inputs:
        tensors, weights = zip(*pairs, strict=True)
        found = library.autograd.grad(tensors, inputs, weights, allow_unused=True)
    return [library.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True)]


def _run(library, entry, function, args, keywords):
    results = canonical(library, entry, function(*args, **keywords), args, keywords)
    inputs = [each for each in dict.fromkeys(tensors_in([args, keywords])) if each.requires_grad]
    return results, outcome(_gradients, library, results, inputs) if entry.supports_autograd else []


def _widened(value, rounding):
    """In float64, with each element moved up or down by the fraction `rounding`."""
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        signs = torch.tensor(np.random.default_rng(0).choice([-1.0, 1.0], value.shape))
        return (value.detach().double() * (1 + rounding * signs)).requires_grad_(value.requires_grad)
    if isinstance(value, dict):
        return {key: _widened(item, rounding) for key, item in value.items()}
    return [_widened(item, rounding) for item in value] if isinstance(value, list | tuple) else value


def _is_as_accurate(ours, theirs, exact, nudged):
    """Where float32 cancels, PyTorch's own result is off by more than its tolerance, and float64 has to judge.

    Our error may then be four times what one rounding of the inputs does to the result, but never more than 1e-4 of
    the largest element. PyTorch's own error has no say, because it depends on the CPU.
    """
    rtol, atol = TOLERANCES["float32"]
    for tensors in zip(*map(tensors_in, (ours, theirs, exact, nudged)), strict=True):
        if difference(*tensors[:2], (rtol, atol)):
            a, b, truth, moved = (each.numpy(force=True) for each in tensors)
            if (a.dtype, a.shape) != (b.dtype, truth.shape) or a.dtype.kind != "f":
                return False
            unavoidable = abs(moved - truth).max()
            largest = abs(truth).max()
            if not abs(a - truth).max() <= min(max(4 * unavoidable, atol + rtol * largest), atol + 1e-4 * largest):
                return False
    return True


def _compare(entry, function, sample, dtype, verdict):
    args, keywords = (prepared(entry, sample.input), *sample.args), sample.kwargs
    try:
        our_args, our_keywords = translate([args, keywords], {})
    except Foreign:
        return
    theirs = outcome(_run, torch, entry, entry.op, args, keywords)
    if isinstance(theirs, Exception):
        return
    ours = outcome(_run, gradsmith, entry, function, our_args, our_keywords)
    narrow = any(each.dtype in (torch.float32, torch.complex64) for each in tensors_in([args, keywords, theirs]))
    tolerance = TOLERANCES["float32"] if narrow else FLOAT64_TOLERANCE
    verdict.compared += 1
    for part, name in enumerate(("value", "gradient")):
        found = ours if isinstance(ours, Exception) else ours[part]
        problem = None if isinstance(theirs[part], Exception) else difference(found, theirs[part], tolerance)
        if problem and narrow and not isinstance(found, Exception):
            wide = [_run(torch, entry, entry.op, *_widened([args, keywords], by))[part] for by in (0, 2**-24)]
            problem = None if _is_as_accurate(found, theirs[part], *wide) else problem
        if problem:
            call = f"{describe(args)} { {key: describe(value) for key, value in keywords.items()} }"
            problems = verdict.refused if isinstance(found, Exception) else verdict.wrong
            problems.append(f"{dtype_name(dtype)} {name} of {call}: {problem}")
            return


def judge(entry, function):
    verdict = Verdict()
    for dtype in (each for each in DTYPES if each in entry.supported_dtypes("cpu")):
        torch.default_generator.manual_seed(0)
        random.seed(0)
        np.random.seed(0)
        tracked = (
            entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu") and dtype.is_floating_point
        )
        with warnings.catch_warnings(action="ignore"):
            for sample in entry.sample_inputs_func(entry, "cpu", dtype, tracked):
                _compare(entry, function, sample, dtype, verdict)
    return verdict
