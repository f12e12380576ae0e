"""The factorisations that exchange rows, LU and LDL, and their solvers."""

from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.linalg._factorisations import check_info, check_matrices
from gradsmith.linalg._solving import in_one_batch


def _factor_lu(name: str, A: Tensor, pivot: bool) -> tuple[Tensor, Tensor, Tensor]:
    check_matrices(name, A)
    if not pivot:
        raise RuntimeError(f"linalg.{name}: LU without pivoting is not implemented")
    return _ops._lu_factor(A)


@like_an_op
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    """`lu_factor`, with the place of each matrix's first zero on the diagonal of `U`, counted from 1, or 0."""
    LU, pivots, info = _factor_lu("lu_factor", A, pivot)
    if check_errors and any_is_found(info):
        raise RuntimeError("linalg.lu_factor: U has a zero on its diagonal; lu_factor_ex and lu accept that")
    return named("linalg_lu_factor_ex", LU=LU, pivots=pivots, info=info)


@like_an_op
def lu_factor(A: Tensor, *, pivot: bool = True) -> Any:
    """Both triangles of `lu` in one matrix, and the row, counted from 1, that each step exchanged with its own."""
    LU, pivots, _ = lu_factor_ex(A, pivot=pivot, check_errors=True)
    return named("linalg_lu_factor", LU=LU, pivots=pivots)


@like_an_op
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> Any:
    """The `P`, `L` and `U` of `linalg.lu`, from `linalg.lu_factor`'s results. What is not asked for is empty."""
    check_matrices("lu_unpack", LU_data)
    rank = min(LU_data.shape[-2:])
    P, L, U = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _check_pivots("lu_unpack", LU_pivots, (*LU_data.shape[:-2], rank))
        order = _ops._pivot_order(LU_pivots, LU_data.shape[-2])
        P = (order.unsqueeze(-2) == _ops.arange(order.shape[-1], device=order.device).unsqueeze(-1)).to(LU_data.dtype)
    if unpack_data:
        L, U = _ops._unit_lower(LU_data[..., :rank]), LU_data[..., :rank, :].triu()
    return named("lu_unpack", P=P, L=L, U=U)


@like_an_op
def lu(A: Tensor, *, pivot: bool = True) -> Any:
    """`A = P @ L @ U`: a permutation, a lower triangle with ones on its diagonal, and an upper triangle."""
    P, L, U = lu_unpack(*_factor_lu("lu", A, pivot)[:2])
    return named("linalg_lu", P=P, L=L, U=U)


def _check_pivots(name: str, pivots: Tensor, shape: tuple[int, ...]) -> None:
    if pivots.dtype is not _dtypes.int32 or pivots.shape != shape:
        raise RuntimeError(
            f"linalg.{name}: the pivots must be int32 {list(shape)}, but they are {pivots.dtype} {list(pivots.shape)}"
        )


@like_an_op
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`solve`, for the matrix that `lu_factor` was given, or for its adjoint."""
    check_matrices("lu_solve", LU, square=True)
    check_matrices("lu_solve", B)
    _check_pivots("lu_solve", pivots, LU.shape[:-1])
    if not left:
        return lu_solve(LU, pivots, B.mH, adjoint=not adjoint).mH
    factors, B = in_one_batch("lu_solve", LU, B)
    return _ops._solve_by_lu(factors, _ops._pivot_order(pivots, LU.shape[-1]), B, adjoint)


@like_an_op
def ldl_factor_ex(input: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> Any:
    """`ldl_factor`, with the place of each matrix's first zero on the diagonal of `D`, counted from 1, or 0."""
    check_matrices("ldl_factor", input, square=True)
    LD, pivots, info = _ops._lapack(input.tril(), "hermitian" if hermitian else "symmetric")
    if check_errors:
        check_info("ldl_factor", info, "The matrix is singular: diagonal element {} of D is zero.")
    return named("linalg_ldl_factor_ex", LD=_ops._underived(LD, input), pivots=pivots, info=info)


@like_an_op
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> Any:
    """Bunch and Kaufman's factors of symmetric matrices, from their lower triangles and in LAPACK's packed form."""
    LD, pivots, _ = ldl_factor_ex(input, hermitian=hermitian, check_errors=True)
    return named("linalg_ldl_factor", LD=LD, pivots=pivots)


@like_an_op
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """`solve`, for the matrix that `ldl_factor` was given."""
    check_matrices("ldl_solve", LD, square=True)
    if pivots.dtype._has_gradients or pivots.shape != LD.shape[:-1]:
        raise RuntimeError(f"linalg.ldl_solve: {pivots.dtype} {list(pivots.shape)} are no pivots for {list(LD.shape)}")
    factors, right = in_one_batch("ldl_solve", LD, B)
    found = _ops._ldl_solve(factors, pivots.int().expand(factors.shape[:-1]), right, hermitian)
    return _ops._underived(_ops._underived(found, LD), B)
