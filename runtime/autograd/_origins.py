"""In anomaly mode, follows where each tensor's values came from, even where the graph does not."""

import os
import sys
from types import FrameType
from typing import Any, NamedTuple

from .. import _C
from .._tensor import Tensor

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MOST_FRAMES = 8


class Place(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def code(self) -> str:
        import linecache

        return linecache.getline(self.file, self.line).strip()

    def as_traceback(self) -> str:
        return f'  File "{self.file}", line {self.line}, in {self.function}\n    {self.code}'.rstrip()


def user_stack(most: int = _MOST_FRAMES) -> list[Place]:
    """The calls that led here, innermost first, without gradsmith's own."""
    places: list[Place] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(places) < most:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            places.append(Place(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return places


class Cut(NamedTuple):
    cause: str
    place: Place | None


class Origin:
    """One state of a tensor. It holds no tensor and no Node, so it keeps no memory alive but its own."""

    __slots__ = ("sources",)

    def __init__(self, sources: "tuple[tuple[Origin, Cut | None], ...]" = ()) -> None:
        self.sources = sources


def _known_origin(tensor: Tensor) -> Origin | None:
    return _C.table_of(tensor, "anomaly").get("origin")


def _tensors_in(values: Any) -> list[Tensor]:
    if isinstance(values, tuple):
        return [tensor for value in values for tensor in _tensors_in(value)]
    return [values] if isinstance(values, Tensor) else []


def _cause(op: str) -> str:
    if op in ("detach", ".data"):
        return "detach()" if op == "detach" else op
    op = op.partition(".")[0]
    if not _C.is_grad_enabled():
        return "inference_mode" if _C.is_inference_mode_enabled() else "no_grad"
    return "a conversion to a dtype with no gradient" if op in ("_to_copy", "_as") else f"the non-differentiable {op}"


def _note_detach_in_place(tensor: Tensor) -> None:
    if tensor.requires_grad:
        cut = Cut("detach_()", next(iter(user_stack(1)), None))
        _C.table_of(tensor, "anomaly")["origin"] = Origin(((_known_origin(tensor) or Origin(), cut),))


def note_call(op: str, writes: bool, arguments: tuple[Any, ...], result: Any) -> None:
    if op == "detach_":
        return _note_detach_in_place(result)
    inputs = [(tensor, tensor.requires_grad) for tensor in _tensors_in(arguments)]
    for output in _tensors_in(result):
        if not writes and any(output is tensor for tensor, _ in inputs):
            continue
        tracked = output.requires_grad
        if tracked and output.grad_fn is None:  # An optimizer's step does not make a parameter another tensor.
            continue
        cut = None
        if not (tracked and _C.is_grad_enabled()) and any(needs for _, needs in inputs):
            cut = Cut(_cause(op), next(iter(user_stack(1)), None))
        sources = []
        for tensor, needs in inputs:
            origin = _C.table_of(tensor, "anomaly").setdefault("origin", Origin()) if needs else _known_origin(tensor)
            if origin is not None:
                sources.append((origin, cut if needs and tensor is not output else None))
        if not sources:
            continue
        origin = _C.table_of(output, "anomaly")["origin"] = Origin(tuple(sources))
        base = output._base
        if writes and base is not None and not (base.requires_grad and base.grad_fn is None):
            before = _known_origin(base) or Origin()
            _C.table_of(base, "anomaly")["origin"] = Origin(((before, None), (origin, None)))


def was_followed(tensor: Tensor) -> bool:
    return _known_origin(tensor) is not None


def find_cut(result: Tensor, source: Tensor | None) -> Cut | None:
    """The cut nearest to `source` on a path that its values took to `result`. With no source, the nearest of all."""
    start, goal = _known_origin(result), None if source is None else _known_origin(source)
    if start is None:
        return None
    pending: list[tuple[Origin, Cut | None]] = [(start, None)]
    seen = {(id(start), False)}
    for origin, cut in pending:
        if cut is not None and (source is None or origin is goal):
            return cut
        for earlier, its_cut in origin.sources:
            key = id(earlier), (its_cut or cut) is not None
            if key not in seen:
                seen.add(key)
                pending.append((earlier, its_cut or cut))
    return None
