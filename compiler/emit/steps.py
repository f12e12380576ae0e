"""Renders the plan of a list of launches: its C and CUDA files, and its instructions as plain data."""

from collections.abc import Mapping
from typing import Any

from ..lowering.steps.plan import Kernel, Plan
from .generate import render

_LEAST_FILE = 12_000
"""In characters. A shorter file would spend its time on the headers."""


def _source(plan: Plan, kernels: Mapping[str, Kernel], template: str = "c/steps.c.jinja") -> str:
    functions = {function: plan.functions[function] for kernel in kernels.values() for function in kernel.functions}
    return render(template, bits=next(iter(kernels.values())).bits, functions=functions, kernels=kernels)


def render_plan(plan: Plan, most_files: int) -> dict[str, Any]:
    """Kernels with the same text are compiled once. A source for the card comes with its kernels' names."""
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
    sources, card_sources = [], []
    for bits in (32, 64):
        on_card = {name: kernel for name, kernel in kernels.items() if kernel.bits == bits and kernel.argument}
        card_sources += [(_source(plan, on_card, "cuda/steps.cu.jinja"), list(on_card))] if on_card else []
        on_host = (name for name in kernels if kernels[name].bits == bits and name not in on_card)
        own = sorted(on_host, key=sizes.__getitem__, reverse=True)
        count = min(most_files, len(own), 1 + sum(sizes[name] for name in own) // _LEAST_FILE)
        files: list[list[str]] = [[] for _ in range(count)]
        for name in own:
            min(files, key=lambda file: sum(map(sizes.__getitem__, file))).append(name)
        sources += [_source(plan, {name: kernels[name] for name in file}) for file in files]
    return {"instructions": instructions, "sources": sources, "card_sources": card_sources}
