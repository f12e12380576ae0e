"""Declares the operators that gradsmith has in place of a compiled extension's."""

import inspect
from typing import Any, NoReturn

from gradsmith.library import _keys, _registry
from gradsmith.library._operator import Kernel, Operator


def provide(namespace: str, kernels: dict[str, Kernel], lacking: str) -> None:
    """Those that are `lacking` are defined too, because their library registers things for them as it loads."""

    def refusing(name: str) -> Kernel:
        def refuse(*args: Any) -> NoReturn:
            raise NotImplementedError(f"gradsmith lacks the operator {namespace}::{name}")

        return refuse

    for name, kernel in (kernels | {name: refusing(name) for name in lacking.split()}).items():
        operator = Operator(f"{namespace}::{name}", inspect.signature(kernel), [])
        _registry.add(operator).kernels[_keys.IMPLICIT] = kernel
