"""Python's `multiprocessing`. Once this is imported, a tensor that goes to another process shares its memory."""

from multiprocessing import *  # noqa: F403

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith._tensor import shared_memory as _shared_memory  # noqa: F401
from gradsmith.multiprocessing._spawn import ProcessContext as ProcessContext
from gradsmith.multiprocessing._spawn import ProcessExitedException as ProcessExitedException
from gradsmith.multiprocessing._spawn import ProcessRaisedException as ProcessRaisedException
from gradsmith.multiprocessing._spawn import spawn as spawn
from gradsmith.multiprocessing._spawn import start_processes as start_processes

_STRATEGY = "file_descriptor"


def get_sharing_strategy() -> str:
    return _STRATEGY


def get_all_sharing_strategies() -> set[str]:
    return {_STRATEGY}


def set_sharing_strategy(new_strategy: str) -> None:
    if new_strategy != _STRATEGY:
        raise NotImplementedError(f"gradsmith shares only by {_STRATEGY!r}, which leaves nothing behind after a kill")


_explain_absences(__name__)
