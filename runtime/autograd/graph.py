"""The graph's Nodes, and control over the tensors that they save."""

from collections.abc import Callable
from typing import Any

from .._node import Node
from .._tensor import Tensor
from . import _saved

__all__ = ["Node", "saved_tensors_hooks"]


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
