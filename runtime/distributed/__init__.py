"""Training across processes and machines, on MPI. Start a script with `mpiexec -n N python script.py`."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.distributed._collectives import (
    ReduceOp,
    all_gather,
    all_gather_into_tensor,
    all_gather_object,
    all_reduce,
    barrier,
    broadcast,
    broadcast_object_list,
    gather_object,
    reduce,
)
from gradsmith.distributed._group import (
    destroy_process_group,
    get_backend,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_available,
    is_initialized,
)
from gradsmith.distributed._world import DistError, Work
from gradsmith.distributed._world import World as ProcessGroup

GroupMember, is_mpi_available = group, is_available

__all__ = [
    "DistError",
    "GroupMember",
    "ProcessGroup",
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "gather_object",
    "get_backend",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_initialized",
    "is_mpi_available",
    "reduce",
]

_explain_absences(__name__, {"constants": "constants"})
