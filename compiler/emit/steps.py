"""Renders the plan of a list of launches: its C files, and its instructions as plain data."""

from collections.abc import Mapping
from typing import Any

from ..lowering.steps.plan import Kernel, Plan
from .generate import render

_LEAST_FILE = 12_000
"""In characters. A shorter file would spend its time on the headers."""


def _source(plan: Plan, kernels: Mapping[str, Kernel]) -> str:
    functions = {function: plan.functions[function] for kernel in kernels.values() for function in kernel.functions}
    return render("c/steps.c.jinja", bits=next(iter(kernels.values())).bits, functions=functions, kernels=kernels)


def render_plan(plan: Plan, most_files: int) -> tuple[list[str], list[dict[str, Any]]]:
    """Kernels with the same text are compiled once."""
    names: dict[str, str] = {}
    kernels: dict[str, Kernel] = {}
    instructions = []
    for each in plan.instructions:
        name = None
        if kernel := each.kernel:
            text = repr((kernel.bits, kernel.phases, kernel.declarations, kernel.scratch_bytes))
            name = names.setdefault(text, f"kernel_{len(names)}")
            kernels[name] = kernel
        instructions.append(vars(each) | {"kernel": name})
    sizes = {name: len(text) for text, name in names.items()}
    sources = []
    for bits in (32, 64):
        own = sorted((name for name in kernels if kernels[name].bits == bits), key=sizes.__getitem__, reverse=True)
        count = min(most_files, len(own), 1 + sum(sizes[name] for name in own) // _LEAST_FILE)
        files: list[list[str]] = [[] for _ in range(count)]
        for name in own:
            min(files, key=lambda file: sum(map(sizes.__getitem__, file))).append(name)
        sources += [_source(plan, {name: kernels[name] for name in file}) for file in files]
    return sources, instructions
