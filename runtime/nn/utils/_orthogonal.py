"""Maps from any matrix to one with orthonormal columns."""

from __future__ import annotations

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn import functional
from gradsmith.nn.modules.module import Module

MAPS = ("matrix_exp", "cayley", "householder")


def _identity_like(matrix: Tensor) -> Tensor:
    return gradsmith.eye(matrix.size(-2), matrix.size(-1), dtype=matrix.dtype, device=matrix.device)


def _reflect(matrix: Tensor, normal: Tensor) -> Tensor:
    return matrix - 2 * normal / normal.square().sum(-2, keepdim=True) * (normal.mT @ matrix)


def _from_reflections(packed: Tensor) -> Tensor:
    """Below the diagonal are the mirrors' normals, and on it the columns' signs, which are not learned."""
    result = _identity_like(packed)
    for normal in reversed((packed.tril(-1) + result).split(1, -1)):
        result = _reflect(result, normal)
    return result * packed.diagonal(0, -2, -1).int().unsqueeze(-2)


def _to_reflections(matrix: Tensor) -> Tensor:
    packed = gradsmith.zeros_like(matrix)
    for at in range(matrix.size(-1)):
        column = matrix[..., at:, :1]
        sign = gradsmith.ones_like(column[..., :1, :]).copysign(column[..., :1, :])
        normal = column.clone()
        normal[..., :1, :] += sign * gradsmith.linalg.vector_norm(column, dim=-2, keepdim=True)
        packed[..., at:, at : at + 1] = gradsmith.cat([-sign, normal[..., 1:, :] / normal[..., :1, :]], -2)
        matrix = _reflect(matrix[..., 1:], functional.pad(normal, (0, 0, at, 0)))
    return packed


class _Orthogonal(Module):
    """With a `base`, the map starts at the identity and turns that matrix."""

    def __init__(self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool = True) -> None:
        super().__init__()
        if orthogonal_map not in MAPS or (weight.is_complex() and orthogonal_map == "householder"):
            raise ValueError(f"orthogonal_map is one of {MAPS}, the last for real weights only, not {orthogonal_map!r}")
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _upright(self, matrix: Tensor) -> Tensor:
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, X: Tensor) -> Tensor:
        tall = self._upright(X)
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            result = _from_reflections(tall)
        else:
            lower = functional.pad(tall.tril(), (0, rows - columns))
            skew, identity = lower - lower.mH, _identity_like(lower)
            if self.orthogonal_map == "cayley":
                result = gradsmith.linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]
            else:
                result = gradsmith.linalg.matrix_exp(skew)[..., :columns]
        return self._upright(self.base @ result if "base" in self._buffers else result)

    @no_grad()
    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"expected a matrix of shape {list(self.shape)}, not {list(Q.shape)}")
        tall = self._upright(Q)
        if "base" not in self._buffers:
            if self.orthogonal_map != "householder":
                raise NotImplementedError(f"{self.orthogonal_map} can be assigned to only with use_trivialization=True")
            return self._upright(_to_reflections(tall))
        *batch, rows, columns = tall.shape
        filling = gradsmith.randn(*batch, rows, rows - columns, dtype=Q.dtype, device=Q.device)
        basis, triangle = gradsmith.linalg.qr(gradsmith.cat([tall, filling], -1))
        diagonal = triangle.diagonal(0, -2, -1)
        self.base = basis * gradsmith.where(diagonal == 0, 1, diagonal.sgn()).unsqueeze(-2)
        return gradsmith.zeros_like(Q) - _identity_like(Q)
