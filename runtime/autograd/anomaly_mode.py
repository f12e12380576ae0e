"""A slow mode for finding faults: Nodes remember the line that made them, and the first NaN gradient raises."""

from typing import Any

from .. import _C
from .._node import Node
from .._tensor import Tensor
from . import _origins
from ._watching import listen, stop_listening

__all__ = ["detect_anomaly", "set_detect_anomaly"]

_enabled = False
_checks_nan = True


def is_anomaly_enabled() -> bool:
    """Whether anomaly mode is on. Unlike the grad mode, it holds for every thread."""
    return _enabled


def _swap(enabled: bool, check_nan: bool) -> tuple[bool, bool]:
    global _enabled, _checks_nan
    before = _enabled, _checks_nan
    _enabled, _checks_nan = bool(enabled), bool(check_nan)
    if _enabled != before[0]:
        for event, listener in (("recorded", _note_line), ("ran", _check), ("called", _origins.note_call)):
            (listen if _enabled else stop_listening)(event, listener)
    return before


class detect_anomaly:
    """Inside it, a backward pass stops at the first NaN, and its errors name the forward line behind the Node."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._outer: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._outer.append(_swap(True, self.check_nan))

    def __exit__(self, *exception: object) -> None:
        _swap(*self._outer.pop())


class set_detect_anomaly:
    """Sets anomaly mode at once. As a context manager, it puts the old mode back afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _swap(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _swap(*self._before)


def _note_line(node: Node) -> None:
    _C.table_of(node, "anomaly")["stack"] = _origins.user_stack()


def _note_function(node: Node, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
    _note_line(node)
    _origins.note_call(type(node).__name__.removesuffix("Backward"), False, args, outputs)


def _forward_call(node: Node) -> str:
    stack = _C.table_of(node, "anomaly").get("stack")
    if not stack:
        return "Its forward call ran outside anomaly mode, so its line is not known."
    return "\n".join(["Its forward call, innermost last:", *(place.as_traceback() for place in reversed(stack))])


def _has_nan(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and bool(tensor.detach().isnan().any())


def _check(node: Node, grads: tuple[Tensor | None, ...], outcome: Any, start: int, end: int) -> None:
    name = type(node).__name__
    if isinstance(outcome, BaseException):
        outcome.add_note(f"Error detected in {name}. {_forward_call(node)}")
        return
    for index, result in enumerate(outcome if _checks_nan else ()):
        if not _has_nan(result):
            continue
        argument = node._edge_names()[index]
        formula = node._entry().get("formula", {}).get(argument.partition("[")[0])
        lines = [f"Function '{name}' returned nan values in its {index}th output, the gradient of '{argument}'."]
        if formula:
            lines += [f"Its formula, from {node.file}:{node.line}:", f"  {argument}: {formula}"]
            lines += [f"  where {let} = {text}" for let, text in node._entry()["let"].items()]
        if any(map(_has_nan, grads)):
            lines += ["The gradient that it was given already held a NaN."]
        raise RuntimeError("\n".join([*lines, _forward_call(node)]))
