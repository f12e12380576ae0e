"""Whether ops record the graph. The mode belongs to the thread."""

import functools
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

from .._C import swap_grad_mode, swap_inference_mode

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_GENERATOR_FLAG = 0x20


class _GradMode:
    """A context manager, and a decorator with or without parentheses."""

    _enabled: bool

    def __new__(cls, function: Any = None) -> Any:
        mode = super().__new__(cls)
        return mode(function) if callable(function) else mode

    def __init__(self) -> None:
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(swap_grad_mode(self._enabled))

    def __exit__(self, *exception: object) -> None:
        swap_grad_mode(self._outer.pop())

    def _run(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """One decorator serves every thread, so the outer mode is kept on the stack."""
        outer = swap_grad_mode(self._enabled)
        try:
            return target(*args, **kwargs)
        finally:
            swap_grad_mode(outer)

    def __call__(self, function: _Function) -> _Function:
        call = self._run

        def plain(*args: Any, **kwargs: Any) -> Any:
            return call(function, *args, **kwargs)

        def resumable(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode holds only while the generator itself is running."""
            steps = function(*args, **kwargs)
            resume, sent = steps.send, None
            while True:
                try:
                    item = call(resume, sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = steps.send, (yield item)
                except GeneratorExit:
                    call(steps.close)
                    raise
                except BaseException as error:
                    resume, sent = steps.throw, error

        is_generator = getattr(getattr(function, "__code__", None), "co_flags", 0) & _GENERATOR_FLAG
        return cast(_Function, functools.wraps(function)(resumable if is_generator else plain))


class no_grad(_GradMode):
    """Inside it, ops record nothing, and their results do not require grad."""

    _enabled = False


class enable_grad(_GradMode):
    """Inside it, ops record the graph, even within `no_grad`."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context manager or a decorator, it puts the old one back afterwards."""

    def __new__(cls, mode: bool) -> Self:
        return object.__new__(cls)

    def __init__(self, mode: bool) -> None:
        self._enabled = mode
        self._before = swap_grad_mode(mode)

    def __enter__(self) -> None:
        swap_grad_mode(self._enabled)

    def __exit__(self, *exception: object) -> None:
        swap_grad_mode(self._before)

    def __call__(self, function: _Function) -> _Function:
        swap_grad_mode(self._before)
        return super().__call__(function)


class inference_mode(_GradMode):
    """`no_grad` that `enable_grad` cannot undo, and that stops tangents too. Its tensors are ordinary ones."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else object.__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"inference_mode takes a bool, not {type(mode).__name__}")
        super().__init__()
        self.mode = mode

    def __enter__(self) -> None:
        self._outer += swap_inference_mode(self.mode), swap_grad_mode(not self.mode)

    def __exit__(self, *exception: object) -> None:
        grad_was_enabled = self._outer.pop()
        swap_inference_mode(self._outer.pop())
        swap_grad_mode(grad_was_enabled)

    def _run(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with inference_mode(self.mode):
            return target(*args, **kwargs)
