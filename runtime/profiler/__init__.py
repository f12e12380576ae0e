"""Shows where a program's time goes: every launch, with its op, its entry's line, its shapes and its bytes."""

from gradsmith._compat.absences import explain_absences
from gradsmith.profiler._session import (
    ProfilerAction,
    ProfilerActivity,
    profile,
    record_function,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]

explain_absences(__name__)
