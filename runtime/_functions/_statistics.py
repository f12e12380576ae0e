"""Norms, distances, moments, differences and sums of areas."""

from collections.abc import Sequence
from typing import Any

from gradsmith import _dtypes, _ops, linalg
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import atleast_2d, distinct_dims, movedim
from gradsmith._tensor.value_checks import any_is_found

Dims = int | Sequence[int] | None


@like_an_op
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: _dtypes.dtype | None = None,
) -> Tensor:
    """The `p`-norm of the elements along `dim`, or the nuclear norm of matrices."""
    if p == "nuc":
        return linalg.norm(input, p, dim, keepdim, dtype=dtype)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', not {p!r}")
    order = 2 if p is None or isinstance(p, str) else p
    return _ops._vector_norm(input if dtype is None else input.to(dtype), order, dim, keepdim)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The distance between each row of `x1` and each row of `x2`."""
    modes = {
        "use_mm_for_euclid_dist_if_necessary": 25,
        "use_mm_for_euclid_dist": -1,
        "donot_use_mm_for_euclid_dist": 2**63,
    }
    if compute_mode not in modes:
        raise ValueError(f"{compute_mode} is not a valid value for compute_mode")
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise RuntimeError(f"cdist takes rows of one length and p >= 0, not {x1.shape}, {x2.shape} and {p}")
    if p == 2 and max(x1.shape[-2], x2.shape[-2]) > modes[compute_mode]:
        return _ops._distances_by_product(x1, x2)
    return _ops._row_distance(x1.unsqueeze(-2), x2.unsqueeze(-3), p)


@like_an_op
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scales down each slice of `dim` whose `p`-norm is above `maxnorm`."""
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError("renorm needs at least 2 dimensions, a positive p, and a maxnorm that is not negative")
    kept = distinct_dims(dim, input.ndim)
    return _ops._renorm(input.contiguous(), p, [each for each in range(input.ndim) if each not in kept], maxnorm)


def renorm_(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """The in-place form of `renorm`."""
    return input.copy_(renorm(input.clone(), p, dim, maxnorm))


@like_an_op
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: _dtypes.dtype | None = None) -> Tensor:
    """`sum`, leaving out NaNs."""
    return _ops._nansum(input, dim, keepdim, dtype, False)


@like_an_op
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: _dtypes.dtype | None = None) -> Tensor:
    """`mean`, leaving out NaNs."""
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"nanmean(): expected a floating point input, but got {input.dtype}")
    return _ops._nansum(input, dim, keepdim, dtype, True)


@like_an_op
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The variance and the mean."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("var_mean() takes unbiased or correction, not both")
    correction = correction if unbiased is None else int(unbiased)
    return input.var(() if dim is None else dim, correction=correction, keepdim=keepdim), input.mean(dim, keepdim)


@like_an_op
def std_mean(input: Tensor, *args: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean, with the arguments of `var_mean`."""
    variance, mean = var_mean(input, *args, **keywords)
    return _ops._deviation(variance), mean


def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of the rows. `fweights` counts each column's repeats, and `aweights` is its reliability."""
    if input.ndim > 2 or input.dtype is _dtypes.boolean:
        raise RuntimeError("cov(): expected numbers in at most two dimensions")
    rows = _ops._as_real(atleast_2d(input), input)
    for given, is_real in ((fweights, False), (aweights, True)):
        if given is not None and (
            given.numel() != rows.shape[1] or given.dtype.is_floating_point != is_real or any_is_found(given < 0)
        ):
            raise RuntimeError("cov(): each column needs a weight >= 0: whole in fweights, and a float in aweights")
    rows = rows if aweights is None else rows.to(_ops.promote_types(rows.dtype, aweights.dtype))
    return _ops._covariance(rows, fweights, aweights, correction).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlations of the rows."""
    covariance = cov(input)
    return _ops._correlation(covariance) if covariance.ndim else covariance / covariance


@like_an_op
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """The logarithm of the running sum of exponentials, without overflow."""
    if not input.dtype._has_gradients:
        raise NotImplementedError(f"logcumsumexp is not implemented for {input.dtype}")
    return _ops._logcumsumexp(input, dim)


@like_an_op
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The differences between neighbours along `dim`, taken `n` times."""
    if not input.ndim or n < 0:
        raise RuntimeError("diff expects an input with at least one dimension, and an order that is not negative")
    result = _ops.cat([each for each in (prepend, input, append) if each is not None], dim) if n else input.clone()
    for _ in range(min(n, result.size(dim))):
        result = _ops._difference(result, dim)
    return result


def _slopes(input: Tensor, dim: int, spacing: Tensor | float, edge_order: int) -> Tensor:
    """Those of the parabolas through each three neighbours."""
    y = movedim(input, dim, -1)
    if y.shape[-1] <= edge_order or (isinstance(spacing, Tensor) and spacing.shape not in ((), y.shape[-1:])):
        raise RuntimeError("gradient needs more than edge_order samples along each dim, and a coordinate for each")
    gaps = diff(spacing) if isinstance(spacing, Tensor) and spacing.ndim else y.new_ones(y.shape[-1] - 1) * spacing
    return _ops.cat([movedim(part, -1, dim) for part in _ops._parabola_slopes(y, gaps, int(edge_order))], dim)


def gradient(
    input: Tensor,
    *,
    spacing: float | Sequence[float] | Sequence[Tensor] | None = None,
    dim: Dims = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """Finite-difference slopes along each of `dim`, of samples that lie a step apart or at given coordinates."""
    dims = distinct_dims(range(input.ndim) if dim is None else dim, input.ndim)
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(dims)
    if edge_order not in (1, 2) or len(spacings) != len(dims):
        raise RuntimeError("gradient needs an edge_order of 1 or 2, and one spacing or one for each dimension")
    return tuple(_slopes(input, at, step, edge_order) for at, step in zip(dims, spacings, strict=True))


def _trapezia(y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> Tensor:
    if x is not None and dx is not None:
        raise TypeError("the spacing is given by x or by dx, not both")
    if isinstance(dx, Tensor):
        return _ops._trapezia(y, dim, dx, 0)
    if x is None:
        return _ops._trapezia(y, dim, None, 1 if dx is None else dx)
    if x.ndim == 1 and len(x) != y.size(dim):
        raise RuntimeError("There must be one `x` value for each sample point")
    at = _ops._wrap_dim(dim, y.ndim) - y.ndim
    x = x.view(len(x), *[1] * (-at - 1)) if x.ndim == 1 else x[(None,) * (y.ndim - x.ndim)]
    return _ops._trapezia(y, dim, diff(x, dim=at), 0)


def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The area under straight lines between samples that lie at `x`, or `dx` apart."""
    return _trapezia(y, x, dx, dim).sum(_ops._wrap_dim(dim, y.ndim) - y.ndim)


def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid`, up to each sample after the first."""
    return _trapezia(y, x, dx, dim).cumsum(_ops._wrap_dim(dim, y.ndim) - y.ndim)


trapz = trapezoid
