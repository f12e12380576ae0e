"""The sets that a distribution's parameters and samples lie in."""

from __future__ import annotations

from collections.abc import Callable

import gradsmith
from gradsmith._tensor import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "independent",
    "integer_interval",
    "interval",
    "lower_cholesky",
    "nonnegative",
    "positive",
    "positive_definite",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]


class Constraint:
    """`check` says which events of a tensor are in the set. An event spans the last `event_dim` dimensions."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no check method")


class _Rule(Constraint):
    def __init__(
        self, words: str, test: Callable[[Tensor], Tensor], event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self._words, self._test, self.event_dim, self.is_discrete = words, test, event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._words


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    return _Rule(f"from {lower_bound} to {upper_bound}", lambda x: (x >= lower_bound) & (x <= upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    inside = interval(lower_bound, upper_bound)
    return _Rule(f"whole numbers {inside}", lambda x: (x % 1 == 0) & inside.check(x), is_discrete=True)


def greater_than(lower_bound: Tensor | float) -> Constraint:
    return _Rule(f"above {lower_bound}", lambda x: x > lower_bound)


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """Counts more of the last dimensions as one event."""
    base, count = base_constraint, reinterpreted_batch_ndims

    def test(value: Tensor) -> Tensor:
        return base.check(value).flatten(-count).all(-1) if count else base.check(value)

    return _Rule(repr(base), test, base.event_dim + count, base.is_discrete)


def _is_cholesky_factor(value: Tensor) -> Tensor:
    return (value.tril() == value).flatten(-2).all(-1) & (value.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(value: Tensor) -> Tensor:
    is_symmetric = gradsmith.isclose(value, value.mT, atol=1e-6).flatten(-2).all(-1)
    return (
        is_symmetric & (gradsmith.linalg.eigvalsh(value.detach()) > 0).all(-1) if is_symmetric.all() else is_symmetric
    )


real: Constraint = _Rule("real numbers", lambda x: x == x)
real_vector = independent(real, 1)
positive = greater_than(0)
nonnegative: Constraint = _Rule("0 or more", lambda x: x >= 0)
unit_interval = interval(0, 1)
boolean: Constraint = _Rule("0 or 1", lambda x: (x == 0) | (x == 1), is_discrete=True)
simplex: Constraint = _Rule(
    "0 or more, with a sum of 1", lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6), 1
)
lower_cholesky: Constraint = _Rule("lower triangular, with a positive diagonal", _is_cholesky_factor, 2)
positive_definite: Constraint = _Rule("symmetric and positive definite", _is_positive_definite, 2)
