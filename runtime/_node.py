"""The Python side of the graph's Nodes."""

from typing import Any, ClassVar, NamedTuple

from . import _C
from ._device import CPU, device
from ._dtypes import dtype
from ._op_module import OpDetails
from ._size import Size


class InputMetadata(NamedTuple):
    """What one of the gradients that a Node takes must look like."""

    shape: Size
    dtype: dtype
    device: device


class Node(_C.NodeBase):
    """One step of a backward pass. Calling it with its outputs' gradients gives its inputs' gradients."""

    __slots__ = ()
    _details: ClassVar[OpDetails | None] = None
    _op: ClassVar[str] = ""

    def name(self) -> str:
        return type(self).__name__ if self._op else f"torch::autograd::{type(self).__name__}"

    @property
    def _input_metadata(self) -> list[InputMetadata]:
        return [InputMetadata(shape, kind, CPU) for shape, kind in self._output_forms()]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class _FormulasAsDoc:
    def __get__(self, instance: object, owner: type[Node]) -> str:
        if owner._details is None:
            return "Adds the gradient that reaches a leaf tensor into its .grad."
        details = owner._details.of(owner._op)
        return "\n    ".join(
            [f"The backward Node of {owner._op}, from {owner._details.file}:{details['line']}.", *details["doc"]]
        )


def adopt(kind: Any, details: OpDetails | None, op: str | None) -> None:
    """The core calls this when it has made a Node class."""
    kind._details, kind._op, kind.__doc__ = details, op or "", _FormulasAsDoc()
