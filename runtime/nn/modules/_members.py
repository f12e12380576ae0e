"""The tables in which a module keeps its parameters, buffers and children, and what may go into each."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from gradsmith.nn.modules._global_hooks import after_registration_hooks
from gradsmith.nn.parameter import Buffer, Parameter

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module

T = TypeVar("T")

TABLES = ("_parameters", "_buffers", "_modules")
# The names and types are PyTorch's, because programs edit these tables, and saved modules hold them.
BOOKKEEPING: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(TABLES, dict),
    "_non_persistent_buffers_set": set,
    "_is_full_backward_hook": lambda: None,
    **dict.fromkeys(
        (
            "_backward_pre_hooks",
            "_backward_hooks",
            "_forward_hooks",
            "_forward_hooks_with_kwargs",
            "_forward_hooks_always_called",
            "_forward_pre_hooks",
            "_forward_pre_hooks_with_kwargs",
            "_state_dict_hooks",
            "_state_dict_pre_hooks",
            "_load_state_dict_pre_hooks",
            "_load_state_dict_post_hooks",
        ),
        OrderedDict,
    ),
}


def upgrade(module: Module) -> None:
    """Completes a module that an older gradsmith or PyTorch pickled, even if its own `__setstate__` did not."""
    attributes = vars(module)
    if "_parameters" not in attributes or BOOKKEEPING.keys() <= attributes.keys():
        return
    attributes.update({name: make() for name, make in BOOKKEEPING.items() if name not in attributes})
    # The first release also kept each member in the instance dict, where it would hide later changes to its table.
    for table in TABLES:
        for name in attributes[table]:
            attributes.pop(name, None)


def table_of(module: Module, name: str) -> str | None:
    attributes = vars(module)
    for table in TABLES:
        if name in attributes.get(table, ()):
            return table
    return None


def add_member(module: Module, table: str, name: str, member: object, kind: type) -> None:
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
    vars(module)[table][name] = after_registration_hooks(table, module, name, member)


def assign_member(module: Module, name: str, value: Any, is_module: bool) -> bool:
    """Returns False, having done nothing, for an ordinary attribute."""
    attributes = vars(module)
    table = current = table_of(module, name)
    if isinstance(value, Parameter):
        table = "_parameters"
    elif isinstance(value, Buffer) and current in (None, "_buffers"):
        table = "_buffers"
    elif is_module and current != "_parameters":
        table = "_modules"
    if table is None:
        return False
    attributes.pop(name, None)
    if current not in (None, table):
        del attributes[current][name]
        module._non_persistent_buffers_set.discard(name)

    if table == "_parameters":
        module.register_parameter(name, value)
    elif table == "_buffers":
        hidden = attributes.get("_non_persistent_buffers_set", ())
        persistent = value.persistent if isinstance(value, Buffer) else name not in hidden
        if persistent and not _names_persistence(module.register_buffer):
            module.register_buffer(name, value)
        else:
            module.register_buffer(name, value, persistent)
    elif table not in attributes:
        raise AttributeError(f"{type(module).__name__} must call super().__init__() before it sets {name!r}")
    elif is_module or value is None:
        # Unlike add_module, an assignment may shadow a default on the class, such as `head = None`.
        module._modules[name] = after_registration_hooks(table, module, name, value)
    else:
        raise TypeError(f"{name!r} must be a Module or None, not {type(value).__name__}")
    return True


def _names_persistence(register_buffer: object) -> bool:
    """An override may be older than that argument, or have another default for it."""
    code = getattr(register_buffer, "__code__", None)
    return code is not None and "persistent" in code.co_varnames[: code.co_argcount]


def join_path(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def distinct(named: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    # The values pin each member, so that its id cannot be reused while the caller replaces members.
    seen: dict[int, T] = {}
    for name, member in named:
        if id(member) not in seen:
            seen[id(member)] = member
            yield name, member
