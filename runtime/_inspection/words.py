"""Short, single-line descriptions of tensors and Nodes."""

from collections.abc import Sequence
from typing import Any

from .. import _dtypes
from .._node import Node
from .._tensor import Tensor
from ..autograd._saved import Packed, PackedList

_MOST_VALUES = 6


def printable(text: object) -> str:
    """Control characters, line breaks among them, become their escapes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def form(shape: Sequence[int], dtype: _dtypes.dtype) -> str:
    return f"{dtype._name} {list(shape)}"


def size_in_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5 or unit == "GB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def bytes_of(tensor: Tensor) -> int:
    """An expanded dimension takes no memory."""
    count = tensor.element_size()
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else min(size, 1)
    return count


def values(gradient: Tensor | None) -> str:
    """A small tensor's elements, or a large one's shape and norm."""
    if gradient is None:
        return "None"
    gradient = gradient.detach()
    if gradient.numel() > _MOST_VALUES:
        return f"shape {list(gradient.shape)}, norm {gradient.double().square().sum().sqrt().item():.4g}"

    def show(item: Any) -> str:
        return f"[{', '.join(map(show, item))}]" if isinstance(item, list) else f"{item:.4g}"

    return show(gradient.tolist())


def saved_value(value: object) -> str:
    if value is Ellipsis:
        return "freed"
    if isinstance(value, Tensor):
        return f"{form(value.shape, value.dtype)}, {size_in_bytes(bytes_of(value))}"
    if isinstance(value, Packed):
        return f"{form(value.shape, value.dtype)}, packed by a hook"
    if isinstance(value, PackedList) or (isinstance(value, tuple) and not all(type(item) is int for item in value)):
        return "; ".join(map(saved_value, value))
    return str(list(value)) if isinstance(value, tuple) else repr(value)


def leaf_of(node: Node) -> Tensor | None:
    """The tensor of an AccumulateGrad. A Function's ctx may have a `variable` that means something else."""
    return getattr(node, "variable", None) if not node.next_functions else None
