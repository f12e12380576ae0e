"""Functions that `linalg` or `arange` has replaced, and that older programs still call."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from gradsmith import _C, _dtypes, _ops, linalg
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op


def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """For each element of a vector, a row of `N` powers, which by default fall to the power 0."""
    if x.ndim != 1 or (N is not None and N < 0):
        raise RuntimeError(f"vander takes a vector and an N that is not negative, not {list(x.shape)} and {N}")
    count = len(x) if N is None else N
    powers = linalg.vander(x, N=max(count, 2))[:, :count]
    return powers.contiguous() if increasing else powers.flip(1)


@like_an_op
def range(start: float, end: float, step: float = 1, *, dtype: _dtypes.dtype | None = None, **options: Any) -> Tensor:
    """`arange`, with the end included."""
    warnings.warn("range is deprecated, since it includes its end; use arange", stacklevel=3)
    if not step or not 0 <= (end - start) / step < math.inf:
        raise RuntimeError(f"range: steps of {step} do not lead from {start} to {end}")
    stop = start + step * (int((end - start) / step) + 0.5)
    requires_grad = options.pop("requires_grad", False)
    values = _ops.arange(start, stop, step, dtype=_dtypes.float64, **options)
    return values.to(dtype or _C.get_default_dtype()).requires_grad_(requires_grad)


@like_an_op
def frobenius_norm(input: Tensor, dim: int | Sequence[int], keepdim: bool = False) -> Tensor:
    """The 2-norm over one or two dimensions."""
    return linalg.norm(input, None, dim, keepdim)


@like_an_op
def nuclear_norm(input: Tensor, dim: Sequence[int] | bool = (-2, -1), keepdim: bool = False) -> Tensor:
    """The sum of the singular values. With no `dim`, the second argument is `keepdim`."""
    return linalg.matrix_norm(input, "nuc", *(((-2, -1), dim) if isinstance(dim, bool) else (dim, keepdim)))


def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.is_signed
