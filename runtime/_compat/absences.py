"""Says so when a program asks for a name that PyTorch has and gradsmith lacks, and loads heavy modules on first use."""

import functools
import importlib
import os
import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NoReturn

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
    """Gives a module its `__getattr__`.

    `lazy` maps a name to the submodule that is it, or that defines it. A module elsewhere is given by its whole name,
    and "_family_*" stands for every name that begins so.
    """
    attributes = vars(sys.modules[module_name])
    theirs = "torch" + module_name.removeprefix("gradsmith")

    def find(name: str) -> object:
        if home := lazy.get(name) or lazy.get(name[: name.find("_", 1)] + "_*"):
            source = importlib.import_module(home if home.startswith("gradsmith") else f"{module_name}.{home}")
            attributes[name] = source if home == name else getattr(source, name)
            return attributes[name]
        if not name.startswith("__"):
            from gradsmith._compat import placeholders

            if (placeholder := placeholders.find(theirs.removeprefix("torch").lstrip("."), name)) is not None:
                return placeholder
        refuse_if_absent(theirs, name)
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    attributes.setdefault("__getattr__", find)
    if lazy:
        attributes["__dir__"] = lambda: sorted({*attributes, *filter(str.isidentifier, lazy)})


class MissingModules:
    """The last finder of `sys.meta_path`, for the modules of the features that gradsmith will not have."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        if not name.startswith("gradsmith."):
            return None
        from gradsmith._compat import placeholders

        return placeholders.module_spec(name)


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
