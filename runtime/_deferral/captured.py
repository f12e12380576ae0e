"""`capture`: once two recordings of a call agree, its Python stops running, and one C call replays its launches."""

import contextlib
import dataclasses
import functools
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from gradsmith import _C
from gradsmith._C import replay
from gradsmith._tensor import Tensor

if TYPE_CHECKING:
    from gradsmith._deferral.recording import Recording

_Function = TypeVar("_Function", bound=Callable[..., Any])
MOST_RECORDINGS = 32
"""For one function, of those that wait to be confirmed, and of those that are replayed."""


def capture(fn: _Function) -> _Function:
    """A function that replays what `fn` did, for steps so small that Python is the cost. It is also a decorator.

    Tensors that are passed in, parameters, buffers, gradients, optimizers, schedulers and random generators are live.
    Any other Python value is fixed, and other side effects happen only in the calls that record. New shapes, dtypes,
    other arguments, `train`/`eval` and grad mode record again. It raises if two recordings differ, or if `fn` reads a
    tensor's value.
    """
    if not callable(fn):
        raise TypeError(f"capture takes a function or a module, not {type(fn).__name__}")
    recorder = _Recorder(fn)
    plain = recorder.plain

    @functools.wraps(fn, updated=())
    def captured(*args: Any, **kwargs: Any) -> Any:
        if kwargs or (result := replay(plain.get(len(args), ()), args)) is NotImplemented:
            return recorder.call(args, kwargs)
        return result

    return captured  # type: ignore[return-value]


def _outline(value: Any, tensors: list[Tensor]) -> Hashable:
    """All of an argument but its tensors, which are listed."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return Tensor
    if isinstance(value, tuple | list):
        return type(value), *[_outline(each, tensors) for each in value]
    if isinstance(value, dict):
        return type(value), *[(key, _outline(each, tensors)) for key, each in value.items()]
    if isinstance(value, types.SimpleNamespace):
        return _outline(vars(value), tensors)
    if dataclasses.is_dataclass(value) and not isinstance(value, type | _C.ModuleBase):
        return type(value), *[_outline(getattr(value, each.name), tensors) for each in dataclasses.fields(value)]
    if not isinstance(value, Hashable):
        raise TypeError(f"capture cannot tell when an argument of type {type(value).__name__} changes; pass a tensor")
    return type(value), repr(value) if isinstance(value, float) else value


def _modules_near(value: Any, depth: int = 3) -> Iterator[Any]:
    """Those that a function names, whose modes it may read without calling them."""
    if isinstance(value, _C.ModuleBase):
        yield value
        return
    near: list[Any] = []
    if isinstance(value, types.FunctionType):
        near = [value.__globals__.get(name) for name in value.__code__.co_names]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):
                near.append(cell.cell_contents)
    elif isinstance(value, types.MethodType):
        near = [value.__self__, value.__func__]
    elif isinstance(value, functools.partial):
        near = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, tuple | list | dict):
        near = list(value.values() if isinstance(value, dict) else value) if len(value) <= 64 else []
    elif not isinstance(value, types.ModuleType | type | Tensor):
        near = list(getattr(value, "__dict__", {}).values())
    for each in near if depth else ():
        yield from _modules_near(each, depth - 1)


class _Recorder:
    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._leaves: dict[int, Tensor] = {}
        self._optimizers: list[Any] = []
        self._waiting: OrderedDict[Hashable, tuple[Recording, bool]] = OrderedDict()
        """The latest recording of each sort of call, and whether the next must agree with it."""
        self._ready: list[tuple[Hashable, Any]] = []
        self._by_outline: dict[Hashable, tuple[Any, ...]] = {}
        self.plain: dict[int, tuple[Any, ...]] = {}
        """Those of calls that pass nothing but so many tensors."""

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensors: list[Tensor] = []
        outline = _outline(args, tensors), _outline(kwargs, tensors) if kwargs else None
        result = replay(self._by_outline.get(outline, ()), tuple(tensors))
        return self._record(outline, tensors, args, kwargs) if result is NotImplemented else result

    def _record(self, outline: Hashable, tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from gradsmith._deferral.recording import Recording

        call = functools.partial(self._fn, *args, **kwargs)
        recording = Recording(tensors, self._leaves.values(), self._optimizers)
        if (result := recording.run(call, _modules_near(call, 4))) is None:
            return call()
        others = [each for each in self._optimizers if each not in recording.optimizers]
        self._optimizers = [*recording.optimizers, *others][:MOST_RECORDINGS]
        if recording.new_leaves:
            self._leaves.update({id(leaf): leaf for leaf in recording.new_leaves})
            self._waiting.clear()
            return result[0]
        if "training" in recording.replaced:  # it began in another mode than the one that a replay would check
            return result[0]
        sort = outline, recording.sort
        other, must_agree = self._waiting.pop(sort, (None, False))
        difference = other and recording.difference_from(other)
        if difference and must_agree:
            self._waiting[sort] = recording, True
            raise RuntimeError(
                f"capture recorded this function twice, and the recordings differ: {difference}\n"
                "Pass what changes as a tensor, update state in place, or use compile, which takes any function."
            )
        if other and not difference:
            recording.prepare(other)
            self._keep(outline, recording.core)
        # A first call may set things up, and so may the first after a replay has stopped applying.
        self._waiting[sort] = recording, bool(difference)
        if len(self._waiting) > MOST_RECORDINGS:
            self._waiting.popitem(last=False)
        return result[0]

    def _keep(self, outline: Hashable, core: Any) -> None:
        self._ready = [(outline, core), *self._ready[: MOST_RECORDINGS - 1]]
        self._by_outline = {key: tuple(each for own, each in self._ready if own == key) for key, _ in self._ready}
        self.plain.clear()
        for (args, kwargs), cores in self._by_outline.items():  # type: ignore[misc]
            if kwargs is None and all(each is Tensor for each in args[1:]):  # type: ignore[has-type]
                self.plain[len(args) - 1] = cores  # type: ignore[has-type]
