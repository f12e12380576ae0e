"""Unpickles a checkpoint, either freely or so that the file can run nothing."""

from __future__ import annotations

import collections
import pickle
import struct
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from gradsmith._tensor import Tensor
from gradsmith.serialization._safe_globals import as_pytorch_name, trusted_by_name
from gradsmith.serialization._vocabulary import KNOWN, OLDER, OLDER_TENSOR_TYPES, restore_older_tensor

_NATIVE_MODULES = {"torch._C": "gradsmith", "torch._C._nn": "gradsmith.nn.functional"}
_LACKING_DTYPES = {
    "torch._utils._rebuild_qtensor": "quantized",
    "torch._utils._rebuild_sparse_tensor": "sparse",
}


def _latin1(text: str, encoding: str) -> bytes:
    """Protocol 2 spells bytes as a call of `codecs.encode`, whose other codecs would import modules."""
    if encoding != "latin1":
        raise pickle.UnpicklingError(f"bytes are stored in latin1, not in {encoding!r}")
    return str.encode(text, "latin1")


_BUILT_IN: dict[str, object] = {
    "_codecs.encode": _latin1,
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),  # not from a number, which allocates at will
    "builtins.bytes": lambda: b"",
    "builtins.complex": complex,
    "builtins.set": set,
}


class Reading(NamedTuple):
    """What one call of `load` was asked for, whatever the file's format."""

    name: str
    place: Callable[[Tensor, str], Tensor]
    weights_only: bool
    options: dict[str, Any]

    def damaged(self, cause: object) -> RuntimeError:
        return RuntimeError(f"{self.name} is truncated or damaged: {cause}")

    def unpickle(self, stream: Any, persistent_load: Callable[[Any], object] | None = None) -> Any:
        unpickler = (_WeightsUnpickler if self.weights_only else _Unpickler)(stream, self.name, self.options)
        if persistent_load is not None:
            vars(unpickler)["persistent_load"] = persistent_load
        if not self.weights_only:
            return unpickler.load()
        try:
            return unpickler.load()
        except (EOFError, LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error) as error:
            raise pickle.UnpicklingError(f"{self.name} has a damaged pickle: {error!r}") from error


class _Unpickler(pickle._Unpickler):
    stack: list[Any]

    def __init__(self, stream: Any, name: str, options: dict[str, Any]) -> None:
        super().__init__(stream, **{"encoding": "utf-8", **options})
        self._name = name

    def find_class(self, module: str, name: str, /) -> Any:
        path = f"{module}.{name}"
        if path in KNOWN or path in OLDER:
            return KNOWN.get(path) or OLDER[path]
        if path in _LACKING_DTYPES:
            raise RuntimeError(f"{self._name} holds a {_LACKING_DTYPES[path]} tensor, which gradsmith lacks")
        return self._find_other(module, name)

    def _build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, Tensor) and isinstance(self.stack[-1], tuple) and not hasattr(target, "__setstate__"):
            restore_older_tensor(target, self.stack.pop())
        else:
            self._build_other()

    def _build_other(self) -> None:
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: _build}

    def _find_other(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            return super().find_class(module, name)
        ours = _NATIVE_MODULES.get(module, "gradsmith" + module.removeprefix("torch"))
        try:
            return super().find_class(ours, name)
        except (ImportError, AttributeError):
            raise AttributeError(f"gradsmith lacks {module}.{name}, which {self._name} needs") from None


def _guarded(opcode: bytes, check: Callable[[Any, list[Any]], None]) -> dict[int, Callable[[Any], None]]:
    step = pickle._Unpickler.dispatch[opcode[0]]

    def guarded_step(unpickler: Any) -> None:
        check(unpickler, unpickler.stack)
        step(unpickler)

    return {opcode[0]: guarded_step}


class _WeightsUnpickler(_Unpickler):
    """Calls only what is listed, and changes only objects that the file itself has made."""

    def __init__(self, stream: Any, name: str, options: dict[str, Any]) -> None:
        super().__init__(stream, name, options)
        self._trusted = trusted_by_name()
        allowed = (*KNOWN.values(), *OLDER.values(), *_BUILT_IN.values(), *self._trusted.values())
        # Tensor is there to be named. Called, it would allocate whatever the file asks for.
        self._callable = {id(value) for value in allowed if value is not Tensor}

    def _find_other(self, module: str, name: str) -> Any:
        path = as_pytorch_name(f"{'builtins' if module == '__builtin__' else module}.{name}")
        for table in (self._trusted, _BUILT_IN):
            if path in table:
                return table[path]
        raise pickle.UnpicklingError(
            f"Weights only load failed: {self._name} needs {path}, which is not on the list of safe globals. "
            f"If you trust the file, load it inside `with serialization.safe_globals([{name}])`, or with "
            "weights_only=False, which lets it run any code."
        )

    def _build_other(self) -> None:
        self._check_change(self.stack[-2], self._MAPPINGS)
        super()._build_other()

    def _check_call(self, function: object, arguments: object) -> None:
        is_sized = any(function is kind for kind in OLDER_TENSOR_TYPES.values()) and arguments != ()
        if id(function) not in self._callable or is_sized:
            raise pickle.UnpicklingError(f"Weights only load failed: the file calls a {type(function).__name__}")

    def _check_change(self, target: object, kinds: tuple[type, ...]) -> None:
        if type(target) not in kinds and not any(type(target) is kind for kind in self._trusted.values()):
            raise pickle.UnpicklingError(f"Weights only load failed: the file changes a {type(target).__name__}")

    def _refuse(self, stack: list[Any]) -> None:
        raise pickle.UnpicklingError("Weights only load failed: the file uses a pickle opcode that weights do not need")

    _MAPPINGS = (dict, collections.OrderedDict, collections.Counter)
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **_Unpickler.dispatch,
        **_guarded(pickle.REDUCE, lambda self, stack: self._check_call(*stack[-2:])),
        **_guarded(pickle.NEWOBJ, lambda self, stack: self._check_call(*stack[-2:])),
        **_guarded(pickle.NEWOBJ_EX, lambda self, stack: self._check_call(*stack[-3:-1])),
        **_guarded(pickle.SETITEM, lambda self, stack: self._check_change(stack[-3], self._MAPPINGS)),
        **_guarded(pickle.SETITEMS, lambda self, _: self._check_change(self.metastack[-1][-1], self._MAPPINGS)),
        **_guarded(pickle.APPEND, lambda self, stack: self._check_change(stack[-2], (list,))),
        **_guarded(pickle.APPENDS, lambda self, _: self._check_change(self.metastack[-1][-1], (list,))),
        **_guarded(pickle.ADDITEMS, lambda self, _: self._check_change(self.metastack[-1][-1], (set,))),
        **_guarded(pickle.INST, _refuse),
        **_guarded(pickle.OBJ, _refuse),
        **_guarded(pickle.EXT1, _refuse),
        **_guarded(pickle.EXT2, _refuse),
        **_guarded(pickle.EXT4, _refuse),
        **_guarded(pickle.BYTEARRAY8, _refuse),
    }
