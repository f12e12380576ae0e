"""Layers whose values will be loaded anyway."""

import inspect
from typing import Any

import gradsmith

__all__ = ["skip_init"]


def skip_init(module_cls: type[Any], *args: Any, **kwargs: Any) -> Any:
    """Makes a module with no values in its tensors, and draws no random numbers. Its class must take a `device`."""
    if not issubclass(module_cls, gradsmith.nn.Module) or "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init takes a subclass of Module that has a device argument, not {module_cls}")
    return module_cls(*args, **kwargs | {"device": "meta"}).to_empty(device=kwargs.get("device", "cpu"))
