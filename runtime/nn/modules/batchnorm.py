"""Normalisation of each channel over the batch."""

from __future__ import annotations

from typing import Any, ClassVar

import gradsmith
from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import count_or
from gradsmith.nn import functional, init
from gradsmith.nn.modules._settings import Device, Dtype, describe, new_parameter
from gradsmith.nn.modules._state_dict import only_edits_the_dict
from gradsmith.nn.modules.lazy import LazyModuleMixin
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parameter import Parameter, UninitializedBuffer

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(Module):
    _version = 2  # the first had no num_batches_tracked

    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: Dtype = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, wanted in (("weight", affine), ("bias", affine and bias)):
            self.register_parameter(name, new_parameter((num_features,), device, dtype) if wanted else None)
        for name, shape, kind in (
            ("running_mean", (num_features,), dtype),
            ("running_var", (num_features,), dtype),
            ("num_batches_tracked", (), gradsmith.int64),
        ):
            self.register_buffer(
                name, gradsmith.empty(shape, dtype=kind, device=device) if track_running_stats else None
            )
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches so far."""
        for buffer, value in ((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)):
            if self.track_running_stats and buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0, and forget the batches so far."""
        self.reset_running_stats()
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)

    @only_edits_the_dict
    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any, **named: Any
    ) -> None:
        if (local_metadata.get("version") or 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    def extra_repr(self) -> str:
        settings = f"{describe(self, 'eps momentum affine')}, bias={self.bias is not None}"
        return f"{self.num_features}, {settings}, track_running_stats={self.track_running_stats}"


class _BatchNorm(_NormBase):
    """Normalises with the batch's biased variance in training, and tracks the unbiased one for evaluation.

    With `momentum=None`, the running statistics are plain averages over all batches.
    """

    _dims: ClassVar[int]

    def _check_input_dim(self, input: Tensor) -> None:
        ranks = (2, 3) if self._dims == 1 else (self._dims + 2,)
        if input.ndim not in ranks:
            raise ValueError(f"expected {' or '.join(f'{rank}D' for rank in ranks)} input (got {input.ndim}D input)")

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            _ops._count_batch(self.num_batches_tracked)
            momentum = 1 / count_or(self.num_batches_tracked, 1) if momentum is None else momentum
        from_batch = self.training or (mean is None and variance is None)
        return functional.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum or 0.0, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (batch, channels, length), and tracks its statistics."""

    _dims = 1


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of (batch, channels, height, width), and tracks its statistics."""

    _dims = 2


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of (batch, channels, depth, height, width), and tracks its statistics."""

    _dims = 3


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation of any number of dimensions. Training it on several ranks raises."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Device = None,
        dtype: Dtype = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"expected at least 2D input (got {input.ndim}D input)")

    def forward(self, input: Tensor) -> Tensor:
        ranks = gradsmith.distributed
        if self.training and ranks.is_initialized() and ranks.get_world_size(self.process_group) > 1:
            raise NotImplementedError("gradsmith's SyncBatchNorm cannot pool statistics across ranks; use BatchNorm")
        return super().forward(input)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replaces each batch normalisation with one of these, which takes over its tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = (module.num_features, module.eps, module.momentum, module.affine, module.track_running_stats)
            result = SyncBatchNorm(*settings, process_group)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked", "training"):
                setattr(result, name, getattr(module, name))
        for name, child in module.named_children():
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: Dtype = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self._defer_parameters(device, dtype, weight=affine, bias=affine and bias)
        if track_running_stats:
            self.running_mean, self.running_var = (UninitializedBuffer(device=device, dtype=dtype) for _ in range(2))

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def _count_channels(self, input: Tensor) -> int:
        return input.shape[1]

    def initialize_parameters(self, input: Tensor) -> None:
        self.num_features = self._count_channels(input)
        if self.has_uninitialized_params():
            self._materialize(**dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (self.num_features,)))
            self.reset_parameters()


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that takes its number of channels from its first input."""

    cls_to_become = BatchNorm1d
    _dims = 1


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that takes its number of channels from its first input."""

    cls_to_become = BatchNorm2d
    _dims = 2


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that takes its number of channels from its first input."""

    cls_to_become = BatchNorm3d
    _dims = 3
