"""What the layers' constructors share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import gradsmith
from gradsmith.nn.parameter import Parameter

Device: TypeAlias = gradsmith.device | str | None
Dtype: TypeAlias = gradsmith.dtype | None
Sizes: TypeAlias = int | Sequence[int]


def repeated(sizes: Sizes, count: int) -> tuple[int, ...]:
    """One number stands for every dimension."""
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * count


def new_parameter(shape: Sequence[int], device: Device, dtype: Dtype) -> Parameter:
    """Its values are still to be set."""
    return Parameter(gradsmith.empty(tuple(shape), device=device, dtype=dtype))


def describe(layer: object, names: str) -> str:
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names.split())
