"""Trades time for memory: part of a model keeps only its inputs, and runs again during the backward pass."""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .. import _C, _autocast
from .._tensor import Tensor
from .._tree import leaves, map_leaves
from ..autograd import Function, backward, enable_grad
from ..autograd._saved import Kept, Packed, save
from ..autograd.graph import saved_tensors_hooks
from ..nn import Sequential
from ..random import _cuda_generator, default_generator

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

_GENERATORS = (default_generator, _cuda_generator)
_Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not repeat the first."""


def _random_state(preserve: bool) -> list[bytes]:
    return [bytes(generator._state) for generator in _GENERATORS] if preserve else []


@contextlib.contextmanager
def _replaying(states: list[bytes]) -> Iterator[None]:
    current = [generator._state for generator in _GENERATORS] if states else []
    for generator, state in zip(_GENERATORS, states, strict=False):
        generator._state = bytearray(state)
    try:
        yield
    finally:
        for generator, kept in zip(_GENERATORS, current, strict=False):
            generator._state = kept


class CheckpointFunction(Function):
    """The re-entrant kind: one Node, whose backward builds the function's graph and runs a pass over it."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        if not any(ctx.needs_input_grad) and any(ctx._input_is_tensor):
            warnings.warn("None of the inputs have requires_grad=True. Gradients will be None", stacklevel=4)
        ctx.function, ctx.random_state = function, _random_state(preserve_rng_state)
        ctx.autocast = _autocast.state()
        ctx.others = [None if isinstance(value, Tensor) else value for value in args]
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if ctx._in_selective_pass:
            raise RuntimeError(
                "When use_reentrant=True, checkpoint is incompatible with .grad() or passing `inputs` to .backward(). "
                "Pass use_reentrant=False."
            )
        if _C.is_grad_enabled():
            raise RuntimeError(
                "When use_reentrant=True, checkpoint cannot record the graph that create_graph=True asks for. "
                "Pass use_reentrant=False."
            )
        args = [
            other if tensor is None else tensor.detach().requires_grad_(tensor.requires_grad)
            for tensor, other in zip(ctx.saved_tensors, ctx.others, strict=True)
        ]
        with _replaying(ctx.random_state), _autocast.as_it_was(ctx.autocast), enable_grad():
            returned = ctx.function(*args)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        live = [i for i, output in enumerate(outputs) if isinstance(output, Tensor) and output.requires_grad]
        if not live:
            raise RuntimeError("none of the outputs has requires_grad=True, so this checkpoint() is not necessary")
        backward([outputs[i] for i in live], [grads[i] for i in live])
        return None, None, *(value.grad if isinstance(value, Tensor) else None for value in args)


class _EnoughRecomputed(BaseException):
    """Not an Exception, so that the function's own handlers let it through."""


class _Slot:
    """What a Node keeps in the place of a tensor."""

    __slots__ = ("__weakref__", "form", "leaf_version", "recomputed")

    def __init__(self, tensor: Tensor) -> None:
        self.form = tensor.shape, tensor.dtype
        self.leaf_version = tensor._version if tensor.requires_grad and tensor.is_leaf else None
        self.recomputed: Kept | None = None


