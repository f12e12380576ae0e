"""Says so when a program asks for a name that PyTorch has and gradsmith lacks, and loads heavy modules on first use."""

import functools
import importlib
import os
import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import NoReturn

_ADVICE = "docs/compatibility.md lists what it has"


@functools.cache
def pytorch_names() -> dict[str, str]:
    """PyTorch's public names, separated by spaces, for each of its namespaces. `make docs` writes the file."""
    with open(os.path.join(os.path.dirname(__file__), "pytorch_names.txt"), encoding="ascii") as lines:
        return dict(line.rstrip().partition(": ")[::2] for line in lines)


def refuse_if_absent(theirs: str, name: str, kind: type = object) -> None:
    """Raises if PyTorch's namespace has the name. If `kind` has it too, it is a property that failed."""
    if not name.startswith("_") and f" {name} " in f" {pytorch_names().get(theirs, '')} " and not hasattr(kind, name):
        # The empty `name` keeps Python from suggesting a look-alike, as if this were a typo.
        raise AttributeError(f"gradsmith lacks {theirs}.{name}; {_ADVICE}", name="")


def explain_absences(module_name: str, lazy: Mapping[str, str] = MappingProxyType({})) -> None:
    """Gives a module its `__getattr__`. `lazy` maps a name to the submodule that is it, or that defines it."""
    attributes = vars(sys.modules[module_name])
    theirs = "torch" + module_name.removeprefix("gradsmith")

    def find(name: str) -> object:
        if name in lazy:
            submodule = importlib.import_module(f"{module_name}.{lazy[name]}")
            attributes[name] = submodule if lazy[name] == name else getattr(submodule, name)
            return attributes[name]
        refuse_if_absent(theirs, name)
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    attributes.setdefault("__getattr__", find)
    if lazy:
        attributes["__dir__"] = lambda: sorted({*attributes, *lazy})


class Absent:
    """Stands in a class for an attribute that it lacks. A `__getattr__` would slow down every attribute it has."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"gradsmith lacks {self._name}; {_ADVICE}", name="")


def mark_absences(kind: type, theirs: str) -> None:
    absent = set(pytorch_names().get(theirs, "").split()).difference(dir(kind))
    for name in absent:
        setattr(kind, name, Absent(f"{theirs}.{name}"))
    listed = kind.__dir__
    kind.__dir__ = lambda self: [name for name in listed(self) if name not in absent or hasattr(self, name)]  # type: ignore[method-assign,call-arg,assignment,misc]
