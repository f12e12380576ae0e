"""Data parallelism over the ranks of a job."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import gradsmith
from gradsmith import distributed
from gradsmith._tensor import Tensor
from gradsmith._tree import map_leaves
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parallel._reducer import Reducer, in_buckets

__all__ = ["DistributedDataParallel"]

_MEBIBYTE = 2**20
# The ranks know a model by its number. Copies are counted apart, because one rank alone may make one.
_models, _copies = itertools.count(1), itertools.count(1)


class DistributedDataParallel(Module):
    """Keeps a model the same on every rank: it starts from rank 0's state, and backward averages the gradients.

    Args:
        module: The model. Its parameters and buffers must have the same names, shapes and dtypes on every rank.
        device_ids: This rank's one GPU, to which tensors among the inputs are moved.
        output_device: The same GPU, if it is given.
        dim: The batch's dimension. Each rank is given its own batch, so nothing is split along it.
        broadcast_buffers: If it is False, each rank keeps its own buffers, from the start.
        init_sync: Compare the models, and copy rank 0's state.
        process_group: Only `group.WORLD`.
        bucket_cap_mb: Gradients are sent this many MiB at a time. By default it is 1 at first, and then 25.
        find_unused_parameters: Let a backward pass leave some parameters out. Otherwise that raises.
        gradient_as_bucket_view: Leave each `.grad` in its bucket, which saves a copy.
        static_graph: A promise that every step uses the same parameters, which need not be all of them.
        forward_sync_buffers: Unless it is False, buffers are copied from rank 0 before each training step.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[int | gradsmith.device] | None = None,
        output_device: int | gradsmith.device | None = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        ranks = distributed.get_world_size(process_group)
        self.module, self.device_ids, self.dim = module, list(device_ids) if device_ids else None, dim
        devices = [gradsmith.device(given) for given in (*(device_ids or ()), output_device) if given is not None]
        if len(set(devices)) > 1 or (devices and any(p.device.type != devices[0].type for p in module.parameters())):
            raise ValueError("device_ids and output_device can name only the one device that the module is on")
        self._input_device = devices[0] if device_ids else None
        self.output_device = device_ids[0] if device_ids and output_device is None else output_device
        shares_buffers = broadcast_buffers is None or bool(broadcast_buffers)
        self.broadcast_buffers = shares_buffers if forward_sync_buffers is None else bool(forward_sync_buffers)
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        first, rest = (1, 25) if bucket_cap_mb is None else (bucket_cap_mb, bucket_cap_mb)
        self._caps = (first * _MEBIBYTE, rest * _MEBIBYTE)
        self._reducer: Reducer | None = None
        self._name = f"model {next(_models)}"
        parameters, buffers = self._in_step(module.named_parameters()), self._in_step(module.named_buffers())
        if init_sync:
            _refuse_differences(parameters + buffers, ranks)
            _copy_from_rank_zero(parameters + buffers if shares_buffers or self.broadcast_buffers else parameters)
        if not any(parameter.requires_grad for _, parameter in parameters):
            raise RuntimeError("the module has no parameter that requires grad, so there is nothing to keep in step")

    @property
    def process_group(self) -> Any:
        return distributed.group.WORLD

    @property
    def device(self) -> gradsmith.device:
        return next(self.module.parameters()).device

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.broadcast_buffers and self.require_forward_param_sync:
            _copy_from_rank_zero(self._in_step(self.module.named_buffers()))
        self.require_forward_param_sync = gradsmith.is_grad_enabled() and self.require_backward_grad_sync
        if self._input_device is not None:
            inputs, kwargs = map_leaves(self._place, (inputs, kwargs))
        if not gradsmith.is_grad_enabled():
            return self.module(*inputs, **kwargs)
        reducer = self._current_reducer()
        reducer.is_armed = self.require_backward_grad_sync
        output = self.module(*inputs, **kwargs)
        for tensor in _tensors_in(output) if self.require_backward_grad_sync else ():
            reducer.watch(tensor)
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of the forward passes in this block add up locally. The next one outside it averages them all."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def _in_step(self, named: Iterable[tuple[str, Tensor]]) -> list[tuple[str, Tensor]]:
        return [(name, tensor) for name, tensor in named if name not in self.parameters_to_ignore]

    def _current_reducer(self) -> Reducer:
        if self._reducer is None:
            options = (self.find_unused_parameters, self.gradient_as_bucket_view, self.static_graph)
            self._reducer = Reducer(self._name or f"copy {next(_copies)}", self._caps, *options)
        self._reducer.follow(self._in_step(self.module.named_parameters()))
        return self._reducer

    def _place(self, value: Any) -> Any:
        return value.to(self._input_device) if isinstance(value, Tensor) else value

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_reducer": None, "_name": ""}


def _tensors_in(output: object) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping):
        yield from _tensors_in(list(output.values()))
    elif isinstance(output, tuple | list):
        for item in output:
            yield from _tensors_in(item)
    elif dataclasses.is_dataclass(output):
        yield from _tensors_in([getattr(output, field.name, None) for field in dataclasses.fields(output)])


def _refuse_differences(named: list[tuple[str, Tensor]], ranks: int) -> None:
    mine = [f"{name} ({t.dtype._name} {list(t.shape)}{', learned' * t.requires_grad})" for name, t in named]
    models: list[Any] = [None] * ranks
    distributed.all_gather_object(models, mine)
    for rank, model in enumerate(models):
        for first, other in itertools.zip_longest(models[0], model, fillvalue="nothing more"):
            if first != other:
                raise RuntimeError(f"the ranks' models differ: rank 0 has {first} where rank {rank} has {other}")


def _copy_from_rank_zero(named: list[tuple[str, Tensor]]) -> None:
    tensors = [tensor for _, tensor in named]
    # Through `.data`, because a graph that is still to be run backward may have saved a buffer.
    for run in in_buckets(tensors, 64 * _MEBIBYTE, 64 * _MEBIBYTE):
        parts = [tensors[position].data for position in run]
        distributed.broadcast(joined := gradsmith.cat([part.reshape(-1) for part in parts]), 0)
        if distributed.get_rank():
            for part, values in zip(parts, joined.split([part.numel() for part in parts]), strict=True):
                part.copy_(values.view_as(part))
