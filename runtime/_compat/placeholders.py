"""Makes the modules and names of `missing_features.py`."""

import abc
import functools
import importlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from gradsmith._compat.missing_features import FEATURES

_ADVICE = "docs/compatibility.md lists what it has"


class _Placeholder(abc.ABCMeta):
    """Libraries mix abstract bases into their subclasses, so this metaclass must cover those."""

    _complaint: str

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(cls._complaint, name="")

    def __getitem__(cls, parameters: object) -> type:
        return cls

    def __repr__(cls) -> str:
        return f"<{cls.__qualname__}: {cls._complaint}>"


def _path(module: str, name: str = "") -> str:
    return ".".join(filter(None, ("torch", module, name)))


def _refusing(module: str, name: str, feature: str) -> type:
    complaint = f"gradsmith lacks {feature}, which {_path(module, name)} is part of; {_ADVICE}"

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(complaint)

    base = Warning if name.endswith("Warning") else RuntimeError if name.endswith("Error") else object
    members = {"__new__": refuse, "_complaint": complaint, "__module__": _path(module), "__doc__": complaint}
    return _Placeholder(name, (base,), members)


def _unchanged(*args: Any, **kwargs: Any) -> Any:
    """It serves both `@name` and `@name(...)`."""
    return args[0] if len(args) == 1 and callable(args[0]) else lambda function: function


def _returning(value: bool | None) -> Callable[..., bool | None]:
    return lambda *args, **kwargs: value


@functools.cache
def entries() -> dict[tuple[str, str], tuple[str, str]]:
    """For each module and name, the feature and the name as the table spells it."""
    return {
        (module, word.strip("@?!").partition("=")[0]): (feature, word)
        for feature, modules in FEATURES.items()
        for module, words in modules.items()
        for word in words.split()
    }


@functools.cache
def _feature_of(module: str) -> str | None:
    return next((feature for feature, modules in FEATURES.items() if module in modules), None)


@functools.cache
def find(module: str, name: str) -> object | None:
    """What stands for a name of a module, or for its submodule. None if the table does not list it."""
    inner = f"{module}.{name}".lstrip(".")
    if (entry := entries().get((module, name))) is None:
        return importlib.import_module(f"gradsmith.{inner}") if _feature_of(inner) else None
    feature, word = entry
    if "=" in word:
        real: object = getattr(importlib.import_module(f"gradsmith.{word.partition('=')[2]}"), name)
        return real
    if word.startswith("@"):
        return _unchanged
    return _refusing(module, name, feature) if word == name else _returning(False if word.endswith("?") else None)


def is_placeholder(module: str, name: str) -> bool:
    return (module, name) in entries() or isinstance(find(module, name), MissingModule)


class MissingModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        module = self.__name__.removeprefix("gradsmith.")
        if (found := find(module, name)) is None:
            raise AttributeError(f"gradsmith lacks {_feature_of(module)}, and with it {_path(module, name)}", name="")
        return found


class _Loader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return MissingModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Its names are made as they are asked for."""


def module_spec(name: str) -> ModuleSpec | None:
    is_listed = _feature_of(name.removeprefix("gradsmith.")) is not None
    return ModuleSpec(name, _Loader(), is_package=True) if is_listed else None  # type: ignore[arg-type]
