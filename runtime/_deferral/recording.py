"""Records one call for `capture`, compares it with another, and readies it for replay."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gradsmith import _C, _tree
from gradsmith._deferral.plans import plan_of
from gradsmith._deferral.witness import Witness
from gradsmith._deferral.words import ON_CARD, read_structure
from gradsmith._tensor import Tensor
from gradsmith.nn.modules.module import Module, register_module_forward_pre_hook

_TABLES = ("_parameters", "_buffers", "_modules")
_RESULT = object()
Source = Tensor | int
"""A tensor, or the position of one among the arguments."""
Guard = tuple[Any, str | None, Any]
"""A dict, a key and its value, or else a dict or a list, None and its length."""


def _slot(place: bytes) -> int:
    return memoryview(place).cast("q")[0]


def _members(modules: Iterable[Module]) -> list[Guard]:
    """Each one's mode, parameters, buffers and children."""
    return [
        member
        for module in modules
        for member in (
            (vars(module), "training", module.training),
            *((vars(module)[table], *item) for table in _TABLES for item in vars(module)[table].items()),
        )
    ]


class Recording:
    """`leaves` are the tensors, other than arguments, whose gradients the function is known to touch, and `optimizers`
    are those that it is known to step."""

    def __init__(self, tensors: Sequence[Tensor], leaves: Iterable[Tensor], optimizers: Iterable[Any]) -> None:
        self._tensors, self._witness = tensors, Witness()
        self._sources: list[Source] = [
            *(at for at, each in enumerate(tensors) if each.requires_grad and each.is_leaf),
            *leaves,
        ]
        self._grads = [self._tensor(source).grad for source in self._sources]
        self._bindings: list[tuple[Source, bool, bytes | None]] = []
        self._handed_out: set[int] = set()
        self._modules: dict[int, Module] = {}
        self._members_at_first: list[Guard] = []
        self.optimizers = list(optimizers)
        self._settings = self._read_settings()
        self.new_leaves: list[Tensor] = []
        """If there are any, their gradients were not watched, so it cannot be replayed."""

    def _tensor(self, source: Source) -> Tensor:
        return self._tensors[source] if isinstance(source, int) else source

    def _read_settings(self) -> list[Any]:
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        return [item for group in groups for item in group.items() if isinstance(item[1], int | float | tuple)]

    def _notice(self, module: Module) -> None:
        if id(module) not in self._modules:
            unseen = {id(each): each for each in module.modules() if id(each) not in self._modules}
            self._modules.update(unseen)
            self._members_at_first += _members(unseen.values())

    def run(self, call: Callable[[], Any], modules: Iterable[Module]) -> tuple[Any] | None:
        """The call's result, or None if it was not made, because launches are being kept or watched already."""
        thread = threading.get_ident()

        def notice(module: Module, _: object) -> None:
            if threading.get_ident() == thread:
                self._notice(module)

        for module in modules:
            self._notice(module)
        self._witness.before_host_call = self._end_stretch
        self._witness.after_host_call = self._begin_stretch
        try:
            with register_module_forward_pre_hook(notice):
                recorded = _C.record(functools.partial(self._call, call), self._witness)
        finally:
            del self._witness.before_host_call, self._witness.after_host_call
        if recorded is None:
            return None
        if self._witness.refusal:  # the function caught it
            raise self._witness.refusal
        self.core, result = recorded
        words, self._numbers, self._data, self._addresses = _C.describe_recording(self.core)
        self._structure = read_structure(words)
        self._check_results(_tree.leaves(result))
        below = {id(each): each for module in self._modules.values() for each in module.modules()}.values()
        stepped = [each.args[0] for each in self._data if isinstance(each, functools.partial)]
        self.optimizers = list({id(each): each for each in stepped if "param_groups" in vars(each)}.values())
        self._guards = _members(below) + [(vars(each), "param_groups", each.param_groups) for each in self.optimizers]
        tables = [vars(m)[table] for m in below for table in _TABLES] + [each.param_groups for each in self.optimizers]
        self._guards += [(table, None, len(table)) for table in tables]
        self.replaced = [key for table, key, value in self._members_at_first if table.get(key) is not value]
        """The names of the modules' members that the call itself replaced, which a replay would not do."""
        modes = tuple(module.training for module in below), _C.is_grad_enabled(), _C.get_default_dtype()
        self.sort = modes, _C.cuda_switches(), tuple(place for _, _, place in self._bindings)
        """Two recordings of one sort should agree."""
        self._tensors, self._grads, self._members_at_first = (), [], []
        return (result,)

    def _call(self, call: Callable[[], Any]) -> Any:
        for at, tensor in enumerate(self._tensors):
            if tensor.grad_fn is not None:
                self._witness.refuse("is given a tensor that has a graph of its own (detach it)")
            self._bindings.append((at, False, _C.place_in_recording(tensor)))
        for source, grad in zip(self._sources, self._grads, strict=True):
            self._bindings.append((source, True, None if grad is None else _C.place_in_recording(grad)))
        result = call()
        self._end_stretch()
        for leaf in _tree.leaves(result):
            if isinstance(leaf, Tensor):
                self._hand_out(leaf, None)
        self._outline = _tree.map_leaves(lambda leaf: _RESULT if isinstance(leaf, Tensor) else leaf, result)
        self._older = [(tensor, False, _C.place_in_recording(tensor)) for tensor in _C.older_tensors()]
        known = {id(each) for each in (*self._tensors, *self._sources)}
        self.new_leaves = [t for t, _, _ in self._older if t.requires_grad and t.is_leaf and id(t) not in known]
        return result

    def _hand_out(self, tensor: Tensor | None, target: Source | None) -> None:
        _C.record_hand_out(tensor, target)
        if tensor is not None:
            self._handed_out.add(_slot(_C.place_in_recording(tensor)))

    def _end_stretch(self) -> None:
        """A stretch of the function ends where a replay returns to Python."""
        if self._read_settings() != self._settings:
            self._witness.refuse("changes an optimizer's param_groups (a scheduler may)")
        for source, before in zip(self._sources, self._grads, strict=True):
            if (grad := self._tensor(source).grad) is not before:
                self._hand_out(grad, source)

    def _begin_stretch(self) -> None:
        self._settings = self._read_settings()
        self._grads = [self._tensor(source).grad for source in self._sources]

    def _check_results(self, results: list[Any]) -> None:
        for result in results:
            if not isinstance(result, Tensor | bool | int | float | str | None):
                self._witness.refuse(f"returns a {type(result).__name__}, and not tensors in tuples, lists or dicts")
        has_backward = any(s.kind == "loop" and s.facts[1] for s in self._structure.steps) or any(
            isinstance(each, Tensor | functools.partial | int) for each in self._data
        )
        if not has_backward and any(isinstance(each, Tensor) and each.grad_fn for each in results):
            self._witness.refuse("returns a tensor for a later backward (call backward inside, or detach the result)")

    def _inputs(self) -> set[int]:
        return {_slot(place) for _, _, place in self._bindings if place}

    def _described(self) -> list[tuple[Any, ...]]:
        """Each step, with all that makes it what it is."""
        numbers, inputs = memoryview(self._numbers).cast("q"), self._inputs()

        def particulars(value: Any) -> Any:
            match value:
                case ("open", position):
                    return numbers[position]
                case ("tensor", slot, *_):
                    return None if slot in inputs else self._addresses[slot]
                case ("list", *items):
                    return list(map(particulars, items))
            return None

        def own(data: Any) -> Any:
            if isinstance(data, functools.partial):
                return data.func, id(data.args[0]), data.args[1:], data.keywords
            return id(data) if isinstance(data, Tensor) else data

        return [
            (step, own(data), list(map(particulars, (*step.inputs, *step.outputs))))
            for step, data in zip(self._structure.steps, self._data, strict=True)
        ]

    def difference_from(self, other: "Recording") -> str | None:
        """Where the two first differ, in words."""
        for at, (own, theirs) in enumerate(itertools.zip_longest(self._described(), other._described())):
            if own != theirs:
                line = (self if own else other)._witness.lines[at].shown()
                if own and theirs and own[:2] == theirs[:2]:
                    return f"{own[0].name} was given another number or another tensor, at {line}"
                return f"they did different things from {line}"
        for at, where in enumerate(self._witness.lines):
            if self._witness.generators[at] is not other._witness.generators[at]:
                return f"they drew from different generators, at {where.shown()}"
        if self.replaced:
            return f"it replaces a module's '{self.replaced[0]}'"
        return None if repr(self._outline) == repr(other._outline) else "they returned different Python values"

    def prepare(self, other: "Recording") -> None:
        """An argument that was the same in both may also be reached in another way, so it has to stay the same."""
        inputs = {slot for slot in self._inputs() if self._addresses[slot] != other._addresses[slot]}
        roles = "".join(
            "i" if slot in inputs else "f" if address is not None else "h" if slot in self._handed_out else "t"
            for slot, address in enumerate(self._addresses)
        )
        bindings = (*self._bindings, *(each for each in self._older if _slot(each[2]) not in inputs))
        structure = self._structure._replace(live=[int(role != "t") for role in roles])
        plan = None if any(each & ON_CARD for each in self._structure.live) else plan_of(structure)
        rebuild = None if self._outline is _RESULT else functools.partial(_filled, self._outline)
        _C.prepare_replay(self.core, plan, roles.encode(), bindings, tuple(self._guards), rebuild)
        self._older = []


def _filled(outline: Any, tensors: list[Tensor]) -> Any:
    remaining = iter(tensors)
    return _tree.map_leaves(lambda leaf: next(remaining) if leaf is _RESULT else leaf, outline)
