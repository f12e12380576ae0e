"""Windows of `M` points. Without `sym`, one is periodic: the first `M` points of the window that has one more.

Each also takes `dtype`, `device`, `layout` and `requires_grad`.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _window(
    shape: Callable[[Tensor, float], Tensor],
    M: int,
    sym: bool,
    *,
    dtype: _dtypes.dtype | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`shape` is given each point's offset from the middle, and the offset of the ends."""
    dtype = dtype or _C.get_default_dtype()
    if M < 0 or dtype not in (_dtypes.float32, _dtypes.float64):
        raise ValueError(f"a window needs a length of 0 or more, and float32 or float64, not {M} and {dtype}")
    reach = (M - 1 if sym or M == 1 else M) / 2
    offsets = _ops.arange(M, dtype=_dtypes.float64, **options) - reach
    return shape(offsets, reach).to(dtype).requires_grad_(requires_grad)


def _peaking(shape: Callable[[Tensor], Tensor], M: int, sym: bool, **options: Any) -> Tensor:
    """`shape` is given places from -1 to 1. A single point is 1."""
    return _window(lambda at, reach: shape(at / reach) if reach else _ops.ones_like(at), M, sym, **options)


def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """Falls by a factor of e every `tau` points, on both sides of `center`."""
    if tau <= 0 or (sym and center is not None):
        raise ValueError("an exponential window needs a positive tau, and only one without `sym` can have a center")
    return _window(
        lambda at, reach: ((at if center is None else at + (reach - center)).abs() / -tau).exp(), M, sym, **options
    )


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a period of a sine."""
    return _window(lambda at, reach: (at * (math.pi / max(2 * reach + 1, 1))).cos(), M, sym, **options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell whose deviation is `std` points."""
    if std <= 0:
        raise ValueError(f"the standard deviation must be positive, but it is {std}")
    return _window(lambda at, _: ((at / std).square() / -2).exp(), M, sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """A window that narrows as `beta` grows."""
    if beta < 0:
        raise ValueError(f"beta must not be negative, but it is {beta}")
    return _peaking(lambda at: _ops._kaiser(at, beta), M, sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle that falls to zero."""
    return _peaking(lambda at: 1 - at.abs(), M, sym, **options)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """A sum of cosines about the middle, with the weight `a[k]` for the one that has `k` periods."""
    weights = list(a)
    if not weights:
        raise ValueError("a window of cosines needs at least one coefficient")

    def shape(at: Tensor) -> Tensor:
        return _ops.stack([(at * (k * math.pi)).cos() * weight for k, weight in enumerate(weights)]).sum(0)

    return _peaking(shape, M, sym, **options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """One period of a cosine, raised by `alpha`."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The raised cosine whose first side lobe is nearly cancelled."""
    return general_hamming(M, alpha=0.54, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The raised cosine that falls to zero."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A window of three cosine terms."""
    return general_cosine(M, a=(0.42, 0.5, 0.08), sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The window of four cosine terms that has the lowest side lobes."""
    return general_cosine(M, a=(0.3635819, 0.4891775, 0.1365995, 0.0106411), sym=sym, **options)
