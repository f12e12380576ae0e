"""Elementwise functions that are others under a new name or argument order, and factories made with them."""

import math
from collections.abc import Sequence
from typing import Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.spellings import also_spelled


def fill(input: Tensor, value: Tensor | float) -> Tensor:
    """The out-of-place form of `fill_`."""
    return input.clone().fill_(value)


@also_spelled
@like_an_op
def float_power(input: Tensor | float, exponent: Tensor | float) -> Tensor:
    """`pow`, in float64 or complex128."""
    is_complex = any(
        each.is_complex() if isinstance(each, Tensor) else isinstance(each, complex) for each in (input, exponent)
    )
    base, power = (
        each.to(_dtypes.complex128 if is_complex else _dtypes.float64) if isinstance(each, Tensor) else each
        for each in (input, exponent)
    )
    return _ops.pow(base, power)


@like_an_op
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, 1 above it, and `values` at it."""
    if input.dtype is not values.dtype:
        raise RuntimeError(f"heaviside needs tensors of one dtype, but got {input.dtype} and {values.dtype}")
    return _ops._heaviside(input, values)


@like_an_op
def polygamma(n: int, input: Tensor) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return _ops._polygamma(input, n)


def polygamma_of(input: Tensor, n: int) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return _ops._polygamma(input, n)


@like_an_op
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    return _ops._multivariate_log_gamma(input, p)


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


def scalar_tensor(s: float, **options: Any) -> Tensor:
    """A tensor with no dimensions, by default of the default float dtype."""
    return _ops.full((), s, **{**options, "dtype": options.get("dtype") or _C.get_default_dtype()})


def empty_strided(size: Sequence[int], stride: Sequence[int], *, requires_grad: bool = False, **options: Any) -> Tensor:
    """A tensor with these strides, whose elements are not set."""
    span = 0 if 0 in size else 1 + sum((count - 1) * step for count, step in zip(size, stride, strict=False))
    return _ops.empty(span, **options).as_strided(size, stride).detach().requires_grad_(requires_grad)


def new_empty_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    """`empty_strided`, by default of the input's dtype and on its device."""
    given = {name: value for name, value in options.items() if value is not None}
    return empty_strided(size, stride, **{"dtype": input.dtype, "device": input.device, **given})


def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Any) -> Tensor:
    """A tensor whose dimensions lie in memory in this order, outermost first, and whose elements are not set."""
    order = list(physical_layout)
    if sorted(order) != list(range(len(size))):
        raise RuntimeError(f"empty_permuted: {order} does not name each of {len(size)} dimensions once")
    strides = [math.prod(max(size[inner], 1) for inner in order[order.index(dim) + 1 :]) for dim in range(len(size))]
    return empty_strided(size, strides, **options)


def _made(values: Tensor, dtype: _dtypes.dtype | None, requires_grad: bool) -> Tensor:
    return values.to(dtype or _C.get_default_dtype()).requires_grad_(requires_grad)


@like_an_op
def logspace(
    start: float,
    end: float,
    steps: int,
    base: float = 10.0,
    *,
    dtype: _dtypes.dtype | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Powers of `base`, with evenly spaced exponents. For an integer dtype, the first and the last are made whole."""
    if isinstance(start, complex) or isinstance(end, complex):
        exponents = _ops.linspace(start, end, steps, dtype=_dtypes.complex128, **options)
        return _made(base**exponents, dtype or _C.get_default_dtype().to_complex(), requires_grad)
    if dtype is not None and not dtype._has_gradients and steps > 1:
        start, end = int(start), int(end)
    return _made(base ** _ops.linspace(start, end, steps, dtype=_dtypes.float64, **options), dtype, requires_grad)
