"""The operations that every rank calls together. With `async_op`, each returns a `Work` to wait for."""

from __future__ import annotations

import enum
import numbers
import pickle
from typing import Any

import gradsmith
from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.raw_bytes import bytes_of
from gradsmith.distributed._group import world_of
from gradsmith.distributed._world import Work, World


class ReduceOp(enum.Enum):
    """How the ranks' elements combine."""

    SUM = enum.auto()
    AVG = enum.auto()
    PRODUCT = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()
    BAND = enum.auto()
    BOR = enum.auto()
    BXOR = enum.auto()


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # in PyTorch, the members are of an inner class
_ON_NUMBERS = {"AVG": "SUM", "PRODUCT": "PROD"}
_ON_BOOLS = {"SUM": "LOR", "MAX": "LOR", "BOR": "LOR", "PRODUCT": "LAND", "MIN": "LAND", "BAND": "LAND", "BXOR": "LXOR"}


class _Staged:
    """A tensor's elements, contiguous and on the host. They are its own memory if they can be."""

    def __init__(self, tensor: Tensor, is_written: bool = True, is_combined: bool = False) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"a collective takes a Tensor, not {type(tensor).__name__}")
        if is_written and tensor._is_read_only():
            raise RuntimeError("a collective cannot write into a read-only tensor")
        self._tensor = tensor.detach()
        self.host = self._tensor.cpu().contiguous()
        is_narrow = tensor.is_floating_point() and tensor.itemsize == 2  # MPI has no such numbers
        if is_narrow and is_combined:
            self.host = self.host.float()
        flat = self.host.view(-1)
        self.array = (_ops._reinterpret(flat, gradsmith.uint16) if is_narrow and not is_combined else flat).numpy()
        self.form = f"{tensor.dtype._name} {list(tensor.shape)}"

    def store(self) -> None:
        if self.host is self._tensor:
            gradsmith._C.mark_changed(self._tensor)
        else:
            self._tensor.copy_(self.host)


def _root(world: World, name: str, rank: int | None, in_group: int | None, default: int | None = None) -> int:
    """The only group is the world, so a rank has the same number in both."""
    if rank is not None and in_group is not None:
        raise ValueError(f"give {name} or group_{name}, not both")
    rank = next((each for each in (rank, in_group) if each is not None), default)
    if not isinstance(rank, numbers.Integral) or not 0 <= int(rank) < world.size:
        raise ValueError(f"{name} must be a rank from 0 to {world.size - 1}, not {rank!r}")
    return int(rank)


def _operation(world: World, op: ReduceOp, dtype: gradsmith.dtype) -> Any:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, not {op!r}")
    if op.name.startswith("B") if dtype._has_gradients else op is ReduceOp.AVG:
        raise RuntimeError(f"ReduceOp.{op.name} does not apply to {dtype}")
    return getattr(world.mpi, (_ON_BOOLS if dtype is gradsmith.bool else _ON_NUMBERS).get(op.name, op.name))


def _reduce(tensor: Tensor, dst: int | None, op: ReduceOp, world: World, async_op: bool, title: str = "") -> Work:
    receives = dst in (None, world.rank)
    staged = _Staged(tensor, receives, True)
    operation, communicator = _operation(world, op, tensor.dtype), world.communicator
    array, marked = staged.array, None
    if op in (ReduceOp.MIN, ReduceOp.MAX) and tensor.is_floating_point():
        # MPI's comparisons keep a NaN on some ranks and lose it on others, so a second row says where there is one.
        marks = staged.host.isnan().to(staged.host.dtype) * (1 if op is ReduceOp.MAX else -1)
        marked = gradsmith.stack([staged.host, marks]).contiguous()
        array = marked.view(-1).numpy()
    buffers = (world.mpi.IN_PLACE, array) if receives else (array, None)

    def launch() -> Any:
        return (
            communicator.Iallreduce(*buffers, operation)
            if dst is None
            else communicator.Ireduce(*buffers, operation, dst)
        )

    def finish() -> None:
        if receives:
            if op is ReduceOp.AVG:
                staged.host.div_(world.size)
            if marked is not None:
                staged.host.copy_(marked[0]).masked_fill_(marked[1] != 0, gradsmith.nan)
            staged.store()

    call = f"all_reduce({staged.form}, {op.name})" if dst is None else f"reduce({staged.form}, {op.name}, dst={dst})"
    return world.start(f"{call} of {title}" if title else call, launch, finish, async_op)


