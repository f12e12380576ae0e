"""Samples of further distributions, drawn from PyTorch's stream."""

from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._functions._ordering import searchsorted
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import broadcast_tensors
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.random import Generator


def bernoulli_(input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fills the input with ones, each with probability `p`, and otherwise zeros."""
    if not isinstance(p, Tensor):
        return input.copy_(_ops._coin_flips(input, p, generator=generator))
    uniform = _ops.rand_like(input, generator=generator, dtype=p.dtype)
    return input.copy_(_ops._is_below(uniform, p.detach()))


@like_an_op
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the input's probabilities, or with `p`, and otherwise zeros."""
    return bernoulli_(input.new_empty(input.shape), input if p is None else p, generator=generator)


@like_an_op
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Samples of normal distributions. They have no gradient with respect to `mean` or `std`."""
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    if size is not None and not isinstance(mean, Tensor) and not isinstance(std, Tensor):
        return _ops.empty(size, **options).normal_(mean, std, generator=generator).requires_grad_(requires_grad)
    if size is not None or options or requires_grad or not tensors:
        raise TypeError("normal() takes two numbers with a size, or a tensor for the mean, the std or both")
    noise = tensors[0].new_empty(_ops._common_shape(tensors))
    if not isinstance(std, Tensor):
        noise.normal_(0, std, generator=generator)
    elif not any_is_found(~(std >= 0)):
        noise.normal_(generator=generator).mul_(std.detach())
    else:
        raise RuntimeError("normal expects all elements of std >= 0.0")
    return noise.add_(mean.detach() if isinstance(mean, Tensor) else mean)


def _fill_from(input: Tensor, law: str, a: float, b: float, generator: Generator | None) -> Tensor:
    if law != "geometric" and not input.dtype.is_floating_point:
        raise RuntimeError(f"the {law} distribution needs a floating point tensor, not {input.dtype}")
    return input.copy_(_ops._draw(input, law, a, b, generator=generator))


def exponential_(input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fills the input with waiting times at the rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"exponential_ expects lambda > 0.0, but found lambda={lambd}")
    return _fill_from(input, "exponential", lambd, 0, generator)


def cauchy_(input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fills the input with samples of a Cauchy distribution."""
    if not sigma > 0:
        raise RuntimeError(f"cauchy_ expects sigma > 0.0, but found sigma={sigma}")
    return _fill_from(input, "cauchy", median, sigma, generator)


def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fills the input with the numbers of trials up to a first success."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_ expects p to be in (0, 1), but got p={p}")
    return _fill_from(input, "geometric", p, 0, generator)


def log_normal_(input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None) -> Tensor:
    """Fills the input with the exponentials of normal samples."""
    if not std > 0 or not input.dtype.is_floating_point:
        raise RuntimeError(f"log_normal_ expects a float tensor and std > 0.0, but found {input.dtype} and std={std}")
    # A strided tensor draws its normals one by one, which is how PyTorch draws these.
    normals = input.new_empty(input.numel(), 2, dtype=_dtypes.float64)[:, 0].normal_(mean, std, generator=generator)
    return input.copy_(normals.exp().view(input.shape))


def random_(input: Tensor, *bounds: int | None, generator: Generator | None = None, **named: int | None) -> Tensor:
    """Fills the input with whole numbers between `from` and `to`: by default, all from 0 that it can hold."""
    names = ("from", "to") if len(bounds) > 1 or "to" in named else ("to",)
    given = dict(zip(names, bounds, strict=False)) | named
    if len(given) != len(bounds) + len(named) or not set(given) <= {"from", "to"}:
        raise TypeError("random_() takes no bounds, `to`, or `from` and `to`")
    low, high, dtype = given.get("from") or 0, given.get("to"), input.dtype
    if high is None and dtype is _dtypes.int64:
        if low:
            raise NotImplementedError("random_() of int64 needs `to` beside `from`")
        return input.copy_(_ops._random_bits(input, True, generator=generator) & (2**63 - 1))
    if high is None:
        ends = {_dtypes.boolean: 2, _dtypes.uint8: 2**8, _dtypes.int32: 2**31, _dtypes.float32: 2**24 + 1}
        high = ends.get(dtype, 2**53 + 1)
        if not given and high <= 2**31:
            return input.copy_(_ops._random_bits(input, False, generator=generator) % high)
    return input.copy_(_ops.randint(low, high, input.shape, generator=generator, dtype=dtype, device=input.device))


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Whole numbers below one bound or between two, with the input's shape and dtype."""
    bounds = (0, low) if high is None else (low, high)
    return random_(_ops.empty_like(input, **options), *bounds, generator=generator).requires_grad_(requires_grad)


@like_an_op
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices that are drawn with the probabilities in each row, which need not sum to one."""
    if input.ndim not in (1, 2) or not input.shape[-1] or num_samples < 1:
        raise RuntimeError("multinomial takes a vector or a matrix of weights, and a positive number of samples")
    if not replacement and num_samples > input.shape[-1]:
        raise RuntimeError("cannot sample n_sample > prob_dist.size(-1) samples without replacement")
    weights = _ops._checked_weights(input.detach())
    if any_is_found(~weights.any(-1)):
        raise RuntimeError("invalid multinomial distribution (sum of probabilities <= 0)")
    if not replacement or num_samples == 1:
        keys = weights / exponential_(_ops.empty_like(weights), generator=generator)
        return keys.argmax(-1, keepdim=True) if num_samples == 1 else keys.topk(num_samples).indices
    totals = weights.cumsum(-1)
    uniform = _ops.rand(*input.shape[:-1], num_samples, generator=generator, dtype=_dtypes.float64, device=input.device)
    return searchsorted(totals / totals[..., -1:], uniform)


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts of events that come at the input's rates."""
    return _ops._poisson_sample(input, generator=generator)


def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The numbers of successes in `count` trials."""
    if not (count.is_floating_point() and prob.is_floating_point()):
        raise ValueError(f"binomial takes floating point tensors, but got {count.dtype} and {prob.dtype}")
    count, prob = broadcast_tensors(count, prob)
    drawn = _ops._rejection_sample(count, prob, "binomial", generator=generator)
    return _ops._underived(_ops._underived(drawn, count), prob)


def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Samples of gamma distributions of rate 1, with the gradient of their quantiles."""
    return _ops._gamma_sample(input, generator=generator)


def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Samples of the Dirichlet distributions along the last dimension, with the gradient of their quantiles."""
    return _ops._dirichlet_sample(input, generator=generator)


def _standard_gamma_grad(input: Tensor, output: Tensor) -> Tensor:
    """The derivative of a gamma sample in its shape."""
    return _ops._gamma_sample_slope(input, output)


def _dirichlet_grad(x: Tensor, alpha: Tensor, total: Tensor) -> Tensor:
    """The derivative of a sample of `Beta(alpha, total - alpha)` in its first shape, over `1 - x`."""
    return _ops._dirichlet_sample_slope(x, alpha, total)
