"""Decides whether gradsmith and PyTorch did the same thing: in value, dtype, shape or exception type."""

import warnings

import numpy as np
import torch

import gradsmith

DTYPES = ("bool", "uint8", "int32", "int64", "float32", "float64")
# Relative and absolute. Those for float32 are PyTorch's own.
TOLERANCES = {"float32": (1.3e-6, 1e-5), "float64": (1e-10, 1e-11)}


def outcome(function, *args, **keywords):
    """The result, or the exception. A NameError is a mistake in the program, so no library's outcome."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args, **keywords)
    except NameError:
        raise
    except Exception as error:
        return error


def dtype_name(dtype):
    return str(dtype).rpartition(".")[2]


def is_tensor(value):
    return isinstance(value, gradsmith.Tensor | torch.Tensor)


def describe(value):
    if is_tensor(value):
        return f"{dtype_name(value.dtype)}{list(value.shape)}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return f"{type(value).__name__}({str(value)[:90]!r})" if isinstance(value, Exception) else repr(value)


def mismatches(ours, theirs, tolerance=None):
    """Which elements of two arrays differ. NaN matches only NaN, and an infinity only itself."""
    if ours.dtype.kind not in "fc":
        return ours != theirs
    rtol, atol = tolerance or TOLERANCES[ours.real.dtype.name]
    with np.errstate(all="ignore"):
        return ~np.isclose(ours, theirs, rtol, atol, equal_nan=True)


def _unlike(ours, theirs):
    return f"{describe(ours)}, not {describe(theirs)}"


def difference(ours, theirs, tolerance=None, ignored=False):
    """A sentence, or None if the two outcomes agree in all but the `ignored` elements."""
    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        # A subclass will do, such as NotImplementedError for RuntimeError: a handler for PyTorch's error catches it.
        return None if isinstance(theirs, Exception) and isinstance(ours, type(theirs)) else _unlike(ours, theirs)
    if isinstance(theirs, list | tuple):
        if not isinstance(ours, list | tuple) or len(ours) != len(theirs):
            return _unlike(ours, theirs)
        found = (difference(a, b, tolerance, ignored) for a, b in zip(ours, theirs, strict=True))
        return next(filter(None, found), None)
    if isinstance(theirs, torch.dtype | gradsmith.dtype):
        return None if dtype_name(ours) == dtype_name(theirs) else _unlike(ours, theirs)
    if not is_tensor(ours) or not is_tensor(theirs):
        return None if type(ours) is type(theirs) and ours == theirs else _unlike(ours, theirs)
    if dtype_name(ours.dtype) == dtype_name(theirs.dtype) and ours.is_floating_point() and ours.itemsize == 2:
        ours, theirs = ours.float(), theirs.float()
    left, right = ours.numpy(force=True), theirs.numpy(force=True)
    if (left.dtype, left.shape) != (right.dtype, right.shape):
        return _unlike(ours, theirs)
    wrong = mismatches(left, right, tolerance) & ~np.asarray(ignored)
    if not wrong.any():
        return None
    places = np.flatnonzero(wrong)[:6].tolist()
    return f"{wrong.sum()} elements differ; at {places}: {left[wrong][:6].tolist()}, not {right[wrong][:6].tolist()}"


def assert_same_results(program, tolerance=(1e-8, 1e-10)):
    """Runs `program(library)` with each library, from the same seed and in float64. Neither may raise."""
    results = []
    for library in (gradsmith, torch):
        library.manual_seed(0)
        library.set_default_dtype(library.float64)
        try:
            with warnings.catch_warnings(action="ignore"):
                results.append(program(library))
        finally:
            library.set_default_dtype(library.float32)
    for position, (ours, theirs) in enumerate(zip(*results, strict=True)):
        assert (found := difference(ours, theirs, tolerance)) is None, f"result {position}: {found}"


def assert_agree(program, tolerance=None):
    """Runs `program(library)` with each library."""
    ours, theirs = outcome(program, gradsmith), outcome(program, torch)
    is_misspelt = isinstance(theirs, AttributeError) and getattr(theirs, "obj", None) is torch
    assert not is_misspelt, theirs
    found = difference(ours, theirs, tolerance)
    assert found is None, found
