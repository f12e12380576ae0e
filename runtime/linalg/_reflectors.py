"""QR decompositions that are kept as Householder reflectors."""

from typing import Any

from gradsmith import _ops
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith.linalg._factorisations import check_matrices


@like_an_op
def geqrf(input: Tensor) -> Any:
    """`R`, with the reflectors that make up `Q` below its diagonal, and their scales."""
    check_matrices("geqrf", input)
    a, tau, _ = _ops._lapack(input, "householder")
    return named("geqrf", a=_ops._underived(a, input), tau=_ops._underived(tau, input))


def _check_reflectors(name: str, input: Tensor, tau: Tensor) -> None:
    check_matrices(name, input)
    fits = tau.ndim == input.ndim - 1 and tau.shape[:-1] == input.shape[:-2] and tau.shape[-1] <= min(input.shape[-2:])
    if not fits or tau.dtype is not input.dtype:
        raise RuntimeError(
            f"{name}: {tau.dtype} {list(tau.shape)} are no scales for reflectors of {input.dtype} {list(input.shape)}"
        )


@like_an_op
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflectors that `geqrf` gives."""
    _check_reflectors("householder_product", input, tau)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"householder_product: the input must not be wider than it is tall: {list(input.shape)}")
    return _ops._reflect(input, tau, _ops.eye(rows, columns, dtype=input.dtype, device=input.device), False)


@like_an_op
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The old name of `linalg.householder_product`."""
    return householder_product(input, input2)


@like_an_op
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """Multiplies `input3` by the square `Q` of `geqrf`'s results, or by its adjoint, without forming it."""
    _check_reflectors("ormqr", input, input2)
    check_matrices("ormqr", input3)
    other = input3 if left else input3.mH
    if other.shape[:-1] != input.shape[:-1] or other.dtype is not input.dtype:
        raise RuntimeError(
            f"ormqr: reflectors of {input.dtype} {list(input.shape)} do not fit {input3.dtype} {list(input3.shape)}"
        )
    product = _ops._reflect(input, input2, other, transpose == left)
    return product if left else product.mH.contiguous()
