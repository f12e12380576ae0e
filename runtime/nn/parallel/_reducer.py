"""Averages gradients over the ranks, bucket by bucket, while backward is still running."""

from __future__ import annotations

import collections
import functools
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence

import gradsmith
from gradsmith import _C, distributed
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import enable_grad, no_grad
from gradsmith.distributed._collectives import start_sum

_Named = Sequence[tuple[str, Tensor]]
_reducers: weakref.WeakSet[Reducer] = weakref.WeakSet()
_this_pass = threading.local()


def in_buckets(tensors: Sequence[Tensor], first_bytes: float, most_bytes: float) -> Iterator[list[int]]:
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

    def __init__(self, model: str, named: _Named) -> None:
        self.names, self.parameters = [name for name, _ in named], [parameter for _, parameter in named]
        # The ranks compare this, so that two buckets of one size cannot be taken for each other.
        self.title = f"{model}'s gradients #{zlib.crc32(repr(self.names).encode()):08x}, from {self.names[0]}"
        sizes = [*(parameter.numel() for parameter in self.parameters), len(named)]
        self.values = self.parameters[0].new_zeros(sum(sizes))
        *parts, self.counts = self.values.split(sizes)
        self.slots = [part.view_as(parameter).data for part, parameter in zip(parts, self.parameters, strict=True)]
        self.awaited: dict[int, int] = {}  # by a parameter's id, how many more gradients this pass should bring it
        self.work: distributed.Work | None = None

    def send(self, used: set[int]) -> None:
        ranks = distributed.get_world_size()
        with no_grad():
            for slot, parameter in zip(self.slots, self.parameters, strict=True):
                if parameter.grad is None:
                    slot.zero_()
                else:
                    slot.copy_(parameter.grad).div_(ranks)
        self.counts.data.copy_(gradsmith.tensor([id(parameter) in used for parameter in self.parameters], device="cpu"))
        self.work = start_sum(self.values, self.title)

    def wait(self) -> None:
        work, self.work = self.work, None
        if work is not None:
            work.wait()


