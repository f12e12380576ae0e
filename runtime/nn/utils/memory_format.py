"""The layout of convolutions' weights alone."""

from typing import Any

import gradsmith

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]


def _convert(module: Any, kinds: tuple[type[Any], ...], memory_format: Any) -> Any:
    for layer in module.modules():
        if isinstance(layer, kinds):
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: Any, memory_format: Any) -> Any:
    """Lays out the weight of each 2-D convolution in the module."""
    return _convert(module, (gradsmith.nn.Conv2d, gradsmith.nn.ConvTranspose2d), memory_format)


def convert_conv3d_weight_memory_format(module: Any, memory_format: Any) -> Any:
    """Lays out the weight of each 3-D convolution in the module."""
    return _convert(module, (gradsmith.nn.Conv3d, gradsmith.nn.ConvTranspose3d), memory_format)
