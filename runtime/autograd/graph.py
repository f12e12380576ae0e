"""The graph's Nodes, and control over the tensors that they save."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .. import _C
from .._node import Node
from .._tensor import Tensor
from . import _saved

__all__ = ["GradientEdge", "Node", "get_gradient_edge", "increment_version", "save_on_cpu", "saved_tensors_hooks"]


class GradientEdge(NamedTuple):
    """Where a tensor's gradient enters the graph. `grad` and `backward` take one in the tensor's place."""

    node: Node
    output_nr: int


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """It stays where it is if the tensor is then changed in place, and keeps none of the tensor's memory."""
    node, index = _C.gradient_edge(tensor)
    if node is None:
        raise RuntimeError("It is not possible to get the gradient edge for a Tensor that does not require gradients")
    return GradientEdge(node, index)


class saved_tensors_hooks:
    """Inside it, Nodes on this thread keep `pack_hook(tensor)`, and call `unpack_hook` on that when they need it.

    Only the innermost pair applies.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        _saved.push_hooks((self.pack_hook, self.unpack_hook))

    def __exit__(self, *exception: object) -> None:
        _saved.pop_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Inside it, Nodes keep their tensors on the CPU, and backward brings each back to its device."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        """With `pin_memory`, the host does not wait for the copies from a device of that type."""
        super().__init__(
            lambda tensor: (
                tensor.device,
                tensor.to("cpu", non_blocking=pin_memory and tensor.device.type == device_type),
            ),
            lambda kept: kept[1].to(kept[0], non_blocking=pin_memory),
        )


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tells autograd of a change that it could not see, such as one through NumPy."""
    for each in (tensor,) if isinstance(tensor, Tensor) else tensor:
        _C.mark_changed(each)
