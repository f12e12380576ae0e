"""Turns a list of launches into a series of kernels, with the launches that gain nothing left as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..nest_code.frame import Statement
from .card_code import CardCode
from .code import Names, PhaseCode
from .formulas import Function
from .groups import Group, group_writes
from .inlining import inline
from .launches import Launch, Slot
from .schedule import Scheduler
from .writes import History, follow


@dataclass
class Kernel:
    bits: int
    phases: list[tuple[int, list[Statement]]]
    """Each one's number of tasks, and its body."""
    scratch_bytes: int
    functions: list[Function]
    declarations: list[Statement]
    argument: tuple[int, int] | None = None
    """On the card, its numbers of arrays and of numbers."""


@dataclass
class Instruction:
    steps: list[int]
    """The launches whose work it does."""
    kernel: Kernel | None = None
    """None runs the one launch as it is."""
    arrays: list[tuple[int, int]] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    extents: list[int] = field(default_factory=list)
    threads: int = 0
    """On the card."""
    written: list[int] = field(default_factory=list)
    """Slots."""
    done: list[int] = field(default_factory=list)
    """The slots whose memory goes back after it."""


@dataclass
class Plan:
    instructions: list[Instruction]
    functions: dict[Function, str]


def _is_one_launch(group: Group, history: History) -> bool:
    """Then that launch's own loop is as good, and needs no compiling."""
    return not group.bits or (len(group.steps) == 1 and set(group.writes) == set(history.of_step[min(group.steps)]))


def _compiled(group: Group, slots: Sequence[Slot], functions: dict[Function, str], vector_bytes: int) -> Instruction:
    scheduler, names = Scheduler(group.bits, vector_bytes), Names(slots, functions)
    extents = [index.extent for index in group.indices]
    if slots[group.stores[0].place.slot].is_on_card:
        code = CardCode(group.indices, group.stores, names)
        body = code.body()
        argument = len(names.arrays), len(names.numbers)
        kernel = Kernel(group.bits, [(1, body)], 0, list(names.called), names.declarations(), argument)
        return Instruction(sorted(group.steps), kernel, names.pointers(), names.numbers, extents, code.threads)
    phases = [
        (phase.tasks, PhaseCode(phase, names, scheduler.lanes, scheduler.dtype).body())
        for phase in scheduler.phases(group.indices, group.stores)
    ]
    kernel = Kernel(
        group.bits, phases, scheduler.scratch * scheduler.item_bytes, list(names.called), names.declarations()
    )
    return Instruction(sorted(group.steps), kernel, names.pointers(), names.numbers, extents)


def plan_steps(launches: Sequence[Launch], slots: Sequence[Slot], vector_bytes: int) -> Plan:
    history, plan = follow(launches, slots), Plan([], {})
    last_use = dict.fromkeys(range(len(slots)), 0)
    for at, group in enumerate(group_writes(history, inline(history))):
        if _is_one_launch(group, history):
            instruction = Instruction(sorted(group.steps))
            used = [tensor.slot for tensor in launches[instruction.steps[0]].tensors()]
        else:
            instruction = _compiled(group, slots, plan.functions, vector_bytes)
            used = [slot for slot, _ in instruction.arrays]
        instruction.written = sorted({write.place.slot for write in group.writes if write.place.dtype})
        plan.instructions.append(instruction)
        last_use |= dict.fromkeys(used, at)
    for slot, at in last_use.items():
        if plan.instructions and not slots[slot].is_live and slots[slot].dtype:
            plan.instructions[at].done.append(slot)
    return plan
