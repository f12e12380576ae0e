"""The Python side of the graph's Nodes."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from . import _C
from ._device import device, device_of
from ._dtypes import dtype
from ._hooks import RemovableHandle, register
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

    def register_prehook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(grad_outputs)` before the Node runs. A tuple that it returns replaces those gradients."""
        return register(_C.table_of(self, "pre"), hook)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(grad_inputs, grad_outputs)` after the Node runs. A tuple that it returns replaces the first."""
        return register(_C.table_of(self, "post"), hook)

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dict for your own notes on this Node."""
        return _C.table_of(self, "metadata")

    @property
    def formula(self) -> dict[str, str]:
        """Each input's gradient, as it was declared or derived. `help(type(node))` also shows the `let` names."""
        return dict(self._entry().get("formula", {}))

    @property
    def saved(self) -> dict[str, Any]:
        """What the Node keeps for its gradients, by name. Like backward, it raises if a value was freed or changed."""
        return {name: getattr(self, f"_saved_{name}") for name in self._stored()}

    @property
    def source(self) -> str | None:
        """The generated C of the Node's op."""
        return self._entry().get("source")

    @property
    def file(self) -> str | None:
        """The file that declares the Node's op."""
        return self._details.file if self._details else None

    @property
    def line(self) -> int | None:
        """Where in `file` the declaration starts."""
        return self._entry().get("line")

    def _entry(self) -> dict[str, Any]:
        return self._details.of(self._op) if self._details else {}

    def _recorded_gradients(self, needs: int, absent: int, values: tuple[Any, ...], shape: Any) -> list[Any] | None:
        """The core asks, for a large call of a fused op. The numbers have a bit for each parameter."""
        wanted, missing = ([at for at in range(bits.bit_length()) if bits >> at & 1] for bits in (needs, absent))
        assert self._details
        return self._details.recorded_gradients(self._op, tuple(wanted), frozenset(missing), values, shape)

    def _edge_names(self) -> list[str]:
        """The input that each of `next_functions` stands for."""
        names = [name for name, text in self.formula.items() if text != "non_differentiable"]
        count = len(self.next_functions)
        if len(names) == count:
            return names
        return [f"{names[0]}[{i}]" if len(names) == 1 else f"input {i}" for i in range(count)]

    @property
    def _input_metadata(self) -> list[InputMetadata]:
        return [InputMetadata(shape, kind, device_of(code)) for shape, kind, code in self._output_forms()]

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
