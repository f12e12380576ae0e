"""Tracers take the place of a function's arguments while it is traced. Each op on one adds a `let` to the entry."""

import enum
import functools
import json
import numbers
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

_REDUCTIONS = ("sum", "mean", "amax", "amin", "logsumexp", "var", "std")
_ALONG_ROW = ("softmax", "log_softmax")
_CONDITIONS = ("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "invert")
_ON_CONDITIONS = {"add": "{} or {}", "mul": "{} and {}"}
SPELLINGS = {"logsigmoid": "log_sigmoid", "special_expit": "sigmoid", "special_erf": "erf"}


class Extent(enum.Enum):
    NUMBER = enum.auto()
    ELEMENTS = enum.auto()
    KEPT = enum.auto()
    """One value a row, with a last dimension of size 1."""
    DROPPED = enum.auto()
    """One value a row, without that dimension."""


class NeedsValue(BaseException):
    """Python wants the value of a number that was passed in. It is no Exception, so the function cannot catch it."""

    def __init__(self, inputs: frozenset[int]) -> None:
        self.inputs = inputs


def refusal(what: str, hint: str = "compute it outside, and pass it in") -> NotImplementedError:
    return NotImplementedError(f"fuse cannot fuse {what}; {hint}")


def is_in_autograd_function() -> bool:
    """For `__class__`, which `Function.apply` asks of its arguments. Its forward may run no op that would be seen."""
    frames = (sys._getframe(2), sys._getframe(2).f_back)
    return any(frame and frame.f_globals.get("__name__", "").endswith(".autograd.function") for frame in frames)


@functools.cache
def pointwise_rule(name: str) -> str | None:
    """How the result dtype of a built-in pointwise op follows from its inputs. None if there is no such op."""
    from ..compiler.semantics.library import built_ins

    overloads = built_ins().overloads.get(name) or built_ins().aliased.get(name, [])
    rules = (op.result_rule(0) for op in overloads if op.kind.is_elementwise and not name.startswith("_"))
    return next(rules, None)


class Recording:
    def __init__(self, dtype: Any, library: Any) -> None:
        self.library = library
        self.pauses_grad = False
        self.dtype = dtype
        """That of all the tensor arguments but the masks, if they share one floating dtype."""
        self._lets: dict[str, str] = {}
        self.rows: list[tuple[str, frozenset[int]]] = []
        """Each use of a whole row, and the inputs that the row comes from."""

    def input(self, index: int, name: str, extent: Extent, ndim: int, is_mask: bool = False) -> "Tracer":
        text = f"({name} != 0)" if is_mask else name
        return Tracer(self, text, extent, ndim, frozenset([index]), is_shared=True, is_mask=is_mask)

    def step(self, what: str, pattern: str, operands: Sequence[Any]) -> "Tracer":
        """`pattern` has a {} for each operand."""
        given = [operand for operand in operands if isinstance(operand, Tracer)]
        if any(operand.recording is not self for operand in given):
            raise refusal(f"'{what}' on a value from another call", "do not keep values between calls")
        self.pauses_grad |= not self.library.is_grad_enabled()
        texts = [_spell(what, operand) for operand in operands]
        extents = {operand.extent for operand in given} - {Extent.NUMBER}
        if Extent.DROPPED in extents and len(extents) > 1:
            raise refusal(f"'{what}' between a reduced value and a whole tensor", "reduce with keepdim=True")
        extent = next(
            (each for each in (Extent.ELEMENTS, Extent.KEPT, Extent.DROPPED) if each in extents), Extent.NUMBER
        )
        masks = [operand.is_mask if isinstance(operand, Tracer) else isinstance(operand, bool) for operand in operands]
        if what in ("and", "or", "invert") and not all(masks):
            raise refusal(f"the bitwise '{what}' of numbers", "it takes only boolean tensors")
        is_mask = what in _CONDITIONS or pointwise_rule(what) == "bool"
        if what in _ON_CONDITIONS and masks == [True, True]:  # a formula would count them as 0 and 1
            pattern, is_mask = _ON_CONDITIONS[what], True
        is_mask |= all(masks) and what in ("clone", "contiguous", "detach", "where", "amax", "amin")
        name = f"t{len(self._lets) + 1}"
        self._lets[name] = pattern.format(*texts)
        inputs = frozenset().union(*(operand.inputs for operand in given))
        return Tracer(self, name, extent, max(operand.ndim for operand in given), inputs, is_mask=is_mask)

    def lets_behind(self, results: Sequence["Tracer"]) -> dict[str, str]:
        needed = {result.text for result in results}
        for name in reversed(self._lets):
            if name in needed:
                needed.update(re.findall(r"\bt[0-9]+\b", self._lets[name]))
        return {name: formula for name, formula in self._lets.items() if name in needed}


def _spell(what: str, value: Any) -> str:
    if isinstance(value, Tracer):
        return value.text
    if value is None or isinstance(value, bool | str):
        return json.dumps(value) if isinstance(value, str) else repr(value)
    if isinstance(value, numbers.Real):
        return f"({int(value) if isinstance(value, numbers.Integral) else float(value)!r})"
    if hasattr(value, "requires_grad"):
        raise refusal(f"'{what}' on a tensor that is not an argument", "pass that tensor to the function")
    raise refusal(f"'{what}' with an argument of type {type(value).__name__}")


def _operator(name: str, pattern: str) -> Callable[..., "Tracer"]:
    return lambda self, *others: self.recording.step(name, pattern, (self, *others))


class _Shape:
    def __init__(self, owner: "Tracer") -> None:
        self._owner = owner

    def __getitem__(self, dim: Any) -> "Tracer | _Shape":
        return self._owner.size(dim)

    def __iter__(self) -> NoReturn:
        raise refusal("'shape' as a whole", "only the size of the last dimension is known")

    def __eq__(self, other: object) -> NoReturn:
        self.__iter__()


class Tracer:
    __array_priority__ = 1000
    __hash__ = object.__hash__

    def __init__(
        self,
        recording: Recording,
        text: str,
        extent: Extent,
        ndim: int,
        inputs: frozenset[int],
        is_shared: bool = False,
        is_mask: bool = False,
    ) -> None:
        self.recording = recording
        self.text = text
        self.extent = extent
        self.ndim = ndim
        self.inputs = inputs
        self.is_shared = is_shared
        """Whether another tensor would see a change to this one."""
        self.is_mask = is_mask
        self.shown_as: type | None = None
        """What `isinstance` sees, for a number that was passed in."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        self.recording.pauses_grad |= is_in_autograd_function()
        return self.shown_as or Tracer

    @staticmethod
    def _take_over_op(name: str, built_in: bool, values: list[Any], keywords: tuple[str, ...] | None) -> "Tracer":
        """The core calls this when an op is given a tracer."""
        if not built_in:
            raise refusal(f"'{name}', which is from an op file", "call it from a later entry of that file")
        count = len(values) - len(keywords or ())
        return _call(name, values[:count], dict(zip(keywords or (), values[count:], strict=True)))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> "Tracer":
        keywords = {key: value for key, value in (kwargs or {}).items() if key != "_stacklevel"}
        name = function.__name__ + "_" * keywords.pop("inplace", False)
        return _call(SPELLINGS.get(name, name), args, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "dtype" and not self.is_mask and self.recording.dtype is not None:
            return self.recording.dtype
        if name in ("values", "indices") or not callable(getattr(self.recording.library.Tensor, name, callable)):
            raise refusal(f"'{name}'")
        return lambda *args, **kwargs: _call(name, (self, *args), kwargs)

    def where(self, condition: Any, other: Any) -> "Tracer":
        return _call("where", (condition, self, other), {})

    def dim(self) -> int:
        return self.ndim

    @property
    def shape(self) -> _Shape:
        return _Shape(self)

    def size(self, dim: Any = None) -> "Tracer | _Shape":
        if dim is None:
            return _Shape(self)
        self._need_row("size", dim)
        return Tracer(self.recording, "width", Extent.NUMBER, 0, self.inputs, is_shared=True)

    def _need_row(self, what: str, dim: Any) -> None:
        (only, *more) = dim if isinstance(dim, tuple | list) and dim else (dim,)
        only = None if only is None else only.__index__() if hasattr(only, "__index__") else None
        if (
            more
            or not (only in (-1, self.ndim - 1) or (dim is None and self.ndim == 1))
            or self.extent is not Extent.ELEMENTS
            or not self.ndim
        ):
            raise refusal(
                f"'{what}' over {'every dimension' if dim is None else f'dim={dim}'}",
                "only the last dimension of a whole tensor can be reduced",
            )
        self.recording.rows.append((what, self.inputs))

    def _reshaped(self, what: str, dim: Any, before: Extent, after: Extent) -> "Tracer":
        ndim = self.ndim + (1 if after is Extent.KEPT else -1)
        if self.extent is not before or dim not in (-1, max(ndim, self.ndim) - 1):
            raise refusal(f"'{what}'", "it can only add or remove the last dimension of a reduced value")
        self.is_shared = True
        return Tracer(self.recording, self.text, after, ndim, self.inputs, is_shared=True, is_mask=self.is_mask)

    def unsqueeze(self, dim: int) -> "Tracer":
        return self._reshaped("unsqueeze", dim, Extent.DROPPED, Extent.KEPT)

    def squeeze(self, dim: int | None = None) -> "Tracer":
        return self._reshaped("squeeze", dim, Extent.KEPT, Extent.DROPPED)

    def __getitem__(self, index: Any) -> "Tracer":
        if isinstance(index, tuple) and len(index) == 2 and index[0] is ... and index[1] is None:
            return self._reshaped("indexing (getitem)", -1, Extent.DROPPED, Extent.KEPT)
        raise refusal("indexing (getitem)", "take the slices outside, and pass them in")

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise refusal("assignment by index (setitem)", "use where()")

    def _become(self, what: str, result: "Tracer") -> "Tracer":
        if self.extent is Extent.NUMBER:
            return result
        if self.is_shared:
            raise refusal(f"the in-place '{what}' on an argument or a view", "use the out-of-place form")
        vars(self).update(vars(result))
        return self

    def _want_value(self, what: str) -> BaseException:
        if self.extent is Extent.NUMBER and not any(self.inputs & inputs for _, inputs in self.recording.rows):
            return NeedsValue(self.inputs)
        return refusal(
            f"{what} of a tensor's value or size",
            "use where() in place of 'if', and gradsmith's functions in place of math's",
        )

    def __bool__(self) -> bool:
        raise self._want_value("control flow: 'if' or bool()")

    def __float__(self) -> float:
        raise self._want_value("float()")

    def __index__(self) -> int:
        raise self._want_value("int()")

    def __iter__(self) -> NoReturn:
        raise refusal("iteration")

    def __len__(self) -> NoReturn:
        raise refusal("len()")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._want_value("a NumPy function")

    def __pos__(self) -> "Tracer":
        return self

    def __matmul__(self, other: Any) -> NoReturn:
        raise refusal("'matmul' (@)")

    __rmatmul__ = __matmul__
    __neg__ = _operator("neg", "-{}")
    __abs__, __invert__ = _operator("abs", "abs({})"), _operator("invert", "~{}")


def _assignment(name: str, sign: str) -> Callable[[Tracer, Any], Tracer]:
    return lambda self, other: self._become(f"{sign}=", self.recording.step(name, f"{{}} {sign} {{}}", (self, other)))


for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    setattr(Tracer, f"__{_name}__", _operator(_name, f"{{}} {_sign} {{}}"))
for _name, _sign in {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "and": "&",
    "or": "|",
}.items():
    setattr(Tracer, f"__{_name}__", _operator(_name, f"{{}} {_sign} {{}}"))
    setattr(Tracer, f"__r{_name}__", _operator(_name, f"{{1}} {_sign} {{0}}"))
    setattr(Tracer, f"__i{_name}__", _assignment(_name, _sign))


def _call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tracer:
    renamed = {"axis": "dim", "keepdims": "keepdim"}
    keywords = {renamed.get(key, key): value for key, value in kwargs.items() if value is not None}
    args = [keywords.pop("input"), *args] if "input" in keywords and not args else list(args)
    while args and args[-1] is None:
        args.pop()
    subject: Tracer | None = next((value for value in (*args, *keywords.values()) if isinstance(value, Tracer)), None)
    if subject is None:
        raise refusal(f"'{name}'")
    if name.endswith("_") and args[0] is subject and pointwise_rule(name[:-1]):
        return Tracer._become(subject, name, _call(name[:-1], args, keywords))
    if name in ("unsqueeze", "squeeze"):
        result: Tracer = getattr(subject, name)(*args[1:], **keywords)
        return result
    if name in ("float", "double", "to", "type_as"):
        return _converted(name, subject, [*args[1:], *keywords.values()])
    if name in (*_REDUCTIONS, *_ALONG_ROW):
        return _along_row(
            name,
            subject,
            dict(zip(("dim", "unbiased" if name in ("var", "std") else "keepdim", "keepdim"), args[1:], strict=False))
            | keywords,
        )
    if (
        name in ("max", "min")
        and len(args) == 2
        and isinstance(args[1], Tracer)
        and args[1].extent is not Extent.NUMBER
    ):
        name += "imum"
    if name in ("clone", "contiguous", "detach", "zeros_like", "ones_like") and len(args) == 1 and not keywords:
        patterns = {"detach": "detach({})", "zeros_like": "0 * ({} != 0)", "ones_like": "1 + 0 * ({} != 0)"}
        result = subject.recording.step(name, patterns.get(name, "{}"), args)
        if name in ("contiguous", "detach"):
            subject.is_shared = result.is_shared = True
        return result
    if not pointwise_rule(name):
        raise refusal(f"'{name}'", "use amax or amin") if name in ("max", "min") else refusal(f"'{name}'")
    spelled = ["{}"] * len(args) + [f"{key}={{}}" for key in keywords]
    return subject.recording.step(name, f"{name}({', '.join(spelled)})", [*args, *keywords.values()])


def _converted(name: str, subject: Tracer, targets: Sequence[Any]) -> Tracer:
    """A fused op has one dtype, so the only conversion is to that."""
    dtype = subject.recording.dtype
    wanted = [{"float": "float32", "double": "float64"}[name]] if name in ("float", "double") else targets
    names = [str(each.dtype if isinstance(each, Tracer) else each).rpartition(".")[2] for each in wanted]
    if dtype is None or names != [str(dtype).rpartition(".")[2]]:
        raise refusal(f"'{name}'", "it can only convert to the floating dtype that its arguments share")
    result = subject.recording.step(name, "1.0 * {}", [subject])
    if not subject.is_mask:  # PyTorch gives the same tensor back
        subject.is_shared = result.is_shared = True
    return result


def _along_row(name: str, subject: Tracer, options: dict[str, Any]) -> Tracer:
    subject._need_row(name, options.pop("dim", None))
    keepdim = name not in _ALONG_ROW and options.pop("keepdim", False)
    pattern = f"{name}({{0}})"
    correction = options.pop("correction", options.pop("unbiased", 1)) if name in ("var", "std") else 0
    if name in ("var", "std"):
        # The second mean is the first one's rounding, without which a constant row has no variance.
        rough = "({0} - detach(mean({0})))"
        pattern = f"sum(({rough} - mean({rough})) ** 2) / maximum(width - {{1}}, 0)"
        pattern = pattern if name == "var" else f"0.0 if {pattern} == 0 else sqrt({pattern})"
    if options.get("dtype") is subject.recording.dtype:
        options.pop("dtype", None)
    if options:
        raise refusal(f"'{name}' with the argument '{next(iter(options))}'")
    result = subject.recording.step(name, pattern, (subject, correction))
    if name not in _ALONG_ROW:
        result.extent, result.ndim = (Extent.KEPT, subject.ndim) if keepdim else (Extent.DROPPED, subject.ndim - 1)
    return result
