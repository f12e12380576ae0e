"""Linear systems, inverses and determinants."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._autocast import widened
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import movedim
from gradsmith._tensor.spellings import also_spelled
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.linalg._factorisations import NO_CONVERGENCE, check_info, check_matrices, eigvalsh, svdvals

_SINGULAR = "The solver failed because the input matrix is singular: diagonal element {} of its factor is zero."


def in_one_batch(name: str, A: Tensor, B: Tensor) -> tuple[Tensor, Tensor]:
    if B.dtype is not A.dtype or B.ndim < 2 or B.shape[-2] != A.shape[-2]:
        raise RuntimeError(
            f"linalg.{name}: Incompatible A ({A.dtype} {list(A.shape)}) and B ({B.dtype} {list(B.shape)})"
        )
    batch = _ops._broadcast_sizes(A.shape[:-2], B.shape[:-2])
    return _ops._spread(A, batch + A.shape[-2:]), _ops._spread(B, batch + B.shape[-2:])


def solve_in_batches(name: str, solver: Callable[[Tensor, Tensor], Tensor], A: Tensor, B: Tensor) -> Tensor:
    """Right sides that share a matrix become more columns for it, so that it is neither copied nor factorised again."""
    spread, B = in_one_batch(name, A, B)
    A = A[(None,) * (B.ndim - A.ndim)]
    shared = [dim for dim in range(B.ndim - 2) if A.shape[dim] == 1 < B.shape[dim]]
    if not shared or not B.numel():
        return solver(spread, B)
    places = list(range(B.ndim - 1 - len(shared), B.ndim - 1))
    sides = movedim(B, shared, places)
    found = solver(A.squeeze(shared), sides.flatten(places[0]))
    return movedim(found.view(sides.shape), places, shared).contiguous()


def _holds_vectors(A: Tensor, B: Tensor) -> bool:
    return B.ndim == 1 or B.shape == A.shape[:-1]


@like_an_op
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    """`solve`, with a number for each matrix that is nonzero if it is singular."""
    A, B = widened(A), widened(B)
    check_matrices("solve", A, square=True)
    vectors = _holds_vectors(A, B)
    if vectors and not left:
        raise RuntimeError("linalg.solve: Vector broadcasting of the left hand side is not supported for left=False")
    sides = (A, B.unsqueeze(-1) if vectors else B) if left else (A.mT, B.mT)
    info = A.new_zeros(A.shape[:-2], dtype=_dtypes.int32)

    def solver(matrices: Tensor, right: Tensor) -> Tensor:
        nonlocal info
        solution, found = _ops._solve(matrices, right)
        info = found.view(info.shape) if found.numel() == info.numel() else info
        return solution

    result = solve_in_batches("solve", solver, *sides)
    if not result.numel():
        info = _ops._lu(A.detach())[2]
    if check_errors:
        check_info("solve", info, _SINGULAR)
    return named("linalg_solve_ex", result=result.squeeze(-1) if vectors else result if left else result.mT, info=info)


@like_an_op
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` with `A @ X = B`, or with `X @ A = B`."""
    result: Tensor = solve_ex(A, B, left=left, check_errors=True).result
    return result


