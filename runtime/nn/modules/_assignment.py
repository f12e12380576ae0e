"""Decides whether a module's attribute is a parameter, a buffer, a child or none of them, and checks a new member."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gradsmith.nn.modules._members import Members
from gradsmith.nn.parameter import Buffer, Parameter

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module

TABLES = ("_parameters", "_buffers", "_modules")


def table_of(module: Module, name: str) -> str | None:
    attributes = vars(module)
    return next((table for table in TABLES if name in attributes.get(table, ())), None)


def check_member(module: Module, table: str, name: str, member: object, kind: type) -> None:
    if table not in vars(module):
        raise AttributeError(f"{type(module).__name__} must call super().__init__() before it sets {name!r}")
    if not isinstance(name, str):
        raise TypeError(f"a member's name must be a string, not {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f"{name!r} cannot name a member, because names are joined with dots into paths")
    if name not in vars(module)[table] and hasattr(module, name):
        raise KeyError(f"{type(module).__name__} already has an attribute {name!r}")
    if member is not None and not isinstance(member, kind):
        raise TypeError(f"{name!r} must be a {kind.__name__} or None, not {type(member).__name__}")


def assign_member(module: Module, name: str, value: Any, is_module: bool) -> bool:
    """Returns False, having done nothing, for an ordinary attribute."""
    attributes, current = vars(module), table_of(module, name)
    table = current
    if isinstance(value, Parameter):
        table = "_parameters"
    elif isinstance(value, Buffer) and current in (None, "_buffers"):
        table = "_buffers"
    elif is_module and current != "_parameters":
        table = "_modules"
    if table != current and name in attributes:
        delattr(module, name)

    if table == "_parameters":
        module.register_parameter(name, value)
    elif table == "_buffers":
        persistent = name not in attributes.get("_non_persistent_buffers_set", ())
        module.register_buffer(name, value, value.persistent if isinstance(value, Buffer) else persistent)
    elif table == "_modules" and table in attributes and is_module:
        # Unlike add_module, an assignment may shadow a default on the class, such as `head = None`.
        module._modules[name] = value
    elif table == "_modules":
        module.add_module(name, value)
    elif name in TABLES:
        entries = dict(value)
        for stale in attributes.get(name, ()):
            del attributes[stale]
        attributes[name] = Members(module, entries)
    else:
        return False
    return True
