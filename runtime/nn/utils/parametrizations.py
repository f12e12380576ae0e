"""Orthogonality, weight normalisation and spectral normalisation, as parametrizations."""

from __future__ import annotations

from typing import Any, TypeVar

from gradsmith._compat.absences import explain_absences
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn import functional
from gradsmith.nn.modules.module import Module
from gradsmith.nn.utils._orthogonal import _Orthogonal
from gradsmith.nn.utils.parametrize import register_parametrization
from gradsmith.nn.utils.spectral_norm import SpectralNorm, _output_dim
from gradsmith.nn.utils.weight_norm import WeightNorm

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_Layer = TypeVar("_Layer", bound=Module)
_FIRST_ITERATIONS = 15


def _tensor_of(module: Module, name: str) -> Tensor:
    if not isinstance(tensor := getattr(module, name, None), Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    return tensor


def orthogonal(
    module: _Layer, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> _Layer:
    """Keep a weight's columns orthonormal, or its rows if there are fewer."""
    if (weight := _tensor_of(module, name)).ndim < 2:
        raise ValueError(f"{name!r} must be a matrix or a batch of them, but its shape is {list(weight.shape)}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.size(-2) == weight.size(-1) or weight.is_complex() else "householder"
    step = _Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, step, unsafe=True)


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self._rule = WeightNorm("", dim)

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return self._rule._weight(length, direction)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._rule._lengths(weight), weight


def weight_norm(module: _Layer, name: str = "weight", dim: int | None = 0) -> _Layer:
    """Learn a weight as lengths, one for each index of `dim`, and directions. It loads the older form's state too."""

    def rename(state: dict[str, Any], prefix: str, *rest: Any) -> None:
        older = [f"{prefix}{name}_{suffix}" for suffix in "gv"]
        if set(older) <= state.keys():
            state.update(
                {f"{prefix}parametrizations.{name}.original{at}": state.pop(key) for at, key in enumerate(older)}
            )

    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(rename)
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, rule: SpectralNorm) -> None:
        super().__init__()
        self._rule = rule
        if weight.ndim > 1:
            matrix = rule._matrix(weight.detach())
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, rule._unit(matrix.new_empty(size).normal_()))
            self._improve(matrix, _FIRST_ITERATIONS)

    @no_grad()
    def _improve(self, matrix: Tensor, count: int) -> None:
        for _ in range(count):
            self._u.copy_(self._rule._unit(matrix.mv(self._v)))
            self._v.copy_(self._rule._unit(matrix.H.mv(self._u)))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return functional.normalize(weight, dim=0, eps=self._rule.eps)
        matrix = self._rule._matrix(weight)
        self._improve(matrix, self._rule.n_power_iterations * self.training)
        # Copies, because the next forward may change the vectors before this one's backward has run.
        singular_value: Tensor = self._u.clone().vdot(matrix.mv(self._v.clone()))
        return weight / singular_value

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _Layer:
    """Divide a weight by its largest singular value, whose estimate each read in training improves.

    `dim` is that of the outputs: by default 0, or 1 for a transposed convolution.
    """
    rule = SpectralNorm(name, n_power_iterations, _output_dim(module, dim), eps)
    return register_parametrization(module, name, _SpectralNorm(_tensor_of(module, name), rule))


explain_absences(__name__)
