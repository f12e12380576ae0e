"""The older way into the profiler."""

from typing import Any

from gradsmith import profiler
from gradsmith._compat.absences import explain_absences
from gradsmith.profiler import record_function
from gradsmith.profiler._events import EventList

__all__ = ["EventList", "profile", "record_function"]


class profile(profiler.profile):
    """`gradsmith.profiler.profile`, with the older arguments."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
    ) -> None:
        kinds = profiler.ProfilerActivity
        super().__init__(
            activities=[kinds.CPU, kinds["CUDA" if use_cuda else (use_device or "cpu").upper()]],
            schedule=None if enabled else lambda step: profiler.ProfilerAction.NONE,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
        )

    function_events = property(profiler.profile.events)

    def table(self, sort_by: str | None = None, row_limit: int = 100, *more: Any, **named: Any) -> str:
        return self.events().table(sort_by, row_limit, *more, **named)


explain_absences(__name__)