class _Region:
    """The other kind: the graph is recorded as usual, and the first Node to need a saved tensor refills them all."""

    def __init__(
        self,
        run: Callable[..., Any],
        arguments: Any,
        random_state: list[bytes],
        context: AbstractContextManager[Any],
        checks_forms: bool,
        stops_early: bool,
    ) -> None:
        self._run, self._random_state, self._context = run, random_state, context
        self._checks_forms, self._stops_early = checks_forms, stops_early
        self._autocast = _autocast.state()
        self._slots: list[weakref.ref[_Slot]] = []
        # A list or dict without tensors stays the caller's own object, since the function may write to it.
        self._arguments = [
            (True, map_leaves(_save_input, value))
            if any(isinstance(x, Tensor) for x in leaves(value))
            else (False, value)
            for value in arguments
        ]

    def pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot(tensor)
        self._slots.append(weakref.ref(slot))
        return slot

    def unpack(self, slot: _Slot) -> Tensor:
        while (recomputed := slot.recomputed) is None:
            self._recompute()
        slot.recomputed = None
        return recomputed()

    def _recompute(self) -> None:
        count = 0

        def refill(tensor: Tensor) -> Kept:
            nonlocal count
            if count == len(self._slots):
                raise CheckpointError("checkpoint: the function saved more tensors when it was run again")
            kept = Kept(tensor.detach(), "A checkpointed function", f"tensor {count}")
            if (slot := self._slots[count]()) is not None:
                self._check(slot, tensor, count)
                slot.recomputed = kept
            count += 1
            if self._stops_early and count == len(self._slots):
                raise _EnoughRecomputed
            return kept

        arguments = [map_leaves(_load_input, value) if saved else value for saved, value in self._arguments]
        hooks = saved_tensors_hooks(refill, Kept.__call__)
        with (
            contextlib.suppress(_EnoughRecomputed),
            _replaying(self._random_state),
            _autocast.as_it_was(self._autocast),
            self._context,
            enable_grad(),
            hooks,
        ):
            self._run(*arguments)
        if count < len(self._slots):
            raise CheckpointError(
                f"checkpoint: the function saved {len(self._slots)} tensors, but only {count} when it was run again"
            )

    def _check(self, slot: _Slot, tensor: Tensor, index: int) -> None:
        if self._checks_forms and slot.form != (tensor.shape, tensor.dtype):
            raise CheckpointError(
                f"checkpoint: saved tensor {index} was {slot.form[1]} {list(slot.form[0])}, but "
                f"{tensor.dtype} {list(tensor.shape)} when the function was run again"
            )
        if slot.leaf_version is not None:  # Such as a weight that an optimizer has stepped since.
            _C.check_version("A checkpointed function", f"tensor {index}", tensor, slot.leaf_version)


def _save_input(value: object) -> object:
    return save(value, "checkpoint", "an input") if isinstance(value, Tensor) else value


def _load_input(value: object) -> object:
    return value() if isinstance(value, Kept | Packed) else value


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], _Contexts] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, without keeping what its backward pass needs; that pass runs it again.

    The second run draws the same numbers from the default generator. `use_reentrant=False` works with `grad`, higher
    derivatives, keyword arguments and tensors inside containers; True does not.
    """
    if use_reentrant is None:
        warnings.warn(
            "checkpoint: the use_reentrant parameter should be passed explicitly; False is best", stacklevel=2
        )
    if use_reentrant is None or use_reentrant:
        if kwargs or context_fn or debug:
            names = ", ".join(kwargs) or "context_fn or debug"
            raise ValueError(f"Unexpected keyword arguments: {names}. They need use_reentrant=False.")
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    if debug:
        raise NotImplementedError("checkpoint has no debug mode; gradsmith.graph shows what a function saves")
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check should be 'default' or 'none', not {determinism_check!r}")

    first, second = context_fn() if context_fn else (contextlib.nullcontext(), contextlib.nullcontext())
    if not _C.is_grad_enabled():
        with first:
            return function(*args, **kwargs)
    count, names_in_order = len(args), tuple(kwargs)

    def run(*values: Any) -> Any:
        return function(*values[:count], **dict(zip(names_in_order, values[count:], strict=True)))

    state, checks_forms = _random_state(preserve_rng_state), determinism_check == "default"
    region = _Region(run, (*args, *kwargs.values()), state, second, checks_forms, early_stop)
    with saved_tensors_hooks(region.pack, region.unpack), first:
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Sequential | Sequence[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs `functions` in order, in `segments` parts of which all but the last are checkpoints."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(f"segments must be between 1 and the number of functions, {len(steps)}, not {segments}")
    size = len(steps) // segments

    def run(start: int, stop: int, value: Any) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(
            run, start, start + size, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state
        )
    return run(last, len(steps), input)
