"""Transforms from all real numbers onto a constraint's set.

`biject_to` gives one that is one to one. `transform_to` may give a cheaper one that is not, for optimization.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints, transforms
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.transforms import (
    Transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Maps the class of a constraint to a function that makes its transform."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transform] | None = None) -> Any:
        """Takes a class or an instance of it. Without `factory`, it is a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, Constraint):
            raise TypeError(f"register takes a Constraint or a subclass of it, not {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints; register a transform")
        return self._registry[type(constraint)](constraint)


def _onto_interval(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    return transforms.ComposeTransform([transforms.SigmoidTransform(), transforms.AffineTransform(low, high - low)])


def _onto_ray(end: Any, direction: int) -> Transform:
    return transforms.ComposeTransform([transforms.ExpTransform(), transforms.AffineTransform(end, direction)])


def _with_common_entries() -> ConstraintRegistry:
    onto = ConstraintRegistry()
    onto.register(constraints.real, lambda _: transforms.identity_transform)
    onto.register(constraints.less_than, lambda c: _onto_ray(c.upper_bound, -1))
    onto.register(constraints.greater_than, lambda c: _onto_ray(c.lower_bound, 1))
    onto.register(constraints.greater_than_eq, lambda c: _onto_ray(c.lower_bound, 1))
    onto.register(constraints.interval, _onto_interval)
    onto.register(constraints.half_open_interval, _onto_interval)
    onto.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())
    onto.register(
        constraints.independent,
        lambda c: transforms.IndependentTransform(onto(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    onto.register(constraints.cat, lambda c: transforms.CatTransform(list(map(onto, c.cseq)), c.dim, c.lengths))
    onto.register(constraints.stack, lambda c: transforms.StackTransform(list(map(onto, c.cseq)), c.dim))
    return onto


biject_to, transform_to = _with_common_entries(), _with_common_entries()
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())
