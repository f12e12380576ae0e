"""Counts the arithmetic of products, for a whole block and for each module. It runs the profiler."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from typing import Any, Self

from gradsmith import profiler
from gradsmith.nn.modules import module

__all__ = ["FlopCounterMode"]
from gradsmith.profiler._session import recorded

_LABEL = "flops of "


class FlopCounterMode:
    """A module's count is that of its forward. "Global" has everything, backward included.

    Args:
        mods: Is not needed, because modules are found as they are called.
        depth: How many levels of modules the table shows.
        display: Prints the table on leaving.
    """

    def __init__(self, mods: object = None, depth: int = 2, display: bool = True) -> None:
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[str]] = defaultdict(Counter)

    def __enter__(self) -> Self:
        names: dict[int, str] = {}
        labels: list[profiler.record_function] = []

        def enter(layer: Any, args: object) -> None:
            if id(layer) not in names:
                names.update({id(each): name for name, each in layer.named_modules(prefix=type(layer).__name__)})
            labels.append(profiler.record_function(_LABEL + names[id(layer)]).__enter__())

        def leave(*_: object) -> None:
            labels.pop().__exit__()

        self._undo = contextlib.ExitStack()
        self._events = self._undo.enter_context(recorded())
        self._undo.enter_context(module.register_module_forward_pre_hook(enter))
        self._undo.enter_context(module.register_module_forward_hook(leave, always_call=True))
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()
        self.flop_counts.clear()
        for launch in filter(lambda event: event.flops, self._events):
            owners, event = ["Global"], launch.cpu_parent
            while event is not None:
                if event.key.startswith(_LABEL):
                    owners.insert(1, event.key.removeprefix(_LABEL))
                event = event.cpu_parent
            for owner in dict.fromkeys(owners):
                self.flop_counts[owner][str(launch.op)] += launch.flops
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        return sum(self.get_flop_counts().get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """By module, and then by op."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        shown = {
            name: counts.total() for name, counts in self.flop_counts.items() if name.count(".") < (depth or self.depth)
        }
        width = max(map(len, ["Module", *shown]))
        rows = [f"{name:{width}}  {flops:>19,}  {flops / shown['Global']:7.2%}" for name, flops in shown.items()]
        return "\n".join([f"{'Module':{width}}  {'FLOP':>19}  % Total", *rows])
