"""Answers the core each time that a list of launches is about to run: with a plan, or with None to run them plainly.

A structure gets its plan when it comes again. The more plans there are of its kind, the more often it must come first,
so shapes that keep changing do not compile without end.
"""

import threading
from collections import Counter, OrderedDict
from typing import TYPE_CHECKING, Any

from gradsmith import _C

if TYPE_CHECKING:
    from gradsmith._deferral.plans import Plan

MOST_PLANS = 256
_MOST_SIGHTINGS = 4096

_plans: "OrderedDict[bytes, Plan | None]" = OrderedDict()
_sightings: dict[int, int] = {}
_built: Counter[int] = Counter()
"""By the structure's length, which a change of shapes leaves alone."""


class _Watching(threading.local):
    listener: Any = None
    """It is told each structure, its plan and the reason. Plans are then built at first sight."""


watching = _Watching()


def find_plan(structure: bytes, reason: str) -> "Plan | None":
    if watching.listener is not None:
        plan = _plans.get(structure) or _build(structure)
        watching.listener(structure, plan, reason)
        return plan
    try:
        _plans.move_to_end(structure)
        return _plans[structure]
    except KeyError:
        pass
    if len(_sightings) >= _MOST_SIGHTINGS:
        _sightings.clear()
    seen = _sightings[hash(structure)] = _sightings.get(hash(structure), 0) + 1
    needed = 2 << max(_built[len(structure)] - 3, _built.total() // 24)
    return _build(structure) if seen >= needed else None


def _build(structure: bytes) -> "Plan | None":
    from gradsmith._deferral.plans import plan_of
    from gradsmith._deferral.words import read_structure

    read = read_structure(structure)
    plan = _plans[structure] = plan_of(read) if read.steps[1:] else None
    if plan and plan.library and watching.listener is None:
        _built[len(structure)] += 1
    if len(_plans) > MOST_PLANS:
        _plans.popitem(last=False)
    return plan


def forget_plans() -> None:
    for table in (_plans, _sightings, _built):
        table.clear()


_C.set_planner(find_plan)
