"""The named tuples that ops with several results return."""

import collections
import functools
from typing import Any


def result_of(op: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return named_tuple(op, fields)(*items)


def named_tuple(op: str, fields: tuple[str, ...]) -> type:
    """An op's overloads share one class."""
    return _named_tuple(op.partition(".")[0], fields)


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> type:
    def show(self: Any) -> str:
        items = ",\n".join(f"{field}={value!r}" for field, value in zip(fields, self, strict=True))
        return f"torch.return_types.{name}(\n{items})"

    base: Any = collections.namedtuple(name, fields)  # type: ignore[misc]
    members = {
        "__slots__": (),
        "__repr__": show,
        "__reduce__": lambda self: (result_of, (name, fields, tuple(self))),
    }
    return type(name, (base,), members)


def named(op: str, **items: object) -> Any:
    return result_of(op, tuple(items), tuple(items.values()))
