"""Takes nested tuples, lists and dicts apart into their leaves, and puts them together again."""

from collections.abc import Callable, Iterable
from typing import Any

REGISTERED: dict[type, tuple[Callable[[Any], tuple[Any, Any]], Callable[[Any, Any], Any]]] = {}
"""How to take apart and put together the classes that a program has given to `utils._pytree`."""


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    kind = type(tree)
    if kind in REGISTERED:
        flatten, unflatten = REGISTERED[kind]
        items, context = flatten(tree)
        return unflatten([map_leaves(function, item) for item in items], context)
    if kind in (tuple, list):
        return kind([map_leaves(function, item) for item in tree])
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return kind(*[map_leaves(function, item) for item in tree])
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update({key: map_leaves(function, item) for key, item in tree.items()})
        return mapped
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    """The structure of `tree` around other leaves."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)


def leaves_like(model: Any, tree: Any, what: str) -> list[Any]:
    """The leaves of `tree` in the order of those of `model`, whose structure it must have."""
    if type(model) in REGISTERED and type(tree) is type(model):
        model, tree = (list(REGISTERED[type(each)][0](each)[0]) for each in (model, tree))
    if isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        return [leaf for key in model for leaf in leaves_like(model[key], tree[key], what)]
    if isinstance(model, tuple | list) and isinstance(tree, tuple | list) and len(model) == len(tree):
        return [leaf for part, item in zip(model, tree, strict=True) for leaf in leaves_like(part, item, what)]
    if isinstance(model, dict | tuple | list) or isinstance(tree, dict | tuple | list):
        raise RuntimeError(f"Expected {what} to have the same structure of tuples, lists and dicts")
    return [tree]


def as_tuple(values: Any) -> tuple[Any, ...]:
    """The items of a tuple or a list, or any other value alone."""
    return tuple(values) if isinstance(values, tuple | list) else (values,)
