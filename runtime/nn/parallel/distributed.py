"""Data parallelism over the ranks of a job."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import gradsmith
from gradsmith import distributed
from gradsmith._tensor import Tensor
from gradsmith._tree import leaves, map_leaves
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parallel._reducer import Reducer, in_buckets

__all__ = ["DistributedDataParallel"]

_MEBIBYTE = 2**20


class DistributedDataParallel(Module):
    """Keeps a model the same on every rank: it starts from rank 0's state, and backward averages the gradients.

    Args:
        module: The model. Its parameters and buffers must have the same names, shapes and dtypes on every rank.
        device_ids: This rank's one GPU, to which tensors among the inputs are moved.
        output_device: The same GPU, if it is given.
        dim: The batch's dimension. Each rank is given its own batch, so nothing is split along it.
        broadcast_buffers: Unless it is False, buffers are copied from rank 0 before each training step.
        init_sync: Compare the models, and copy rank 0's state.
        process_group: Only `group.WORLD`.
        bucket_cap_mb: Gradients are sent this many MiB at a time. By default it is 1 at first, and then 25.
        find_unused_parameters: Let a backward pass leave some parameters out. Otherwise that raises.
        gradient_as_bucket_view: Leave each `.grad` in its bucket, which saves a copy.
        static_graph: A promise that every step uses the same parameters, which need not be all of them.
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
    ) -> None:
        super().__init__()
        ranks = distributed.get_world_size(process_group)
        self.module, self.device_ids, self.dim = module, list(device_ids) if device_ids else None, dim
        devices = [gradsmith.device(given) for given in (*(device_ids or ()), output_device) if given is not None]
        if len(set(devices)) > 1 or (devices and any(p.device.type != devices[0].type for p in module.parameters())):
            raise ValueError("device_ids and output_device can name only the one device that the module is on")
        self._input_device = devices[0] if device_ids else None
        self.broadcast_buffers = broadcast_buffers is not False
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        first, rest = (1, 25) if bucket_cap_mb is None else (bucket_cap_mb, bucket_cap_mb)
        self._caps = (first * _MEBIBYTE, rest * _MEBIBYTE)
        self._reducer: Reducer | None = None
        self._reduced: list[object] = []
        if init_sync:
            _refuse_differences(module, ranks)
            _copy_from_rank_zero([*module.parameters(), *(module.buffers() if self.broadcast_buffers else ())])
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise RuntimeError("the module has no parameter that requires grad, so there is nothing to keep in step")

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.broadcast_buffers and self.require_forward_param_sync:
            _copy_from_rank_zero(list(self.module.buffers()))
        self.require_forward_param_sync = gradsmith.is_grad_enabled() and self.require_backward_grad_sync
        if self._input_device is not None:
            inputs, kwargs = map_leaves(self._place, (inputs, kwargs))
        if not gradsmith.is_grad_enabled():
            return self.module(*inputs, **kwargs)
        reducer = self._current_reducer()
        reducer.is_armed = self.require_backward_grad_sync
        output = self.module(*inputs, **kwargs)
        for leaf in leaves(output) if reducer.is_armed else ():
            if isinstance(leaf, Tensor) and leaf.grad_fn is not None:
                leaf.grad_fn.register_prehook(reducer.arm)  # which also keeps it alive, should this wrapper go first
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of the forward passes in this block add up locally. The next one outside it averages them all."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def _current_reducer(self) -> Reducer:
        """It is made anew when parameters are frozen, thawed or converted, so that none is silently left out."""
        named = [(name, parameter) for name, parameter in self.module.named_parameters() if parameter.requires_grad]
        forms: list[object] = [(id(parameter), parameter.dtype, parameter.is_cuda) for _, parameter in named]
        if self._reducer is None or forms != self._reduced:
            if self._reducer is not None:
                self._reducer.is_retired = True
            allow_unused = self.find_unused_parameters or self.static_graph
            self._reducer, self._reduced = Reducer(named, self._caps, allow_unused, self.gradient_as_bucket_view), forms
        return self._reducer

    def _place(self, value: Any) -> Any:
        return value.to(self._input_device) if isinstance(value, Tensor) else value

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_reducer": None}


def _refuse_differences(module: Module, ranks: int) -> None:
    tensors = itertools.chain(module.named_parameters(), module.named_buffers())
    mine = [f"{name} ({t.dtype._name} {list(t.shape)}{', learned' * t.requires_grad})" for name, t in tensors]
    models: list[Any] = [None] * ranks
    distributed.all_gather_object(models, mine)
    for rank, model in enumerate(models):
        for first, other in itertools.zip_longest(models[0], model, fillvalue="nothing more"):
            if first != other:
                raise RuntimeError(f"the ranks' models differ: rank 0 has {first} where rank {rank} has {other}")


def _copy_from_rank_zero(tensors: list[Tensor]) -> None:
    # Through `.data`, because a graph that is still to be run backward may have saved a buffer.
    for run in in_buckets(tensors, 64 * _MEBIBYTE, 64 * _MEBIBYTE):
        parts = [tensors[position].data for position in run]
        distributed.broadcast(joined := gradsmith.cat([part.reshape(-1) for part in parts]), 0)
        if distributed.get_rank():
            for part, values in zip(parts, joined.split([part.numel() for part in parts]), strict=True):
                part.copy_(values.view_as(part))
