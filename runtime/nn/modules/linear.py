"""Fully connected layers."""

from __future__ import annotations

import math
from typing import Any

import gradsmith
from gradsmith._ops import linear
from gradsmith._tensor import Tensor
from gradsmith.nn import functional, init
from gradsmith.nn.modules._settings import Device, Dtype, describe, new_parameter
from gradsmith.nn.modules.lazy import LazyModuleMixin
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parameter import Parameter

__all__ = ["Bilinear", "Identity", "LazyLinear", "Linear"]


class Identity(Module):
    """Returns its input. It accepts any constructor arguments, so that it can stand in for another layer's class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Module):
    """`input @ weight.T + bias` over the last dimension. `weight` is shaped (out_features, in_features)."""

    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: gradsmith.device | str | None = None,
        dtype: gradsmith.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weight = Parameter(gradsmith.empty((out_features, in_features), device=device, dtype=dtype))
        offset = Parameter(gradsmith.empty((out_features,), device=device, dtype=dtype)) if bias else None
        self.register_parameter("bias", offset)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight, then the bias, uniformly within `1 / sqrt(in_features)` of zero."""
        # This slope gives that bound with PyTorch's rounding, which float64 weights would reveal.
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            fan_in = self.weight.shape[1]
            bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear`, under the name that PyTorch gives to an attention layer's output."""


class LazyLinear(LazyModuleMixin, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(self, out_features: int, bias: bool = True, device: Device = None, dtype: Dtype = None) -> None:
        super().__init__(0, 0, False)
        self.out_features = out_features
        self._defer_parameters(device, dtype, weight=True, bias=bias)

    def reset_parameters(self) -> None:
        if self.in_features and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        is_new = self.has_uninitialized_params()
        self._materialize(weight=(self.out_features, input.shape[-1]), bias=(self.out_features,))
        if self.weight.shape[-1] != input.shape[-1]:
            raise AssertionError(f"the input has {input.shape[-1]} features, and the weight {self.weight.shape[-1]}")
        self.in_features = input.shape[-1]
        if is_new:
            self.reset_parameters()


class Bilinear(Module):
    """`input1 @ weight[i] @ input2 + bias[i]`, for each output feature `i`."""

    bias: Parameter | None

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__()
        if in1_features <= 0:
            raise ValueError(f"in1_features must be positive, not {in1_features}")
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self.weight = new_parameter((out_features, in1_features, in2_features), device, dtype)
        self.register_parameter("bias", new_parameter((out_features,), device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight, then the bias, uniformly within `1 / sqrt(in1_features)` of zero."""
        bound = 1 / math.sqrt(self.in1_features)
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return functional.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{describe(self, 'in1_features in2_features out_features')}, bias={self.bias is not None}"
