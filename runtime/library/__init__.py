"""Operators that are defined in Python, by PyTorch's interface. An op file gives a fused one, with its gradients."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from gradsmith import _dtypes, _tree
from gradsmith._compat.absences import explain_absences
from gradsmith._tensor import Tensor
from gradsmith.amp import autocast
from gradsmith.library import _keys, _registry
from gradsmith.library._operator import Kernel, Operator, read_schema

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "impl_abstract",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_vmap",
]

_Devices = str | Iterable[str] | None


def _operator(op: Any) -> Operator:
    """Of a name, of what `custom_op` returned, or of something in `ops`."""
    if isinstance(op, CustomOpDef):
        return op._operator
    if not isinstance(op, str):
        return op if isinstance(op, Operator) else op.default
    if (name := op.removesuffix(".default")) not in _registry.OPERATORS:
        raise RuntimeError(f"operator {op} does not exist")
    return _registry.OPERATORS[name]


def _key(name: str) -> str:
    name = {"default": _keys.EXPLICIT, "meta": "Meta"}.get(name, name)
    if (key := name.upper() if name.islower() else name) not in _keys.DispatchKey.__members__:
        raise NotImplementedError(f"gradsmith has no dispatch key {name!r}")
    return key


def _registering(register: Callable[[Kernel], object], func: Kernel | None) -> Any:
    """Lets a function be given at once, or be decorated."""

    def decorate(function: Kernel) -> Kernel:
        register(function)
        return function

    return decorate if func is None else decorate(func)


def define(qualname: str, schema: str, *, lib: object = None, tags: object = ()) -> None:
    """Adds an operator with no kernel yet. `tags` speak to tracers, of which there are none."""
    _registry.add(Operator(qualname, *read_schema(schema)[1:]))


def register_kernel(op: Any, device_types: _Devices, func: Kernel | None = None, /, *, lib: object = None) -> Any:
    """Gives an operator its function for some devices or dispatch keys, or for all devices if that is None."""
    names = [device_types or "default"] if isinstance(device_types, str | None) else device_types
    kernels, keys = _operator(op).kernels, list(map(_key, names))
    return _registering(lambda function: kernels.update(dict.fromkeys(keys, function)), func)


def impl(qualname: Any, types: Any, func: Any = None, *, lib: object = None) -> Any:
    """`register_kernel`. In its older form it takes a Library, a name and a key, and is a decorator."""
    if isinstance(qualname, Library):
        return _registering(lambda function: qualname.impl(types, function, func or ""), None)
    return register_kernel(qualname, types, func)


def register_fake(
    op: Any, func: Kernel | None = None, /, *, lib: object = None, _stacklevel: int = 1, allow_override: bool = False
) -> Any:
    """Gives an operator the function that makes its results on `meta`."""
    return register_kernel(op, "meta", func)


impl_abstract = register_fake


def register_autograd(op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None, lib: object = None) -> None:
    """`setup_context(ctx, inputs, output)` and `backward(ctx, *grads)` are those of an `autograd.Function`."""
    if (operator := _operator(op)).written:
        raise RuntimeError(f"{operator.name()} writes to its arguments, so it cannot be given a gradient")
    operator.gradient = backward, setup_context


def register_autocast(op: Any, device_type: str, cast_inputs: _dtypes.dtype, /, *, lib: object = None) -> None:
    """Under `autocast`, the operator's floats of up to 32 bits are cast to a dtype, and it runs with autocast off."""
    if device_type not in ("cpu", "cuda"):
        raise ValueError(f'device_type must be "cpu" or "cuda", not {device_type!r}')
    operator = _operator(op)

    def cast(value: Any) -> Any:
        is_float = isinstance(value, Tensor) and value.is_floating_point() and value.itemsize <= 4
        return value.to(cast_inputs) if is_float and value.device.type == device_type else value

    def kernel(*args: Any, **keywords: Any) -> Any:
        with autocast(device_type, enabled=False):
            return operator(*_tree.map_leaves(cast, args), **keywords)

    operator.kernels[f"Autocast{device_type.upper()}"] = kernel


def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: object = None) -> Any:
    """`func(info, in_dims, *args)` takes whole batches, and returns the results and their batch dimensions."""
    return _registering(functools.partial(setattr, _operator(op), "batch_rule"), func)


class Library:
    """Defines operators in one namespace, and gives them kernels."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f'kind must be "DEF", "FRAGMENT" or "IMPL", not {kind!r}')
        if ns == "aten":
            raise NotImplementedError("the kernels of gradsmith's built-in ops cannot be replaced")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    def _qualified(self, name: str) -> str:
        return name if "::" in name else f"{self.ns}::{name}"

    def define(self, schema: str, alias_analysis: str = "", *, tags: object = ()) -> str:
        name = read_schema(schema)[0]
        define(self._qualified(name), schema)
        return name

    def impl(self, op_name: Any, fn: Kernel, dispatch_key: str = "", *, allow_override: bool = False) -> None:
        op = self._qualified(op_name) if isinstance(op_name, str) else op_name
        register_kernel(op, dispatch_key or self.dispatch_key or _keys.IMPLICIT, fn)


class CustomOpDef:
    """What `custom_op` returns: the operator, with methods that add to it."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._operator(*args, **keywords)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._operator.name()})>"

    def register_kernel(self, device_types: _Devices, fn: Kernel | None = None, /) -> Any:
        return register_kernel(self, device_types, fn)

    def register_fake(self, fn: Kernel, /) -> Any:
        return register_fake(self, fn)

    def register_autograd(self, backward: Kernel, /, *, setup_context: Kernel | None = None) -> None:
        register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Kernel | None = None) -> Any:
        return register_vmap(self, func)


def custom_op(
    name: str,
    fn: Kernel | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: _Devices = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Makes a function one operator, which autograd does not look into. It is also a decorator.

    `mutates_args` names the arguments that it writes to, or is "unknown" if that may be any.
    """
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    signature = inspect.signature(fn) if schema is None else read_schema(schema)[1]
    if schema is None and any(each.annotation is each.empty for each in signature.parameters.values()):
        raise ValueError(f"each argument of {name} needs a type annotation, unless a schema is given")
    written = list(signature.parameters if mutates_args == "unknown" else mutates_args)
    if unknown := set(written) - signature.parameters.keys():
        raise ValueError(f"mutates_args names {sorted(unknown)}, which {name} does not take")
    made = CustomOpDef(_registry.add(Operator(name, signature, written, is_opaque=True), replaces=True))
    made.register_kernel(device_types, fn)
    return functools.update_wrapper(made, fn, updated=())


explain_absences(__name__)
