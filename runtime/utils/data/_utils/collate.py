"""Turns samples into a batch."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, TypeAlias

import gradsmith
from gradsmith._tensor import Tensor

Rules: TypeAlias = dict[type | tuple[type, ...], Callable[..., Any]]

# Hand-written collate functions import these two.
np_str_obj_array_pattern = re.compile("[SaUO]")
default_collate_err_msg_format = (
    "default_collate takes tensors, arrays, numbers, strings, dicts and lists, not {}; "
    "convert it in the data set, or pass a collate_fn"
)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field.

    Ints become int64 and floats float64. Tuples become lists, and strings are left as they are. To batch another type,
    add a function to `default_collate_fn_map`.
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)


def collate(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Any:
    """Batch each field with the function for its exact type, or else for the first type that it is an instance of."""
    first, rules = batch[0], collate_fn_map or {}
    rule = rules.get(type(first)) or next((rule for kind, rule in rules.items() if isinstance(first, kind)), None)
    if rule is not None:
        return rule(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        fields = {key: collate([sample[key] for sample in batch], collate_fn_map=collate_fn_map) for key in first}
        return _like_mapping(first, fields)
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"each sample in a batch must have the same length, but they have {sorted(lengths)}")
        columns = zip(*batch, strict=True)
        return _like_sequence(first, [collate(column, collate_fn_map=collate_fn_map) for column in columns])
    raise TypeError(default_collate_err_msg_format.format(type(first).__name__))


def collate_tensor_fn(batch: Sequence[Tensor], *, collate_fn_map: Rules | None = None) -> Tensor:
    return gradsmith.stack(list(batch))


def collate_numpy_array_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Any:
    if batch[0].dtype.kind in "SUO":
        raise TypeError(f"default_collate cannot make a tensor of arrays of {batch[0].dtype}")
    return collate([gradsmith.as_tensor(sample) for sample in batch], collate_fn_map=collate_fn_map)


def collate_float_fn(batch: Sequence[float], *, collate_fn_map: Rules | None = None) -> Tensor:
    return gradsmith.tensor(batch, dtype=gradsmith.float64)


def collate_int_fn(batch: Sequence[int], *, collate_fn_map: Rules | None = None) -> Tensor:
    return gradsmith.tensor(batch)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Sequence[Any]:
    return batch


class _MatchesNumPy(type):
    def __instancecheck__(cls, value: object) -> bool:
        return _is_numpy(value)


class _NumPyValue(metaclass=_MatchesNumPy):
    """Any NumPy array or scalar is an instance of this, so the table can name them without importing NumPy."""


default_collate_fn_map: Rules = {
    Tensor: collate_tensor_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
    _NumPyValue: collate_numpy_array_fn,
    float: collate_float_fn,
    int: collate_int_fn,
}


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
    if isinstance(model, tuple):
        return type(model)(*fields) if hasattr(model, "_fields") else fields
    try:
        if not isinstance(model, MutableSequence):
            return type(model)(fields)  # type: ignore[call-arg]
        result = copy.copy(model)
        for position, field in enumerate(fields):
            result[position] = field
        return result
    except TypeError:
        return fields
