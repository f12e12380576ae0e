"""Spectral normalisation (Miyato and others, 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn import functional
from gradsmith.nn.utils._derived import DerivedWeight

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module

__all__ = ["remove_spectral_norm", "spectral_norm"]

_Layer = TypeVar("_Layer", bound="Module")


class SpectralNorm(DerivedWeight):
    _version = 1  # before it, a state dict held the normalised weight in place of the right vector

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.size(self.dim), -1)

    def _unit(self, vector: Tensor) -> Tensor:
        return functional.normalize(vector, dim=0, eps=self.eps)

    def compute_weight(self, module: Module, advance: bool = False) -> Tensor:
        weight: Tensor = getattr(module, f"{self.name}_orig")
        matrix, left, right = self._matrix(weight), getattr(module, f"{self.name}_u"), getattr(module, f"{self.name}_v")
        with no_grad():
            for _ in range(self.n_power_iterations * advance):
                right.copy_(self._unit(matrix.t().mv(left)))
                left.copy_(self._unit(matrix.mv(right)))
        # Copies, because the next forward may change the vectors before this one's backward has run.
        return weight / matrix.mv(right.clone()).dot(left.clone())


class SpectralNormStateDictHook:
    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state: dict[str, Any], prefix: str, metadata: dict[str, Any]) -> None:
        metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = self.fn._version


class SpectralNormLoadStateDictPreHook:
    """Converts a state dict of version 0."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    @no_grad()
    def __call__(self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any) -> None:
        key = prefix + self.fn.name
        is_current = metadata.get("spectral_norm", {}).get(f"{self.fn.name}.version")
        if is_current or not {key, f"{key}_orig", f"{key}_u"} <= state.keys():
            return
        weight, left = state[f"{key}_orig"], state[f"{key}_u"]
        matrix, singular_value = self.fn._matrix(weight), (weight / state.pop(key)).mean()
        right = matrix.pinverse().mv(left)
        state[f"{key}_v"] = right * (singular_value / matrix.mv(right).dot(left))


def _output_dim(module: Module, dim: int | None) -> int:
    return int(getattr(module, "transposed", False)) if dim is None else dim


def spectral_norm(
    module: _Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _Layer:
    """Divide a weight by its largest singular value, whose estimate each forward in training improves.

    `dim` is that of the outputs: by default 0, or 1 for a transposed convolution.
    """
    hook = SpectralNorm(name, n_power_iterations, _output_dim(module, dim), eps)
    weight = hook._original(module)
    left, right = (hook._unit(weight.new_empty(size).normal_()) for size in hook._matrix(weight.detach()).shape)
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)  # so that an initialiser can still reach it under its old name
    module.register_buffer(f"{name}_u", left)
    module.register_buffer(f"{name}_v", right)
    module.register_forward_pre_hook(hook)
    module._register_state_dict_hook(SpectralNormStateDictHook(hook))
    module._register_load_state_dict_pre_hook(SpectralNormLoadStateDictPreHook(hook))
    return module


def remove_spectral_norm(module: _Layer, name: str = "weight") -> _Layer:
    """Make the weight an ordinary parameter again, with its normalised value."""
    SpectralNorm._remove(module, name, "_orig", "_u", "_v")
    for table in (module._state_dict_hooks, module._load_state_dict_pre_hooks):
        for key, entry in list(table.items()):
            hook = getattr(entry, "hook", entry)
            if isinstance(hook, SpectralNormStateDictHook | SpectralNormLoadStateDictPreHook) and hook.fn.name == name:
                del table[key]
    return module
