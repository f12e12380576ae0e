"""Turns samples into a batch."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field.

    Ints become int64 and floats float64. Tuples become lists, and strings are left as they are.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return gradsmith.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_numpy(first):
        if first.dtype.kind in "SUO":
            raise TypeError(f"default_collate cannot make a tensor of arrays of {first.dtype}")
        return gradsmith.stack([gradsmith.as_tensor(sample) for sample in batch])
    if isinstance(first, float | int):
        return gradsmith.tensor(batch, dtype=gradsmith.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return _like_mapping(first, {key: default_collate([sample[key] for sample in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"each sample in a batch must have the same length, but they have {sorted(lengths)}")
        return _like_sequence(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(
        f"default_collate takes tensors, arrays, numbers, strings, dicts and lists, not {type(first).__name__}; "
        "convert it in the data set, or pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """One sample, with its NumPy arrays as tensors."""
    if isinstance(data, str | bytes):
        return data
    if _is_numpy(data):
        return data if data.dtype.kind in "SUO" else gradsmith.as_tensor(data)
    if isinstance(data, Mapping):
        return _like_mapping(data, {key: default_convert(value) for key, value in data.items()})
    return _like_sequence(data, list(map(default_convert, data))) if isinstance(data, Sequence) else data


def _is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")  # there can be no array before it is imported
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic)


def _like_mapping(model: Mapping[Any, Any], fields: dict[Any, Any]) -> Any:
    try:
        if not isinstance(model, MutableMapping):
            return type(model)(fields)  # type: ignore[call-arg]
        result = copy.copy(model)
        result.update(fields)
        return result
    except TypeError:
        return fields


def _like_sequence(model: Sequence[Any], fields: list[Any]) -> Any:
    return type(model)(*fields) if isinstance(model, tuple) and hasattr(model, "_fields") else fields
