"""One application of a reverse-mode transform.

All levels share the ordinary graph. Each differentiates with respect to tensors of its own, so an inner level never
counts a use of the same tensor that belongs to an outer one.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from .. import _C, _ops
from .._node import Node
from .._tensor import Tensor
from .._tree import leaves, map_leaves, with_leaves
from ..autograd import grad, inference_mode, no_grad
from ..autograd._saved import with_history

open_levels = ContextVar("open_levels", default=0)


class Level:
    def __init__(self, transform: str, func: Callable[..., Any], primals: Any, has_aux: bool) -> None:
        """Calls `func(primals)`, recording whatever the modes outside are."""
        self._outer_records = _C.is_grad_enabled()
        with inference_mode(False):
            self._primals = map_leaves(lambda primal: self._own(transform, primal), primals)
            self._inputs: list[Tensor] = leaves(self._primals)
            outer = open_levels.set(open_levels.get() + 1)
            try:
                returned = func(self._primals)
            finally:
                open_levels.reset(outer)
        if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
            raise RuntimeError(f"{transform}: with has_aux=True, the function must return a tuple (output, aux)")
        self.output: Any = returned[0] if has_aux else returned
        self.aux: Any = returned[1] if has_aux else None
        self.outputs = leaves(self.output)
        self.is_nested = self._outer_records and self._reaches_outside([*self.outputs, *leaves(self.aux)])

    def _own(self, transform: str, primal: object) -> Tensor:
        if not isinstance(primal, Tensor):
            raise ValueError(f"{transform} differentiates with respect to Tensors, not {type(primal).__name__}")
        if self._outer_records and primal.requires_grad:
            return _ops.alias(primal)
        return with_history(primal, None, 0).requires_grad_()  # unlike detach, it keeps an enclosing jvp's tangent

    def _reaches_outside(self, results: list[Any]) -> bool:
        """Whether any result depends on a tensor that requires grad beyond this level."""
        own = {id(tensor) for tensor in self._inputs}
        tensors = [result for result in results if isinstance(result, Tensor)]
        for level in reversed(range(_C.visible_levels())):
            tensors += [tangent for x in tensors if (tangent := _C.get_tangent(x, level)) is not None]
        edges = [_C.gradient_edge(tensor) for tensor in tensors]
        seen: set[Node] = set()
        while edges:
            node, _ = edges.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            following = node.next_functions
            if not following and id(getattr(node, "variable", None)) not in own:
                return True
            edges += following
        return False

    def release(self, tree: Any) -> Any:
        """Results leave without this level's graph, unless an outer level needs it."""
        if self.is_nested:
            return tree
        with no_grad():
            return map_leaves(lambda x: x.clone() if isinstance(x, Tensor) and x.requires_grad else x, tree)

    def pull_back(self, seeds: Sequence[Tensor | None], retain_graph: bool, create_graph: bool) -> Any:
        live = [i for i, output in enumerate(self.outputs) if output.requires_grad]
        roots, grads = [self.outputs[i] for i in live], [seeds[i] for i in live]
        results = (
            grad(roots, self._inputs, grads, retain_graph, create_graph, allow_unused=True) if self._inputs else ()
        )
        filled = (
            _ops.zeros_like(x) if found is None else found for x, found in zip(self._inputs, results, strict=True)
        )
        return with_leaves(self._primals, filled)