def start_sum(tensor: Tensor, title: str) -> Work:
    """An asynchronous `all_reduce` that pairs only with those of the same title."""
    return _reduce(tensor, None, ReduceOp.SUM, world_of(None), True, title)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: World | None = None, async_op: bool = False
) -> Work | None:
    """Replace the tensor, on every rank, with the combination of all the ranks' tensors."""
    work = _reduce(tensor, None, op, world_of(group), async_op)
    return work if async_op else None


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: World | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_reduce`, with the result on rank `dst` alone."""
    dst = _root(world := world_of(group), "dst", dst, group_dst)
    work = _reduce(tensor, dst, op, world, async_op)
    return work if async_op else None


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: World | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Replace the tensor, on every rank, with that of rank `src`."""
    src = _root(world := world_of(group), "src", src, group_src)
    staged = _Staged(tensor, world.rank != src)
    finish = staged.store if world.rank != src else lambda: None
    work = world.start(
        f"broadcast({staged.form}, src={src})", lambda: world.communicator.Ibcast(staged.array, src), finish, async_op
    )
    return work if async_op else None


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: World | None = None, async_op: bool = False
) -> Work | None:
    """Fill `tensor_list[rank]`, on every rank, with that rank's tensor. All have one shape and dtype."""
    world, staged = world_of(group), _Staged(tensor, False)
    if len(tensor_list) != world.size or any((t.shape, t.dtype) != (tensor.shape, tensor.dtype) for t in tensor_list):
        raise ValueError(f"tensor_list must hold {world.size} tensors, each of them {staged.form}")
    gathered = staged.host.new_empty((world.size, *tensor.shape))
    array = gathered.view(-1).numpy()

    def finish() -> None:
        for target, values in zip(tensor_list, gathered, strict=True):
            target.detach().copy_(values)

    work = world.start(
        f"all_gather({staged.form})", lambda: world.communicator.Iallgather(staged.array, array), finish, async_op
    )
    return work if async_op else None


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: World | None = None, async_op: bool = False
) -> Work | None:
    """`all_gather` into one tensor, in which the ranks' tensors are stacked, or joined along the first dimension."""
    parts = output_tensor.detach().view(world_of(group).size, *input_tensor.shape)
    return all_gather(list(parts), input_tensor, group, async_op)


def barrier(group: World | None = None, async_op: bool = False, device_ids: list[int] | None = None) -> Work | None:
    """Wait until every rank is here. With `device_ids`, those GPUs finish their work first."""
    world = world_of(group)
    for device in device_ids or ():
        gradsmith.accelerator.synchronize(device)
    work = world.start("barrier()", world.communicator.Ibarrier, lambda: None, async_op)
    return work if async_op else None


def all_gather_object(object_list: list[Any], obj: object, group: World | None = None) -> None:
    """`all_gather`, for anything that can be pickled."""
    world = world_of(group)
    if len(object_list) != world.size:
        raise ValueError(f"object_list must have {world.size} places, not {len(object_list)}")
    pickled = pickle.dumps(obj)
    sizes = list(gradsmith.empty(world.size, dtype=gradsmith.int64, device="cpu"))
    all_gather(sizes, gradsmith.tensor(len(pickled), device="cpu"), group)
    mine = gradsmith.frombuffer(pickled.ljust(max(map(int, sizes))), dtype=gradsmith.uint8)
    all_gather(everyones := [gradsmith.empty_like(mine) for _ in sizes], mine, group)
    object_list[:] = [pickle.loads(bytes_of(theirs)) for theirs in everyones]


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: World | None = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object`, with the list on rank `dst` alone."""
    dst = _root(world := world_of(group), "dst", dst, group_dst, 0)
    all_gather_object((object_gather_list or []) if world.rank == dst else [None] * world.size, obj, group)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: World | None = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """`broadcast`, for a list of anything that can be pickled. The bytes go through the host, for any `device`."""
    src = _root(world := world_of(group), "src", src, group_src, 0)
    all_gather_object(lists := [None] * world.size, object_list if world.rank == src else None, group)
    if world.rank != src:
        object_list[:] = lists[src] or []
