"""`distributed.checkpoint.state_dict` for a model that is not sharded, through which libraries load any checkpoint."""

import dataclasses
from typing import Any

from gradsmith.distributed import _collectives, _group
from gradsmith.nn.parallel import DistributedDataParallel


@dataclasses.dataclass
class StateDictOptions:
    """Every state dict is full here, so `full_state_dict` holds either way."""

    full_state_dict: bool = False
    cpu_offload: bool = False
    strict: bool = True
    broadcast_from_rank0: bool = False


def _unwrapped(model: Any) -> Any:
    return model.module if isinstance(model, DistributedDataParallel) else model


def get_model_state_dict(model: Any, *, options: StateDictOptions | None = None) -> dict[str, Any]:
    state = _unwrapped(model).state_dict()
    return {name: value.cpu() for name, value in state.items()} if options and options.cpu_offload else dict(state)


def set_model_state_dict(model: Any, model_state_dict: Any, *, options: StateDictOptions | None = None) -> Any:
    """A model that has tensors on `meta` takes the given ones as its own."""
    options, shared = options or StateDictOptions(), [model_state_dict]
    if options.broadcast_from_rank0 and _group.is_initialized():
        _collectives.broadcast_object_list(shared)
    is_empty = any(getattr(value, "is_meta", False) for value in model.state_dict().values())
    return _unwrapped(model).load_state_dict(shared[0], options.strict, is_empty)