@also_spelled
@like_an_op
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve`, reading one triangle of `A`, and with `unitriangular` not its diagonal."""
    check_matrices("solve_triangular", A, square=True)
    if not left:
        return solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT
    return solve_in_batches("solve_triangular", lambda A, B: _ops._solve_triangular(A, B, upper, unitriangular), A, B)


@like_an_op
def inv_ex(A: Tensor, *, check_errors: bool = False) -> Any:
    """`inv`, with a number for each matrix that is nonzero if it is singular."""
    check_matrices("inv", A, square=True)
    inverse, info = _ops._solve(A, _ops._identity_like(A))
    if check_errors:
        check_info("inv", info, _SINGULAR)
    return named("linalg_inv_ex", inverse=inverse, info=info)


@also_spelled
@like_an_op
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    inverse: Tensor = inv_ex(A, check_errors=True).inverse
    return inverse


@like_an_op
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The inverse under `tensordot(..., ind)`: that of the matrix whose rows are the first `ind` dimensions."""
    rows, columns = input.shape[:ind], input.shape[ind:]
    if ind < 1 or math.prod(rows) != math.prod(columns):
        raise RuntimeError(f"linalg.tensorinv: ind={ind} does not cut {list(input.shape)} into a square matrix")
    return inv(input.reshape(math.prod(rows), math.prod(rows))).view(columns + rows)


@like_an_op
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The `X` with `tensordot(input, X, X.ndim) = other`, once the input's `dims` have been moved to its end."""
    A = input if dims is None else movedim(input, dims, range(-len(dims), 0))
    shape, count = A.shape[other.ndim :], other.numel()
    if math.prod(shape) != count or A.numel() != count * count:
        raise RuntimeError(f"linalg.tensorsolve: {list(A.shape)} is no square system for {list(other.shape)}")
    return solve(A.reshape(count, count), other.flatten()).view(shape)


@also_spelled
@like_an_op
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix."""
    check_matrices("det", A, square=True)
    return _ops._determinant(A)


@also_spelled
@like_an_op
def slogdet(A: Tensor) -> Any:
    """The sign of each determinant, and the logarithm of its size."""
    check_matrices("slogdet", A, square=True)
    sign, size = _ops._log_determinant(A)
    return named("linalg_slogdet", sign=sign, logabsdet=size)


def _tolerances(A: Tensor, atol: Tensor | float | None, rtol: Tensor | float | None) -> tuple[Any, Any, float]:
    """What decides which singular values count as zero. The last is `rtol` for when neither is given."""
    return 0 if atol is None else atol, rtol, _dtypes.finfo(A.dtype).eps * max(A.shape[-2:])


@like_an_op
def matrix_rank(
    input: Tensor,
    tol: Tensor | float | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
) -> Tensor:
    """How many singular values are above both `atol` and `rtol` times the largest."""
    values = eigvalsh(input.detach()).abs() if hermitian else svdvals(input.detach())
    tolerances = _tolerances(input, *((atol, rtol) if tol is None else (tol, 0)))
    return (values > _ops._rank_cutoff(values, *tolerances)).sum(-1)


def _inverse_and_rank(A: Tensor, atol: Tensor | float | None, rtol: Tensor | float | None) -> tuple[Tensor, Tensor]:
    inverse, rank, info = _ops._pseudo_inverse(A, *_tolerances(A, atol, rtol))
    check_info("svd", info, NO_CONVERGENCE)
    return inverse, rank


@like_an_op
def pinv(
    input: Tensor,
    rcond: Tensor | float | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
) -> Tensor:
    """The Moore-Penrose inverse, in which the singular values that `matrix_rank` does not count are zero."""
    check_matrices("pinv", input, square=hermitian)
    A = _ops._from_lower(input) if hermitian else input
    return _inverse_and_rank(A, atol, rtol if rcond is None else rcond)[0]


@like_an_op
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The shortest `X` that minimises the norm of `input @ X - b`. `driver` decides which other results are filled."""
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq: driver should be one of gels, gelsy, gelsd and gelss, not {driver!r}")
    check_matrices("lstsq", input)
    vectors = _holds_vectors(input, b)
    A, B = in_one_batch("lstsq", input, b.unsqueeze(-1) if vectors else b)
    rows, columns = A.shape[-2:]
    tolerance = 0 if driver == "gels" else _dtypes.finfo(A.dtype).eps / 2 if rcond and rcond < 0 else rcond
    limit = _dtypes.finfo(A.dtype).eps * max(rows, columns) if tolerance is None else tolerance
    solution, doubt = _ops._least_squares_by_qr(A, B, limit) if A.numel() else (B, A.new_ones(()))
    rank = A.new_full(A.shape[:-2], min(rows, columns), dtype=_dtypes.int64)
    if not A.numel() or any_is_found(doubt):
        inverse, rank = _inverse_and_rank(A, None, tolerance)
        solution = inverse @ B
    has_residuals = rows > columns and driver not in (None, "gelsy") and bool((rank == columns).all())
    return named(
        "linalg_lstsq",
        solution=solution.squeeze(-1) if vectors else solution,
        residuals=(A @ solution - B).abs().square().sum(-2) if has_residuals else A.real.new_empty(0),
        rank=rank.new_empty(0) if driver == "gels" else rank,
        singular_values=svdvals(A.detach()) if driver in ("gelsd", "gelss") else A.real.new_empty(0),
    )
