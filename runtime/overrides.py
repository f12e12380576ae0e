"""What subclasses of Tensor, tensor-like classes and modes use to take over calls."""

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from gradsmith import _C, _ops
from gradsmith._compat.absences import explain_absences
from gradsmith._tensor import Tensor, overriding

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_overridable_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]
_INDEXING = ("__getitem__", "__setitem__")


class TorchFunctionMode:
    """Inside `with`, its `__torch_function__` is given every call on this thread, factories too."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        raise NotImplementedError

    def __enter__(self) -> Self:
        overriding.watch(None, True)
        overriding.push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        overriding.pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that changes nothing."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode, or one of these values, would take over a call."""
    has_mode = _C.swap_overriding(None) & (overriding.MODE | overriding.NOTHING) == overriding.MODE
    return has_mode or bool(overriding.overriders(relevant_args))


def has_torch_function_unary(value: Any) -> bool:
    """`has_torch_function` of one value."""
    return has_torch_function((value,))


def has_torch_function_variadic(*values: Any) -> bool:
    """`has_torch_function` of its arguments."""
    return has_torch_function(values)


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hands a call of `public_api` to the mode, or to those of `relevant_args` that override."""
    return overriding.dispatch(public_api, relevant_args, args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[..., Any]:
    """Makes a function overridable. `dispatcher` takes its arguments, and returns those that may override."""

    def decorate(func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            relevant = list(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(wrapped, relevant, *args, **kwargs)
            return func(*args, **kwargs)

        return wrapped

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether it is a Tensor, or has a `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


@functools.cache
def _names() -> dict[Any, dict[Any, str]]:
    in_python = set(overriding.python_functions())
    found: dict[Any, dict[Any, str]] = {}
    owner: Any
    for owner in (*map(importlib.import_module, overriding.NAMESPACES), Tensor):
        path = "torch.Tensor" if owner is Tensor else owner.__name__.replace("gradsmith", "torch")
        names = found[owner] = {}
        for name, value in vars(owner).items():
            own_name = getattr(value, "__name__", "") if callable(value) and not name.startswith("_") else ""
            if (
                own_name
                and (value in in_python or hasattr(_ops, own_name))
                and (name == own_name or value not in names)
            ):
                names[value] = f"{path}.{name}"
    return found | {Tensor: found[Tensor] | {getattr(Tensor, name): f"torch.Tensor.{name}" for name in _INDEXING}}


def get_overridable_functions() -> dict[Any, list[Any]]:
    """For each namespace, the functions that reach `__torch_function__`."""
    return {owner: list(names) for owner, names in _names().items()}


def resolve_name(f: Any) -> str | None:
    """The name, such as "torch.add", of a function that `__torch_function__` was given."""
    return next((names[f] for names in _names().values() if f in names), None)


def is_tensor_method_or_property(func: Any) -> bool:
    """Whether a function that `__torch_function__` was given is one of Tensor's methods."""
    return func in _names()[Tensor]


explain_absences(__name__)
