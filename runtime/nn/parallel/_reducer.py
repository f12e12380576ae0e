"""Averages gradients over the ranks, bucket by bucket, while backward is still running."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Iterator, Sequence

import gradsmith
from gradsmith import _C, distributed
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad


def in_buckets(
    tensors: Sequence[Tensor], first_bytes: float = math.inf, most_bytes: float = math.inf
) -> Iterator[list[int]]:
    """The tensors' positions, in runs of one dtype and device that close once they have reached a size."""
    runs: dict[object, list[int]] = {}
    sizes: dict[object, int] = {}
    for position, tensor in enumerate(tensors):
        kind = (tensor.dtype, tensor.device)
        runs.setdefault(kind, []).append(position)
        sizes[kind] = sizes.get(kind, 0) + tensor.nbytes
        if sizes[kind] >= first_bytes:
            first_bytes, sizes[kind] = most_bytes, 0
            yield runs.pop(kind)
    yield from runs.values()


class _Bucket:
    """Some parameters' gradients end to end, and then for each a count of the ranks that computed it."""

    def __init__(self, names: list[str], parameters: list[Tensor]) -> None:
        self.names, self.parameters = names, parameters
        sizes = [*(parameter.numel() for parameter in parameters), len(parameters)]
        self.values = parameters[0].new_zeros(sum(sizes))
        *parts, self.counts = self.values.split(sizes)
        self.slots = [part.view_as(parameter).data for part, parameter in zip(parts, parameters, strict=True)]
        self.used: set[int] = set()  # since the last average, so under no_sync too
        self.ready: set[int] = set()  # in this pass
        self.work: distributed.Work | None = None

    def send(self, ranks: int) -> None:
        for slot, parameter in zip(self.slots, self.parameters, strict=True):
            if parameter.grad is None:
                slot.zero_()
            else:
                slot.copy_(parameter.grad).div_(ranks)
        self.counts.data.copy_(gradsmith.tensor([place in self.used for place in range(len(self.slots))], device="cpu"))
        self.work = distributed.all_reduce(self.values, async_op=True)


class Reducer:
    """Every rank sends the same buckets in the same order, whatever order its own gradients come in."""

    def __init__(
        self, named: Sequence[tuple[str, Tensor]], caps: tuple[float, float], allow_unused: bool, as_views: bool
    ) -> None:
        # Armed by a forward and by a pass through its outputs. One rank's own pass through the bare model is not sent.
        self.is_armed = self.is_retired = False
        self._allow_unused, self._as_views, self._ranks = allow_unused, as_views, distributed.get_world_size()
        # Backward reaches the last layers first.
        names, parameters = [name for name, _ in reversed(named)], [parameter for _, parameter in reversed(named)]
        self._buckets = [
            _Bucket([names[i] for i in run], [parameters[i] for i in run]) for run in in_buckets(parameters, *caps)
        ]
        self._sent = 0
        # The hooks hold this weakly and go with it, so that a model outlives its wrapper unchanged.
        for number, bucket in enumerate(self._buckets):
            for place, parameter in enumerate(bucket.parameters):
                hook = functools.partial(_on_gradient, weakref.ref(self), number, place)
                weakref.finalize(self, parameter.register_post_accumulate_grad_hook(hook).remove)

    def arm(self, gradients: object) -> None:
        self.is_armed = True

    def take(self, number: int, place: int) -> None:
        bucket = self._buckets[number]
        bucket.used.add(place)
        if self.is_retired or not self.is_armed:
            return
        if _C.after_backward(self._finish):
            self._start_pass()
        if number < self._sent:
            raise RuntimeError(
                f"{bucket.names[place]} got more gradient after it was sent to the other ranks. "
                "If it is under a checkpoint, pass use_reentrant=False."
            )
        bucket.ready.add(place)
        for bucket in self._buckets[self._sent :]:
            if len(bucket.ready) < len(bucket.parameters):
                break
            self._send_next()
        # MPI makes progress only while it is being called.
        all(bucket.work.is_completed() for bucket in self._buckets[: self._sent] if bucket.work)

    def _start_pass(self) -> None:
        for bucket in self._buckets:
            if bucket.work is not None:  # the last pass raised
                bucket.work.wait()
            bucket.ready, bucket.work = set(), None
        self._sent = 0

    def _send_next(self) -> None:
        with no_grad():
            self._buckets[self._sent].send(self._ranks)
        self._sent += 1

    def _finish(self) -> None:
        self.is_armed = False
        while self._sent < len(self._buckets):
            self._send_next()
        unused = []
        for bucket in self._buckets:
            if bucket.work is not None:
                bucket.work.wait()
            bucket.used, bucket.work = set(), None
            entries = zip(bucket.names, bucket.parameters, bucket.slots, bucket.counts.tolist(), strict=True)
            for name, parameter, average, count in entries:
                if count:
                    self._store(parameter, average)
                if count < self._ranks:
                    unused.append(name)
        if unused and not self._allow_unused:
            raise RuntimeError(
                f"some rank computed no gradient for {', '.join(reversed(unused))}. "
                "If that is meant, pass find_unused_parameters=True to DistributedDataParallel."
            )

    def _store(self, parameter: Tensor, average: Tensor) -> None:
        if self._as_views:
            parameter.grad = average
        elif parameter.grad is None or parameter.grad.requires_grad:
            parameter.grad = average.clone()
        else:
            parameter.grad.copy_(average)


def _on_gradient(reducer: weakref.ref[Reducer], number: int, place: int, parameter: Tensor) -> None:
    if (alive := reducer()) is not None:
        alive.take(number, place)
