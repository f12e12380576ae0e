"""Follows a composite's recipe: indexes a tensor, or calls a public function, in gradsmith or in PyTorch.

Wheels keep recipes, so keys and forms are only ever added. The compiler's `functions.py` writes them.
"""

import functools
import importlib
import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradsmith._device import device_of

# GsType, in gradsmith.h. Any other result is kept as an object, as a Generator is.
_CORE_TYPES = {"Tensor": 0, "Tensor[]": 1, "int": 4, "int[]": 5, "bool": 6, "any": 9}
_parse = functools.cache(json.loads)
indexed_ops: dict[str, Callable[[Sequence[Any]], Any]] = {}
"""Those of every file that has been loaded, by key."""


def follow(recipe: Mapping[str, Any], library: Any, values: Sequence[Any], device: Any) -> Any:
    """`device` is where a function that is given no tensor makes its result."""
    home, name = recipe["home"], recipe["name"]
    args = [_fill(argument, values) for argument in recipe["args"]]
    if home == "[]":
        result = args[0][args[1]]
    elif home == ".":
        if not isinstance(args[0], tuple):
            raise TypeError(f"a formula asked for the result '{name}' of a function that gave a single tensor")
        result = getattr(args[0], name)
    else:
        keywords = {key: _fill(argument, values) for key, argument in recipe["keywords"].items()}
        if recipe["factory"]:
            keywords.setdefault("device", device)
        result = operator.attrgetter(f"{home}.{name}".lstrip("."))(library)(*args, **keywords)
    if recipe["gives"] == "Tensor" and not isinstance(result, library.Tensor):
        hint = "; pick one of its results, as in 'f(x)[0]'" if isinstance(result, tuple) else ""
        raise TypeError(f"a formula needs one tensor from '{name}', but got {type(result).__name__}{hint}")
    if recipe["gives"] == "Tensor[]" and not isinstance(result, tuple | list):
        raise TypeError(f"a formula needs several tensors from '{name}', but got one")
    return result


def follow_for_core(text: str, library: Any, values: Sequence[Any], device: int) -> tuple[Any, int]:
    recipe = _parse(text)
    if recipe["home"] == "indexed":
        return indexed_ops[recipe["name"]](values), _CORE_TYPES[recipe["gives"]]
    if recipe["home"] == "by ops":
        run = importlib.import_module("gradsmith._op_files.on_complex").run_by_ops
        return run(recipe["name"], values), _CORE_TYPES[recipe["gives"]]
    return follow(recipe, library, values, str(device_of(device))), _CORE_TYPES[recipe["gives"]]


def _fill(argument: Any, values: Sequence[Any]) -> Any:
    if argument == "...":
        return ...
    if isinstance(argument, dict):
        ((kind, items),) = argument.items()
        filled = [_fill(item, values) for item in items]
        return slice(*filled) if kind == "slice" else tuple(filled) if kind == "tuple" else filled
    value = values[argument]
    if not isinstance(value, tuple | list):
        return value
    # As an index, a list of ints picks along one dimension, and a tuple of tensors has one for each.
    if not any(hasattr(item, "ndim") for item in value):
        return list(value)
    return value if isinstance(value, tuple) else tuple(value)
