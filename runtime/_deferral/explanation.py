"""`explain`: what `compile` makes of one call."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from gradsmith import _C
from gradsmith._deferral import planner
from gradsmith._deferral.lines import current_line

_RETURNED = "the call returned"
_TOO_SMALL = "  Ops this small are faster one by one, so compile runs them that way. capture fuses them."


@dataclass(frozen=True)
class Kernel:
    """One pass over memory."""

    ops: tuple[str, ...]
    """The ops and Nodes whose work it does. One that is cheap may be computed again in several kernels."""
    is_fused: bool
    """Otherwise it is the op's own kernel."""
    loops: tuple[int, ...]
    writes: int
    """How many tensors."""

    def __str__(self) -> str:
        if not self.is_fused:
            return self.ops[0]
        loops = " x ".join(map(str, self.loops)) or "1"
        return f"fused over {loops}, writing {_counted(self.writes, 'tensor')}: {_listed(self.ops)}"


@dataclass(frozen=True)
class Flush:
    """The launches that waited together."""

    reason: str
    launches: int
    kernels: tuple[Kernel, ...]
    is_small: bool
    """Whether `compile` would have run each of them at once. `explain` fuses them all the same."""
    source: str = field(repr=False)
    """The C of the fused kernels."""

    def __str__(self) -> str:
        heading = (
            f"{_counted(self.launches, 'launch')} ran as {_counted(len(self.kernels), 'kernel')}, because {self.reason}"
        )
        width = len(str(len(self.kernels)))
        lines = [f"  {at:>{width}}. {kernel}" for at, kernel in enumerate(self.kernels, 1)]
        return "\n".join([heading, *lines, *[_TOO_SMALL] * self.is_small])


@dataclass(frozen=True, repr=False)
class Explanation:
    flushes: tuple[Flush, ...]
    result: Any
    """What the call returned."""

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(kernel for flush in self.flushes for kernel in flush.kernels)

    @property
    def launches(self) -> int:
        return sum(flush.launches for flush in self.flushes)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.flushes)) or "no launch waited, so there was nothing to fuse"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('h') else 's'}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in Counter(names).items())


def _flush(structure: bytes, plan: Any, reason: str) -> Flush:
    from gradsmith._deferral.words import ON_CARD, read_structure

    listed = read_structure(structure)
    steps = listed.steps
    if " " not in reason:
        reason = f"{reason} could not wait"
    reason += "" if reason == _RETURNED else f", at {current_line()}"
    is_small = all(step.elements < planner.LEAST_DEFERRED for step in steps)
    is_small &= not any(each & ON_CARD for each in listed.live)
    if plan is None:
        return Flush(
            reason, len(steps), tuple(Kernel((s.name,), False, (), len(s.outputs)) for s in steps), is_small, ""
        )
    kernels = (
        Kernel(
            tuple(steps[at].name for at in each["steps"]),
            bool(each["kernel"]),
            tuple(each["extents"]),
            len(each["written"]),
        )
        for each in plan.data["instructions"]
    )
    return Flush(
        reason,
        len(steps),
        tuple(kernels),
        is_small,
        "\n".join([*plan.data["sources"], *(text for text, _ in plan.data["card_sources"])]),
    )


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Calls `fn` once, compiled, and returns the plan: its kernels, what each fused, and what forced each flush."""
    flushes: list[Flush] = []
    _C.flush("explain was called")
    outer, planner.watching.listener = planner.watching.listener, lambda *told: flushes.append(_flush(*told))
    least = _C.set_least_deferred(2)
    try:
        result = _C.call_deferred(fn, args, kwargs)
        _C.flush(_RETURNED)
    finally:
        planner.watching.listener = outer
        _C.set_least_deferred(least)
    return Explanation(tuple(flushes), result)