class Reducer:
    """Every rank sends the same buckets in the same order, whatever order its own gradients come in."""

    def __init__(self, name: str, caps: tuple[float, float], allow_unused: bool, as_views: bool, static: bool) -> None:
        # Armed by a forward and by a pass through its outputs. One rank's own pass through the bare model is not sent.
        self.is_armed = False
        self.name, self._caps, self._as_views = name, caps, as_views
        self._allow_unused, self._is_static = allow_unused or static, static
        self._named: _Named = ()
        # Below, a parameter is known by its id.
        self._hooks: dict[int, tuple[Tensor, object, Callable[[], object]]] = {}  # a parameter, its Node, the remover
        self._learning: set[int] = set()  # at the last forward
        self._used: set[int] = set()  # since the last average, so under no_sync too
        self._arrivals: collections.Counter[int] = collections.Counter()  # in the latest pass
        self._forms: list[object] = []
        self._buckets: list[_Bucket] = []
        self._places: dict[int, tuple[int, str]] = {}
        self._sent, self._sends_early = 0, True
        _reducers.add(self)

    def follow(self, named: _Named) -> None:
        """Called at each forward, since parameters may have been thawed, converted or replaced."""
        self._named, self._learning = named, {id(parameter) for _, parameter in named if parameter.requires_grad}
        before = self._hooks.copy()
        for _, parameter in named:
            known = before.pop(key := id(parameter), None)
            # A Node's hooks run after its tensor's, so what those do to `.grad` is averaged too.
            if (node := _C.gradient_edge(parameter)[0]) is not None and (known is None or known[1] is not node):
                # The hook holds this weakly and goes with it, so that a model outlives its wrapper unchanged.
                handle = node.register_hook(functools.partial(_on_gradient, weakref.ref(self), key))
                self._hooks[key] = (parameter, node, weakref.finalize(self, handle.remove))
        for key in before:
            self._hooks.pop(key)[2]()
            self._used.discard(key)

    def arm(self, gradients: object) -> None:
        """Backward has reached an output. The other ranks will send, even if this one goes on to no parameter."""
        self.is_armed = True
        if _C.in_whole_pass():
            self._join_pass()

    def _join_pass(self) -> None:
        if _C.after_backward(_finish_pass):
            _this_pass.reducers = []
        if self not in _this_pass.reducers:
            _this_pass.reducers.append(self)
            self._start_pass()

    def take(self, key: int) -> None:
        if key not in self._hooks or not (parameter := self._hooks[key][0]).requires_grad:
            return
        if parameter.grad is not None or not self._allow_unused:  # a Function may have returned None for it
            self._used.add(key)
        if not self.is_armed:
            return
        self._join_pass()
        if key not in self._places:
            raise RuntimeError("a parameter was thawed during backward, too late for its gradient to be averaged")
        number, name = self._places[key]
        if number < self._sent:
            raise RuntimeError(
                f"{name} got more gradient after it was sent to the other ranks. "
                "If it is under a checkpoint, pass use_reentrant=False to that, or static_graph=True to the wrapper."
            )
        self._arrivals[key] += 1
        awaited = self._buckets[number].awaited
        if (left := awaited.pop(key, 1) - 1) > 0:
            awaited[key] = left
        while self._sends_early and self._sent < len(self._buckets) and not self._buckets[self._sent].awaited:
            self._send_next()
        # MPI makes progress only while it is being called.
        all(bucket.work.is_completed() for bucket in self._buckets[: self._sent] if bucket.work)

    def _start_pass(self) -> None:
        for bucket in self._buckets:
            bucket.wait()  # in case the last pass raised
        self._lay_out()
        # A static graph's first pass shows how many gradients each parameter gets: re-entrant checkpoints give several.
        usual = self._arrivals if self._is_static else {}
        for bucket in self._buckets:
            bucket.awaited = {id(parameter): usual.get(id(parameter), 1) for parameter in bucket.parameters}
        # An unused parameter holds its bucket back on one rank alone, where another model's could overtake it.
        could_be_overtaken = self._allow_unused and len(_reducers) > 1
        self._sends_early = not could_be_overtaken and (bool(usual) or not self._is_static)
        self._sent, self._arrivals = 0, collections.Counter()

    def _lay_out(self) -> None:
        """The buckets hold what can get a gradient now, whatever was frozen at any forward. The last layers lead."""
        named = [entry for entry in reversed(self._named) if entry[1].requires_grad]
        forms: list[object] = [(id(each), each.dtype, each.device, each.shape) for _, each in named]
        if forms != self._forms:
            runs = list(in_buckets([parameter for _, parameter in named], *self._caps))
            self._buckets, self._forms = [_Bucket(self.name, [named[i] for i in run]) for run in runs], forms
            self._places = {id(named[i][1]): (number, named[i][0]) for number, run in enumerate(runs) for i in run}

    def _send_next(self) -> None:
        self._buckets[self._sent].send(self._used)
        self._sent += 1

    def send_the_rest(self) -> None:
        self.is_armed = False
        while self._sent < len(self._buckets):
            self._send_next()

    def shares_a_view_with(self, other: Reducer) -> bool:
        return self._as_views and other is not self and not self._places.keys().isdisjoint(other._places)

    def store_averages(self) -> list[str]:
        """Returns the names of the parameters that some rank left out without leave, unless every rank left out all."""
        ranks, unused, reached = distributed.get_world_size(), [], False
        self._used.difference_update(self._places)
        for bucket in self._buckets:
            bucket.wait()
            entries = zip(bucket.names, bucket.parameters, bucket.slots, bucket.counts.tolist(), strict=True)
            for name, parameter, average, count in entries:
                if count:
                    self._store(parameter, average)
                    reached = True
                if count < ranks and not self._allow_unused and id(parameter) in self._learning:
                    unused.append(name)
        return unused[::-1] if reached else []

    def _store(self, parameter: Tensor, average: Tensor) -> None:
        if (local := parameter.grad) is not None and local.requires_grad:
            # The average's value on this rank's graph: averaging a pass through that gives the average's derivative.
            with enable_grad():
                parameter.grad = kept = local.clone()
            kept.data.copy_(average)
            self.watch(kept)
        elif self._as_views:
            parameter.grad = average
        elif local is None:
            parameter.grad = average.clone()
        else:
            local.copy_(average)

    def watch(self, tensor: Tensor) -> None:
        """Any pass through this tensor is averaged. Its graph keeps this alive, should the wrapper go first."""
        if tensor.grad_fn is not None:
            tensor.grad_fn.register_prehook(self.arm)


def _on_gradient(reducer: weakref.ref[Reducer], key: int, *gradients: object) -> None:
    if (alive := reducer()) is not None:
        alive.take(key)


def _finish_pass() -> None:
    """Completes every model that the pass reached, in an order that is the same on all ranks."""
    reducers, _this_pass.reducers = sorted(_this_pass.reducers, key=lambda reducer: reducer.name), []
    for reducer in reducers:
        reducer.send_the_rest()
    unused = [name for reducer in reducers for name in reducer.store_averages()]
    if any(one.shares_a_view_with(other) for one in reducers for other in reducers):
        raise RuntimeError("with gradient_as_bucket_view=True, a parameter can be in only one DistributedDataParallel")
    if unused:
        raise RuntimeError(
            f"some rank computed no gradient for {', '.join(unused)}. "
            "If that is meant, pass find_unused_parameters=True to DistributedDataParallel."
        )
