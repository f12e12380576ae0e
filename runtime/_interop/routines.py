"""The routines on complex tensors that come from libraries: pocketfft and LAPACK, as NumPy carries them.

The kernels `_library` and `_spectrum` call `run` with their operands' memory. Gradients are in `derivatives.yaml`.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy

_Described = tuple[int, str, Sequence[int], Sequence[int]]


def _array(address: int, name: str, shape: Sequence[int], strides: Sequence[int]) -> Any:
    dtype = numpy.dtype(name)
    if 0 in shape:
        return numpy.empty(shape, dtype)
    steps = tuple(stride * dtype.itemsize for stride in strides)
    layout = {"version": 3, "typestr": dtype.str, "shape": tuple(shape), "strides": steps, "data": (address, False)}
    return numpy.asarray(SimpleNamespace(__array_interface__=layout))


# Each takes the input, its option and the first result's shape. No transform scales.
_ROUTINES: dict[str, Callable[[Any, int, Sequence[int]], Sequence[Any]]] = {
    "fft": lambda x, dim, shape: [numpy.fft.fft(x, axis=dim)],
    "ifft": lambda x, dim, shape: [numpy.fft.ifft(x, axis=dim, norm="forward")],
    "rfft": lambda x, dim, shape: [numpy.fft.rfft(x, axis=dim)],
    "irfft": lambda x, dim, shape: [numpy.fft.irfft(x, shape[dim], dim, "forward")],
    "qr": lambda x, _, shape: numpy.linalg.qr(x, "complete" if shape[-1] == shape[-2] else "reduced"),
    "eigh": lambda x, _, shape: numpy.linalg.eigh(x),
    "svd": lambda x, is_full, shape: numpy.linalg.svd(x, bool(is_full)),
    "slogdet": lambda x, _, shape: numpy.linalg.slogdet(x),
}


def run(routine: str, option: int, given: _Described, described: Sequence[_Described]) -> None:
    """A factorisation that does not converge gives NaN, which its caller reports."""
    results = [_array(*each) for each in described]
    if not any(result.size for result in results):
        return
    try:
        with numpy.errstate(all="ignore"):
            found = _ROUTINES[routine](_array(*given), option, results[0].shape)
    except numpy.linalg.LinAlgError:
        found = [numpy.nan] * len(results)
    for result, values in zip(results, found, strict=False):
        result[...] = values
