"""`grad` and `grad_and_value`."""

import functools
from collections.abc import Callable
from typing import Any

from .._tensor import Tensor
from ._level import Level


def _places(argnums: int | tuple[int, ...], count: int) -> list[int]:
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(number, int) for number in numbers):
        raise RuntimeError(f"argnums must be an int or a non-empty tuple of ints, not {argnums!r}")
    if not all(-count <= number < count for number in numbers):
        raise RuntimeError(f"Got argnums={argnums}, but only {count} positional inputs")
    places = [number % count for number in numbers]
    if len(set(places)) < len(places):
        raise RuntimeError(f"argnums elements must be unique, got {argnums}")
    return places


def with_only(
    func: Callable[..., Any], argnums: int | tuple[int, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[[tuple[Any, ...]], Any], tuple[Any, ...]]:
    """`func` as a function of a tuple of the arguments in `argnums`, and that tuple."""
    places = _places(argnums, len(args))

    def call(primals: tuple[Any, ...]) -> Any:
        replaced = dict(zip(places, primals, strict=True))
        return func(*(replaced.get(place, value) for place, value in enumerate(args)), **kwargs)

    return call, tuple(args[place] for place in places)


def grad_and_value(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the function returns `(gradient, value)`, or `(gradient, (value, aux))`."""

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        level = Level("grad", *with_only(func, argnums, args, kwargs), has_aux)
        if not isinstance(level.output, Tensor):
            raise RuntimeError(f"grad: Expected the function to return a Tensor, got {type(level.output).__name__}")
        if level.output.ndim:
            raise RuntimeError(
                f"grad: Expected the function to return a scalar Tensor, got shape {list(level.output.shape)}; use vjp"
            )
        grads = level.pull_back([None], level.is_nested, level.is_nested)
        value = level.release((level.output, level.aux) if has_aux else level.output)
        return grads if isinstance(argnums, tuple) else grads[0], value

    return transformed


def grad(func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives the gradient of `func`'s scalar result, with respect to the arguments in `argnums`.

    Such an argument may be a tensor, or tuples, lists and dicts of tensors. With `has_aux`, `func` returns
    `(result, aux)`, and the new function `(gradient, aux)`.
    """
    with_value = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        grads, value = with_value(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return transformed
