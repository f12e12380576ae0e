"""The leading singular vectors of a large matrix, by the random projections of Halko, Martinsson and Tropp (2011)."""

from gradsmith import _ops, linalg
from gradsmith._tensor import Tensor


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U`, `S` and `V` with `A - M` close to `U @ diag(S) @ V.mH`, of rank `q`. Each of `niter` passes refines them."""
    shift = None if M is None else M.broadcast_to(A.shape)
    is_wide = A.shape[-2] < A.shape[-1]

    def times(vectors: Tensor, adjoint: bool) -> Tensor:
        """Of the matrix turned so that it is tall. The difference is never made, because `A` may be sparse."""
        product, *shifts = (
            (each.mH if adjoint != is_wide else each) @ vectors for each in (A, shift) if each is not None
        )
        return product - shifts[0] if shifts else product

    probes = _ops.randn((min(A.shape[-2:]), 6 if q is None else q), dtype=A.dtype, device=A.device)
    basis = linalg.qr(times(probes, False)).Q
    for _ in range(2 if niter is None else niter):
        basis = linalg.qr(times(linalg.qr(times(basis, True)).Q, False)).Q
    left, values, right = linalg.svd(times(basis, True).mH, full_matrices=False)
    long_side, short_side = basis @ left, right.mH.contiguous()
    return (short_side, values, long_side) if is_wide else (long_side, values, short_side)


def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples, which are the rows. The columns of `V` are the principal directions."""
    most = min(A.shape[-2:])
    if not 0 <= (rank := min(6, most) if q is None else q) <= most or niter < 0:
        raise ValueError(f"q must be from 0 to {most} and niter must not be negative; got {q} and {niter}")
    mean = A.sum(-2).to_dense().unsqueeze(-2) / A.shape[-2] if center else None
    return svd_lowrank(A, rank, niter, mean)
