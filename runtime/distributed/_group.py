"""Joining and leaving the job. There is one process group, which holds every rank."""

from __future__ import annotations

import atexit
import datetime
import importlib.util
import os
from typing import Any

import gradsmith
from gradsmith.distributed._world import World
from gradsmith.distributed.constants import default_pg_timeout


class group:
    """`group.WORLD` is the process group, or None before `init_process_group`."""

    WORLD: World | None = None


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_initialized() -> bool:
    return group.WORLD is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: Any = None,
) -> None:
    """Join the ranks that `mpiexec` started, and take a fair share of this machine's cores.

    Args:
        backend: "mpi", "gloo" or "nccl". Each runs on MPI, and CUDA tensors go through the host.
        init_method: Only "env://", because `mpiexec` has already introduced the ranks.
        timeout: How long a collective waits for the others; 30 minutes by default.
        world_size: If given, it must be what MPI says. The same goes for `rank`.
        rank: See `world_size`.
        device_id: This rank's GPU, which becomes the current one.
    """
    if group.WORLD is not None:
        raise ValueError("init_process_group has already been called; call destroy_process_group first")
    if (name := (backend or "mpi").lower()) not in ("mpi", "gloo", "nccl"):
        raise ValueError(f"backend must be 'mpi', 'gloo' or 'nccl', not {backend!r}")
    if init_method not in (None, "env://"):
        raise NotImplementedError(f"gradsmith's ranks meet through mpiexec; leave out init_method={init_method!r}")
    if not isinstance(timeout, datetime.timedelta | None):
        raise TypeError(f"timeout must be a datetime.timedelta, not {type(timeout).__name__}")
    if timeout is not None and timeout.total_seconds() <= 0:
        raise ValueError(f"timeout must be positive, not {timeout}")
    world = World(name, (timeout or default_pg_timeout).total_seconds())
    for variable, given, actual in (("WORLD_SIZE", world_size, world.size), ("RANK", rank, world.rank)):
        if (claimed := int(os.environ.get(variable, actual)) if given == -1 else given) != actual:
            raise ValueError(
                f"{variable.lower()} is given as {claimed}, and MPI says {actual}. "
                "Start the script with `mpiexec -n N`, not with torchrun or spawn."
            )
    if device_id is not None:
        gradsmith.cuda.set_device(device_id)
    # Scripts that were written for torchrun read these.
    os.environ.update(RANK=str(world.rank), WORLD_SIZE=str(world.size), LOCAL_RANK=str(world.local_rank))
    group.WORLD = world
    atexit.register(world.leave)


def world_of(given: World | None) -> World:
    if group.WORLD is None:
        raise ValueError("there is no process group yet; call init_process_group first")
    if given not in (None, group.WORLD):
        raise ValueError(f"the only process group is group.WORLD, not {given!r}")
    return group.WORLD


def _forget_world() -> None:
    group.WORLD = None


def destroy_process_group(group: World | None = None) -> None:
    """Leave the job. A rank that then waits for this one raises."""
    world = world_of(group)
    atexit.unregister(world.leave)
    _forget_world()
    world.leave()


def get_rank(group: World | None = None) -> int:
    return int(world_of(group).rank)


def get_world_size(group: World | None = None) -> int:
    return int(world_of(group).size)


def get_backend(group: World | None = None) -> str:
    return world_of(group).backend
