"""`ops`, in which operators are found by namespace and name."""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradsmith
from gradsmith.library._operator import Operator

OPERATORS: dict[str, Operator] = {}
"""By "namespace::name", or by "namespace::name.overload"."""

# Extensions that are compiled for PyTorch, and the modules here that define the same operators.
_EXTENSIONS = {("torchvision", "_C"): "_vision", ("torchvision", "image"): "_images"}
# Functions whose arguments are not those of the operator of the same name.
_UNLIKE_ATEN = ("cdist", "einsum", "lu", "meshgrid", "norm", "stft", "tensordot", "unique")
# Operators that libraries name as they load, and that are no public function.
_ONLY_NAMED = """
    _assert_scalar _assert_tensor_metadata _grouped_mm _pin_memory _sparse_addmm _sparse_mm_reduce_impl _to_copy alias
    index slice sym_constrain_range_for_size
"""


def add(operator: Operator, replaces: bool = False) -> Operator:
    if "::" not in operator.name():
        raise ValueError(f'an operator is named "namespace::name", not {operator.name()!r}')
    if operator.name() in OPERATORS and not replaces:
        raise RuntimeError(f"the operator {operator.name()} is already defined")
    OPERATORS[operator.name()] = operator
    return operator


class Overloads:
    """All of the operators of one name. A call goes to the first that takes its arguments."""

    def __init__(self, name: str) -> None:
        self._name, self.__name__ = name, name.partition("::")[2]

    def overloads(self) -> list[str]:
        return [key.partition(".")[2] or "default" for key in OPERATORS if key.partition(".")[0] == self._name]

    def __getattr__(self, overload: str) -> Operator:
        if overload.startswith("__") or overload not in self.overloads():
            raise AttributeError(f"the operator has no overload {overload!r}")
        return OPERATORS[f"{self._name}.{overload}".removesuffix(".default")]

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        *others, last = (getattr(self, overload) for overload in self.overloads())
        return next((each for each in others if _takes(each.signature, args, keywords)), last)(*args, **keywords)


def _takes(signature: inspect.Signature, args: Any, keywords: Any) -> bool:
    try:
        signature.bind(*args, **keywords)
    except TypeError:
        return False
    return True


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Overloads:
        if name.startswith("__") or not (found := Overloads(f"{self._name}::{name}")).overloads():
            raise AttributeError(f"no operator {name!r} is defined in this namespace")
        vars(self)[name] = found
        return found


class _BuiltIn:
    """`aten.name` and each of its overloads are the public function of that name, which tells them apart by itself."""

    def __init__(self, name: str, function: Callable[..., Any] | None) -> None:
        self.__name__, self._function = name, function

    def overloads(self) -> list[str]:
        return ["default"]

    def __getattr__(self, overload: str) -> _BuiltIn:
        if overload.startswith("_"):
            raise AttributeError(overload)
        return self

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if self._function is None:
            raise NotImplementedError(f"gradsmith lacks the operator aten::{self.__name__}")
        return self._function(*args, **keywords)


class _Aten:
    def __getattr__(self, name: str) -> _BuiltIn:
        function = getattr(gradsmith, name, None) or getattr(gradsmith.Tensor, name, None)
        if name.startswith("__") or not (callable(function) or name in _ONLY_NAMED.split()):
            raise AttributeError(f"gradsmith lacks the operator aten::{name}")
        vars(self)[name] = found = _BuiltIn(name, None if name in _UNLIKE_ATEN else function)
        return found


class _Ops:
    aten = _Aten()

    def __getattr__(self, name: str) -> _Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        vars(self)[name] = found = _Namespace(name)
        return found

    @staticmethod
    def load_library(path: str | os.PathLike[str]) -> None:
        """Nothing that is compiled for PyTorch can load. For a few such files, gradsmith has the operators itself."""
        if (module := _EXTENSIONS.get((Path(path).parent.name, Path(path).name.partition(".")[0]))) is None:
            raise OSError(f"gradsmith cannot load {os.fspath(path)}, which is compiled for PyTorch")
        importlib.import_module(f"gradsmith.library.{module}")


ops = _Ops()
