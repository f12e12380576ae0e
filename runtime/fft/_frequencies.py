"""The frequencies of a transform's bins, and their order."""

from collections.abc import Sequence
from typing import Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op


def _frequencies(bins: Tensor, period: float, dtype: _dtypes.dtype | None, requires_grad: bool) -> Tensor:
    if dtype is not None and not dtype._has_gradients:
        raise RuntimeError(f"frequencies need a floating point or complex dtype, not {dtype}")
    return (bins.double() / period).to(dtype or _C.get_default_dtype()).requires_grad_(requires_grad)


@like_an_op
def fftfreq(
    n: int, d: float = 1.0, *, dtype: _dtypes.dtype | None = None, requires_grad: bool = False, **options: Any
) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    return _frequencies(ifftshift(_ops.arange(-(n // 2), (n + 1) // 2, **options)), n * d, dtype, requires_grad)


@like_an_op
def rfftfreq(
    n: int, d: float = 1.0, *, dtype: _dtypes.dtype | None = None, requires_grad: bool = False, **options: Any
) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(_ops.arange(n // 2 + 1, **options), n * d, dtype, requires_grad)


def _shift(input: Tensor, dim: int | Sequence[int] | None, direction: int) -> Tensor:
    dims = range(input.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    return input.roll([direction * (input.size(each) // 2) for each in dims], list(dims)) if dims else input.clone()


def fftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Moves the bin of frequency zero to the middle."""
    return _shift(input, dim, 1)


def ifftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shift(input, dim, -1)
