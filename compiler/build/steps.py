"""Plans a list of launches, and builds the plan's kernels."""

import os
from collections.abc import Sequence
from typing import Any

from ..emit.steps import render_plan
from ..lowering.steps.launches import read_launches
from ..lowering.steps.plan import plan_steps
from ..semantics.library import built_ins
from ..semantics.op import Op
from .extensions import INCLUDE_DIR
from .kernels import INSTRUCTION_SETS, generator_of
from .scratch import scratch_folder
from .toolchain import Toolchain, Unit


def _find_op(key: tuple[str, ...] | None) -> Op | None:
    """A built-in op's name, or a user's with the text and the name of its file."""
    if key is None:
        return None
    return (generator_of(*key[1:]).library if key[1:] else built_ins()).ops[key[0]]


def build_plan(steps: Sequence[Any], live: Sequence[int], instruction_set: str) -> tuple[dict[str, Any], bytes]:
    """The plan as plain data, and a shared library, which is empty if it has no kernels."""
    width = INSTRUCTION_SETS.index(instruction_set)
    plan = plan_steps(*read_launches(steps, live, _find_op), vector_bytes=16 << width)
    data = render_plan(plan, len(os.sched_getaffinity(0)))
    if not (sources := data["sources"]):
        return data, b""
    toolchain = Toolchain.find()
    with scratch_folder() as scratch:
        objects = {}
        for number, source in enumerate(sources):
            path = scratch / f"steps_{number}.c"
            path.write_text(source)
            objects[Unit("a fused step", path, (INCLUDE_DIR,), (f"-DGS_ONLY_ISA={width}",))] = path.with_suffix(".o")
        toolchain.compile(objects)
        toolchain.link(list(objects.values()), scratch / "steps.so", unloadable=True)
        return data, (scratch / "steps.so").read_bytes()
