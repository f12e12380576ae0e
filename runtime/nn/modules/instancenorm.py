"""Normalisation of each channel of each sample."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

from gradsmith._tensor import Tensor
from gradsmith.nn import functional
from gradsmith.nn.modules._settings import Device, Dtype
from gradsmith.nn.modules._state_dict import only_edits_the_dict
from gradsmith.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
    _dims: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: Dtype = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    @only_edits_the_dict
    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        # Before state dicts had versions this layer tracked statistics by default, so dropping them changes the model.
        if local_metadata.get("version") is None and not self.track_running_stats:
            for key in (f"{prefix}running_mean", f"{prefix}running_var"):
                if state_dict.pop(key, None) is not None:
                    error_msgs.append(f"{key!r} needs track_running_stats=True; set that, or remove the key")
        lists = (missing_keys, unexpected_keys, error_msgs)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, strict, *lists)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim - self._dims not in (1, 2):
            raise ValueError(f"expected {self._dims + 1}D or {self._dims + 2}D input (got {input.ndim}D input)")

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if (channels := input.size(-self._dims - 1)) != self.num_features:
            problem = f"the input has {channels} channels, and num_features is {self.num_features}"
            if self.affine:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=3)
        is_single = input.ndim == self._dims + 1
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        from_input = self.training or not self.track_running_stats
        batch = input.unsqueeze(0) if is_single else input
        result = functional.instance_norm(batch, *state, from_input, self.momentum or 0.0, self.eps)
        return result.squeeze(0) if is_single else result


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample over (length)."""

    _dims = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample over (height, width)."""

    _dims = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample over (depth, height, width)."""

    _dims = 3


class _LazyInstanceNorm(_LazyNormBase, _InstanceNorm):
    def _count_channels(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.shape[-self._dims - 1]


class LazyInstanceNorm1d(_LazyInstanceNorm):
    """A `InstanceNorm1d` that takes its number of channels from its first input."""

    cls_to_become = InstanceNorm1d
    _dims = 1


class LazyInstanceNorm2d(_LazyInstanceNorm):
    """A `InstanceNorm2d` that takes its number of channels from its first input."""

    cls_to_become = InstanceNorm2d
    _dims = 2


class LazyInstanceNorm3d(_LazyInstanceNorm):
    """A `InstanceNorm3d` that takes its number of channels from its first input."""

    cls_to_become = InstanceNorm3d
    _dims = 3
