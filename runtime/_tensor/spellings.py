"""The further keywords that PyTorch takes for an argument, and its flags that change no result."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

_CUTS = dict.fromkeys(("sections", "indices", "tensor_indices_or_sections"), "indices_or_sections")
# For a function or an op, the parameter that each further keyword names.
_KEYWORDS = {
    **dict.fromkeys(("tensor_split", "hsplit", "vsplit", "dsplit"), _CUTS),
    **{name: {"input": "A"} for name in ("det", "inv", "slogdet", "solve_triangular")},
    **{name: {"self": "input"} for name in ("bucketize", "float_power", "searchsorted")},
    "isin": {"element": "elements", "test_element": "test_elements"},
    "one_hot": {"input": "tensor"},
    "split": {"tensor": "input"},
    "vector_norm": {"input": "x"},
}
_FROM_NUMPY = {"x": "input", "a": "input", "x1": "input", "x2": "other"}
# `gather` has only a dense gradient, so its flag may only be off.
_FLAGS = {"gather": ("sparse_grad", (False,)), "expand": ("implicit", (False, True))}
_FLAGS["layer_norm"] = ("cudnn_enable", (False, True))


def _renamed(keywords: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    renamed = {names.get(key, key): value for key, value in keywords.items()}
    if len(renamed) < len(keywords):
        raise TypeError(f"two of the keywords {', '.join(keywords)} name the same argument")
    return renamed


def also_spelled(function: _Function) -> _Function:
    """Lets a plain function take the keywords that are listed for it."""
    names = _KEYWORDS[function.__name__]

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **_renamed(keywords, names)) if keywords else function(*args)

    return cast(_Function, call)


def respelled(op: str, args: list[Any], keywords: dict[str, Any]) -> tuple[list[Any], dict[str, Any]] | None:
    """A call that matched no overload of an op, in the terms of its signature; or None if it has nothing to change."""
    if op == "layer_norm" and len(args) == 6 and isinstance(args[5], bool):
        return args[:5], keywords
    flag, values = _FLAGS.get(op, ("", ()))
    if isinstance(keywords.get(flag), bool):
        if keywords[flag] not in values:
            raise NotImplementedError(f"{op}() does not support {flag}={keywords[flag]}")
        return args, {key: value for key, value in keywords.items() if key != flag}
    names = {} if op.startswith("_") else _KEYWORDS.get(op, _FROM_NUMPY)
    return (args, _renamed(keywords, names)) if names.keys() & keywords.keys() else None
