"""The eighteen transforms: six kinds, along one, two or any number of dimensions."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from gradsmith import _C, _ops
from gradsmith._autocast import widened
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import distinct_dims

_Sizes = Sequence[int] | int | None
_RealSide = Literal["neither", "input", "result"]
_Function = Callable[..., Tensor]


def _dims_and_lengths(name: str, input: Tensor, s: _Sizes, dim: _Sizes, real: _RealSide) -> tuple[list[int], list[int]]:
    """The dimensions count from the end."""
    s = [s] if isinstance(s, int) else s
    if dim is None:
        dim = range(-(input.ndim if s is None else len(s)), 0)
    dims = [each - input.ndim for each in distinct_dims([dim] if isinstance(dim, int) else dim, input.ndim)]
    if (s is not None and len(s) != len(dims)) or (dims and not input.ndim) or not (dims or real == "neither"):
        raise RuntimeError(f"{name}: it needs a dimension to transform, and `s` one length for each of `dim`")
    own = [input.shape[each] for each in dims]
    if real == "result":
        own[-1] = 2 * (own[-1] - 1)
    lengths = own if s is None else [size if given == -1 else given for size, given in zip(own, s, strict=True)]
    if min(lengths, default=1) < 1:
        raise RuntimeError(f"{name}: Invalid number of data points ({min(lengths)}) specified")
    return dims, lengths


def _transform(
    name: str, real: _RealSide, inverse: bool, input: Tensor, s: _Sizes, dim: _Sizes, norm: str | None
) -> Tensor:
    powers = {None: inverse, "backward": inverse, "ortho": 0.5, "forward": not inverse}
    if norm not in powers:
        raise RuntimeError(f"{name}: Invalid normalization mode: {norm!r}")
    if real == "input" and input.is_complex():
        raise RuntimeError(f"{name} expects a real input tensor, but got {input.dtype}")
    input = widened(input)
    if input.is_floating_point() and input.itemsize < 4:
        raise RuntimeError(f"{name}: Unsupported dtype {input.dtype}; convert it with float()")
    dims, lengths = _dims_and_lengths(name, input, s, dim, real)
    x = input if input.dtype._has_gradients else input.to(_C.get_default_dtype())
    for each, length in zip(dims, lengths, strict=True):
        wanted = length // 2 + 1 if real == "result" and each == dims[-1] else length
        x = x if x.shape[each] == wanted else _ops._pad_along(x, each, 0, wanted - x.shape[each], 0)
    # The Hermitian pair are the real pair, run on conjugates in the other direction.
    is_mirrored = real == ("input" if inverse else "result")
    if real == "input":
        x = _ops._complex_half_spectrum(x, dims[-1])
        x = _ops._conjugate(x) if is_mirrored else x
    x = x.to(x.dtype.to_complex())
    for each in dims if real == "neither" else dims[:-1]:
        x = _ops._complex_transform(x, each, inverse)
    if real == "result":
        x = _ops._complex_signal(_ops._conjugate(x) if is_mirrored else x, dims[-1], lengths[-1])
    return _ops._scaled(x, math.prod(lengths) ** -float(powers[norm]))


def _family(name: str, real: _RealSide, inverse: bool, what: str) -> tuple[_Function, _Function, _Function]:
    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        return _transform(name, real, inverse, input, 0 if n == -1 else n, dim, norm)

    def two(input: Tensor, s: _Sizes = None, dim: _Sizes = (-2, -1), norm: str | None = None) -> Tensor:
        return _transform(f"{name}2", real, inverse, input, s, dim, norm)

    def many(input: Tensor, s: _Sizes = None, dim: _Sizes = None, norm: str | None = None) -> Tensor:
        return _transform(f"{name}n", real, inverse, input, s, dim, norm)

    made: list[Any] = [one, two, many]
    for function, suffix, where in zip(made, ("", "2", "n"), ("one dimension", "two", "several"), strict=True):
        function.__name__ = function.__qualname__ = name + suffix
        function.__doc__ = f"{what}, along {where}."
    return like_an_op(one), like_an_op(two), like_an_op(many)


fft, fft2, fftn = _family("fft", "neither", False, "The Fourier transform")
ifft, ifft2, ifftn = _family("ifft", "neither", True, "The inverse Fourier transform")
rfft, rfft2, rfftn = _family("rfft", "input", False, "The half spectrum of a real signal")
irfft, irfft2, irfftn = _family("irfft", "result", True, "The real signal of a half spectrum")
hfft, hfft2, hfftn = _family("hfft", "result", False, "The real spectrum of half a Hermitian signal")
ihfft, ihfft2, ihfftn = _family("ihfft", "input", True, "Half the Hermitian signal of a real spectrum")
