"""Cholesky, QR, eigenvalue and singular value decompositions."""

from typing import Any

from gradsmith import _ops
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.value_checks import any_is_found

NO_CONVERGENCE = "The algorithm failed to converge, or the input matrix contained non-finite values (code {})."


class LinAlgError(RuntimeError):
    """A matrix could not be factorised."""

    __module__ = "gradsmith.linalg"


def check_matrices(name: str, A: Tensor, square: bool = False) -> None:
    if A.ndim < 2 or (square and A.shape[-1] != A.shape[-2]) or not A.dtype._has_gradients:
        raise RuntimeError(
            f"linalg.{name}: A must be floating point or complex {'square ' * square}matrices, or batches of them, "
            f"but it is {A.dtype} with shape {list(A.shape)}"
        )


def check_info(name: str, info: Tensor, cause: str) -> None:
    if any_is_found(info):
        info = _ops._all_samples(info)
        first = int(_ops.nonzero(info.flatten())[0])
        place = f"(Batch element {first}): " if info.ndim else ""
        raise LinAlgError(f"linalg.{name}: {place}{cause.format(int(info.flatten()[first]))}")


@like_an_op
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    """`cholesky`, with the order of each matrix's first minor that is not positive definite, or 0."""
    check_matrices("cholesky", input, square=True)
    factor, info = _ops._cholesky(_ops._from_lower(input.mH if upper else input))
    if check_errors:
        check_info("cholesky", info, "The input is not positive-definite: its leading minor of order {} is not.")
    return named("linalg_cholesky_ex", L=factor.mH if upper else factor, info=info)


@like_an_op
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ L.mH = input`, or its adjoint."""
    factor: Tensor = cholesky_ex(input, upper=upper, check_errors=True).L
    return factor


@like_an_op
def qr(A: Tensor, mode: str = "reduced") -> Any:
    """Orthonormal columns `Q` and an upper triangular `R`. In "complete" mode `Q` is square, and in "r" it is empty."""
    check_matrices("qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr received unrecognized mode {mode!r} but expected one of 'reduced', 'r', or 'complete'")
    rows = A.shape[-2]
    Q, R = _ops._qr(A[..., :rows], mode == "complete")
    if A.shape[-1] > rows:
        R = _ops.cat((R, Q.mH @ A[..., rows:]), -1)
    return named("linalg_qr", Q=A.new_empty(0) if mode == "r" else Q, R=R)


def _eigh(name: str, A: Tensor, UPLO: str, vectors: bool) -> tuple[Tensor, Tensor]:
    check_matrices(name, A, square=True)
    if UPLO.upper() not in ("L", "U"):
        raise RuntimeError(f"Expected UPLO argument to be 'L' or 'U', but got {UPLO}")
    values, basis, info = _ops._eigh(_ops._from_lower(A if UPLO.upper() == "L" else A.mH), vectors)
    check_info(name, info, NO_CONVERGENCE)
    return values, basis


@like_an_op
def eigh(input: Tensor, UPLO: str = "L") -> Any:
    """The rising eigenvalues and the eigenvectors of symmetric matrices, of which one triangle is read."""
    values, basis = _eigh("eigh", input, UPLO, True)
    return named("linalg_eigh", eigenvalues=values, eigenvectors=basis)


@like_an_op
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return _eigh("eigvalsh", input, UPLO, _ops._is_differentiated(input))[0]


def _eig(name: str, A: Tensor, vectors: bool) -> tuple[Tensor, Tensor]:
    check_matrices(name, A, square=True)
    if A.dtype.itemsize == 2:
        raise RuntimeError(f"linalg.{name}: Low precision dtypes are not supported, but A is {A.dtype}")
    values, basis, info = _ops._complex_eig(A, vectors)
    check_info(name, info, NO_CONVERGENCE)
    return values, basis


@like_an_op
def eig(input: Tensor) -> Any:
    """The eigenvalues of square matrices, in no particular order, and eigenvectors of length 1. Both are complex."""
    values, basis = _eig("eig", input, True)
    return named("linalg_eig", eigenvalues=values, eigenvectors=basis)


@like_an_op
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues that `eig` gives."""
    return _eig("eigvals", input, _ops._is_differentiated(input))[0]


def _svd(name: str, A: Tensor, full: bool, vectors: bool, driver: str | None) -> tuple[Tensor, Tensor, Tensor]:
    check_matrices(name, A)
    if driver is not None:
        raise RuntimeError(f"linalg.{name}: gradsmith has one driver, so `driver` must be None")
    U, S, Vh, info = _ops._svd(A, full, vectors)
    check_info(name, info, NO_CONVERGENCE)
    return U, S, Vh


@like_an_op
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    """`A = U @ diag(S) @ Vh`, with falling `S`. The vectors that `full_matrices` adds pass on no gradient."""
    U, S, Vh = _svd("svd", A, full_matrices, True, driver)
    return named("linalg_svd", U=U, S=S, Vh=Vh)


@like_an_op
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values that `svd` gives."""
    return _svd("svdvals", A, False, _ops._is_differentiated(A), driver)[1]
