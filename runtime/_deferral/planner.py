"""Answers the core each time that a list of launches is about to run: with a plan, or with None to run them plainly.

A structure gets its plan when it comes again. The more plans there are of its kind, the more often it must come first,
so shapes that keep changing do not compile without end.
"""

import threading
from typing import TYPE_CHECKING, Any

from gradsmith import _C

if TYPE_CHECKING:
    from gradsmith._deferral.plans import Plan

LEAST_DEFERRED = 4096
"""A launch on fewer elements runs at once if it can, because keeping it costs more than fusing it saves."""
MOST_PLANS = 256
_HUGE_BYTES = 128 << 20
"""A list with so large a temporary gets its plan at first sight, since the plan may never make it."""
_MOST_SIGHTINGS = 4096

_plans: "dict[int, tuple[bytes, Plan | None]]" = {}
"""By the structure's hash, with the one that was used last at the end."""
_sightings: dict[int, int] = {}
_built: dict[int, int] = {}
"""By the structure's length, which a change of shapes leaves alone."""


class _Watching(threading.local):
    listener: Any = None
    """It is told each structure, its plan and the reason. Plans are then built at first sight."""


watching = _Watching()


def find_plan(structure: bytes, key: int, largest_unseen: int, reason: str) -> "Plan | None":
    known, plan = _plans.pop(key, (None, None))
    if known == structure:
        _plans[key] = structure, plan
    else:
        is_due = watching.listener is not None or _is_due(key, len(structure), largest_unseen)
        plan = _build(structure, key) if is_due else None
    if watching.listener is not None:
        watching.listener(structure, plan, reason)
    return plan


def _is_due(key: int, length: int, largest_unseen: int) -> bool:
    if len(_sightings) >= _MOST_SIGHTINGS:
        _sightings.clear()
    seen = _sightings[key] = _sightings.get(key, 0) + 1
    doublings = max(_built.get(length, 0) - 3, sum(_built.values()) // 24)
    return seen >= (1 if largest_unseen >= _HUGE_BYTES else 2) << doublings


def _build(structure: bytes, key: int) -> "Plan | None":
    from gradsmith._deferral.plans import plan_of
    from gradsmith._deferral.words import read_structure

    read = read_structure(structure)
    plan = plan_of(read) if read.steps[1:] else None
    _plans[key] = structure, plan
    if plan is not None and watching.listener is None:
        _built[len(structure)] = _built.get(len(structure), 0) + 1
    if len(_plans) > MOST_PLANS:
        _plans.pop(next(iter(_plans)), None)
    return plan


def forget_plans() -> None:
    for table in (_plans, _sightings, _built):
        table.clear()


_C.set_planner(find_plan)
_C.set_least_deferred(LEAST_DEFERRED)
