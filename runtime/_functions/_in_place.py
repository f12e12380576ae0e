"""The in-place forms of functions that have no loop of their own to write with."""

from collections.abc import Callable, Sequence

from gradsmith import _C, _ops
from gradsmith._functions import _complex, _elementwise, _indexing
from gradsmith._tensor import Tensor
from gradsmith._tensor.out_argument import can_cast


def _overwrite(name: str, input: Tensor, compute: Callable[[Tensor], Tensor], same_dtype: bool = False) -> Tensor:
    """The gradient may need the old values, so it is handed a copy of them."""
    result = compute(input.clone() if _C.is_grad_enabled() else input)
    fits = result.dtype is input.dtype if same_dtype else can_cast(result.dtype, input.dtype)
    if not fits or result.shape != input.shape:
        raise RuntimeError(
            f"{name}: a result of {result.dtype} {list(result.shape)} does not fit {input.dtype} {list(input.shape)}"
        )
    return input.copy_(result)


def addbmm_(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """The in-place form of `addbmm`."""
    return _overwrite("addbmm_", input, lambda x: x.addbmm(batch1, batch2, beta=beta, alpha=alpha), same_dtype=True)


def conj_physical_(input: Tensor) -> Tensor:
    """The in-place form of `conj_physical`."""
    return input.copy_(_complex.conj(input)) if input.is_complex() else input


def float_power_(input: Tensor, exponent: Tensor | float) -> Tensor:
    """The in-place form of `float_power`."""
    return _overwrite("float_power_", input, lambda x: _elementwise.float_power(x, exponent), same_dtype=True)


def heaviside_(input: Tensor, values: Tensor) -> Tensor:
    """The in-place form of `heaviside`."""
    return _overwrite("heaviside_", input, lambda x: _elementwise.heaviside(x, values))


def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """`input[indices] = values`, or with the values added."""
    return input.index_put_(indices, values, accumulate)


def index_reduce_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """The in-place form of `index_reduce`."""
    return _overwrite(
        "index_reduce_",
        input,
        lambda x: _indexing.index_reduce(x, dim, index, source, reduce, include_self=include_self),
    )


def ldexp_(input: Tensor, other: Tensor) -> Tensor:
    """The in-place form of `ldexp`."""
    return _overwrite("ldexp_", input, lambda x: _ops.ldexp(x, other))


def mvlgamma_(input: Tensor, p: int) -> Tensor:
    """The in-place form of `mvlgamma`."""
    return _overwrite("mvlgamma_", input, lambda x: _elementwise.mvlgamma(x, p))


def polygamma_(input: Tensor, n: int) -> Tensor:
    """The in-place form of `polygamma`."""
    return _overwrite("polygamma_", input, lambda x: _elementwise.polygamma(n, x))


def swapaxes_(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Another name for `transpose_`."""
    return input.transpose_(axis0, axis1)
