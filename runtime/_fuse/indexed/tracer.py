"""The tracer that knows its shape. An op on one looks its result up, and only runs a rule the first time."""

import numbers
import opcode
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import gradsmith
from gradsmith._fuse.tracers import SPELLINGS, is_in_autograd_function, refusal
from gradsmith._tensor import Tensor

from .dtypes import Dtypes, is_integer
from .folds import PRODUCTS
from .pointwise import SIGNS
from .rules import ALIASING, OPERATORS, Rejected, apply, has_rule
from .values import Array, Extent, Value

_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "mat2": "other", "split_size_or_sections": "split_size"}
_NAMES = {
    **SPELLINGS,
    **{f"__{python}__": name for python, name in OPERATORS.items()},
    "__getitem__": "getitem",
    "multiply": "mul",
    "subtract": "sub",
    "divide": "div",
    "true_divide": "div",
    "clip": "clamp",
}
_CASTS = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "long": "int64"}
_CASTS |= {name: name for name in ("bfloat16", "bool")}
_IN_PLACE_OPERATORS = range(13, 26)
_PLAIN = (type(None), type(...), str)


class NeedsIntegers(BaseException):
    """A tracer of integers went where only a real tensor can, such as in a subscript of a real gradsmith tensor."""


class Trace:
    """One run of the function."""

    def __init__(self, library: Any, dtypes: Dtypes, known: dict[Any, Any], model: Any) -> None:
        self.library, self.dtypes, self._known, self.model = library, dtypes, known, model
        self.tensors: list[Any] = []
        """The arguments, and then each tensor that an op got from elsewhere."""
        self._versions: list[int] = []
        self._inputs: dict[int, Value] = {}
        self._records = library.is_grad_enabled()
        self.is_over = False

    def input(self, tensor: Any) -> Value:
        if (value := self._inputs.get(id(tensor))) is None:
            key = len(self.tensors), tensor.shape, tensor.stride(), tensor.dtype
            if (value := self._known.get(key)) is None:
                dtype = self.dtypes.ours(tensor.dtype, "a tensor")
                meta = gradsmith.empty_strided(tuple(key[1]), key[2], dtype=dtype, device="meta")
                array = Array([Extent(size) for size in tensor.shape], dtype, len(self.tensors))
                value = self._known[key] = replace(array.whole(), meta=meta)
            self._inputs[id(tensor)] = value
            self.tensors.append(tensor)
            self._versions.append(_version(tensor))
        return value

    def check_unchanged(self) -> None:
        if self._versions != list(map(_version, self.tensors)):
            raise refusal("an in-place change to a tensor that it has already read", "make the change outside")

    def value_of(self, tracer: "ShapedTracer") -> Value:
        if tracer._trace is not self or self.is_over:
            raise refusal("a value from another call", "do not keep values between calls")
        return tracer._value

    def call(self, name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if self.library.is_grad_enabled() != self._records:
            raise refusal(f"'{name}' under no_grad or enable_grad", "use detach()")
        if (
            name in PRODUCTS
            and self.library is not gradsmith
            and self.library.is_autocast_enabled(self.model.device.type)
        ):
            raise refusal(f"'{name}' under autocast", "turn autocast off round the call")
        key: list[Any] = [name, *keywords]
        given = self._traced(args, key)
        options = dict(zip(keywords, self._traced(tuple(keywords.values()), key), strict=True)) if keywords else {}
        if (found := self._known.get(whole := tuple(key))) is None:
            found = self._known[whole] = apply(name, given, options, self.dtypes)
        is_view = name == "einsum" and len(args) == 2  # of one operand, it may be
        is_shared = is_view or name in ALIASING
        if is_shared and (source := _first_tracer(args[1:] if is_view else args[:1])) is not None:
            source._is_shared = True
        if isinstance(found, tuple):
            return tuple(ShapedTracer(self, value, is_shared) for value in found)
        return ShapedTracer(self, found, is_shared)

    def _traced(self, given: Any, key: list[Any]) -> Any:
        """Puts Values in place of tensors, and adds to `key` all that a rule could tell apart."""
        kind = type(given)
        if kind is ShapedTracer:
            given = self.value_of(given)
        elif kind is float or kind is bool:
            key.append((repr(given),))
            return given
        elif kind is int or kind in _PLAIN:
            pass
        elif isinstance(given, tuple | list):
            key.append((len(given),))
            return tuple([self._traced(each, key) for each in given])
        elif isinstance(given, self.library.Tensor):
            given = self.input(given)
        elif kind is slice:
            bounds = self._traced((given.start, given.stop, given.step), key)
            if any(isinstance(bound, Value) for bound in bounds):
                raise refusal("a slice whose bound is a tensor", "pass an int")
            key.append(slice)
            return slice(*bounds)
        elif isinstance(given, numbers.Real):
            return self._traced(int(given) if isinstance(given, numbers.Integral) else float(given), key)
        elif isinstance(given, self.library.dtype):
            given = self.dtypes.ours(given, f"'{key[0]}' with a result")
        else:
            raise refusal(f"'{key[0]}' with an argument of type {kind.__name__}")
        key.append(given)
        return given


def _version(tensor: Any) -> int:
    return 0 if not isinstance(tensor, Tensor) and tensor.is_inference() else int(tensor._version)


def _first_tracer(given: Sequence[Any]) -> "ShapedTracer | None":
    for each in given:
        if type(each) is ShapedTracer:
            return each
        if isinstance(each, tuple | list) and (found := _first_tracer(each)) is not None:
            return found
    return None


def _call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    keywords = {_KEYWORDS.get(key, key): value for key, value in kwargs.items() if value is not None} if kwargs else {}
    name = _NAMES.get(name, name) + "_" * keywords.pop("inplace", False)
    keywords.pop("_stacklevel", None)
    if name in ("sum", "mean", "var", "std") and kwargs.get("dim", 0) is None:
        keywords["dim"] = ()
    args = [keywords.pop("input"), *args] if "input" in keywords and not args else list(args)
    subject = _first_tracer([*args, *keywords.values()])
    if subject is None:
        raise refusal(f"'{name}'")
    trace = subject._trace
    if name.endswith("_") and has_rule(name[:-1]):
        if args[0] is not subject:
            raise refusal(f"the in-place '{name}' on a tensor from elsewhere", "use the out-of-place form")
        if subject._is_shared or name[:-1] in ALIASING:
            raise refusal(f"the in-place '{name}' on an argument or a view", "use the out-of-place form")
        return subject._become(name, _call(name[:-1], args, keywords))
    if name in _CASTS:
        name, args = "to", [*args, getattr(trace.library, _CASTS[name])]
    if name == "getitem":
        args[1] = [_subscript(trace, each) for each in (args[1] if isinstance(args[1], tuple) else args[1:])]
    elif name in ("max", "min") and len(args) == 2 and hasattr(args[1], "requires_grad_"):
        name += "imum"
    elif name in ("to", "zeros_like", "ones_like", "full_like"):
        args = [each for each in args if not _is_device(each, trace)]
        keywords = {key: value for key, value in keywords.items() if not _is_device(value, trace)}
        if any(isinstance(each, str) for each in args) or (name == "to" and not _on_device(args[-1], trace)):
            raise refusal(f"'{name}' with another device", "move the tensor outside")
        keywords |= {"dtype": args[0].dtype} if name == "to" and len(args) == 1 and not keywords else {}
    elif name in ("sum", "mean", "var", "std", "norm") and None in [
        each for each in args if not hasattr(each, "shape")
    ]:
        args = [() if each is None else each for each in args]
    return trace.call(name, args, keywords)


def _is_device(given: Any, trace: Trace) -> bool:
    return isinstance(given, str | trace.library.device) and trace.library.device(given) == trace.model.device


def _on_device(given: Any, trace: Trace) -> bool:
    return bool(getattr(given, "device", trace.model.device) == trace.model.device)


def _subscript(trace: Trace, given: Any) -> Any:
    if isinstance(given, list | range) and all(type(each) is int for each in given):
        return trace.library.tensor(list(given), dtype=trace.library.int64, device=trace.model.device)
    if isinstance(given, bool | list | tuple):
        raise refusal(f"indexing (getitem) by this {type(given).__name__}", "use a tensor of integers")
    return given


class ShapedTracer:
    __array_priority__ = 1000
    __hash__ = object.__hash__
    __slots__ = ("_is_shared", "_trace", "_value")

    def __init__(self, trace: Trace, value: Value, is_shared: bool) -> None:
        self._trace, self._value, self._is_shared = trace, value, is_shared

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Those of gradsmith's functions that are written in Python ask `isinstance`. PyTorch would read its memory."""
        if is_in_autograd_function():
            raise refusal("an autograd.Function", "apply it outside")
        return Tensor if self._trace.library is gradsmith else ShapedTracer

    @staticmethod
    def _take_over_op(name: str, built_in: bool, values: list[Any], keywords: tuple[str, ...] | None) -> Any:
        if not built_in:
            raise refusal(f"'{name}', which is from an op file", "call it from a later entry of that file")
        count = len(values) - len(keywords or ())
        return _call(name, values[:count], dict(zip(keywords or (), values[count:], strict=True)))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return _call(function.__name__, args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("device", "is_cuda", "is_cpu", "is_meta"):
            return getattr(self._trace.model, name)
        if name in ("ndim", "dim", "numel", "nelement", "is_floating_point", "is_complex", "is_contiguous"):
            return getattr(self._value.meta, name)
        if name in ("new_zeros", "new_ones", "new_full", "new_tensor"):
            make = getattr(self._trace.model, name)
            return lambda *args, dtype=None, **kwargs: make(*args, dtype=dtype or self.dtype, **kwargs)
        if not callable(getattr(self._trace.library.Tensor, name)):
            raise refusal(f"'{name}'")
        return lambda *args, **kwargs: _call(name, (self, *args), kwargs)

    @property
    def dtype(self) -> Any:
        return self._trace.dtypes.theirs[self._value.dtype]

    @property
    def shape(self) -> Any:
        return self._trace.library.Size(self._value.meta.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self._value.meta.size(dim)

    @property
    def T(self) -> Any:
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Any:
        return self.transpose(-2, -1)

    def where(self, condition: Any, other: Any) -> Any:
        return _call("where", (condition, self, other), {})

    def _become(self, what: str, result: "ShapedTracer") -> "ShapedTracer":
        if self._is_shared:
            raise refusal(f"the in-place '{what}' on an argument or a view", "use the out-of-place form")
        if (result._value.shape, result._value.dtype) != (self._value.shape, self._value.dtype):
            raise Rejected(what, "the result has another shape or dtype")
        self._value = result._value
        return self

    def __getitem__(self, index: Any) -> Any:
        return _call("getitem", (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise refusal("assignment by index (setitem)", "use where() or cat()")

    def __len__(self) -> int:
        if not self._value.dtype.is_floating_point:  # a real tensor would take a subscript with a length for a list
            raise NeedsIntegers
        return len(self._value.meta)

    def __iter__(self) -> Iterator[Any]:
        yield from self.unbind(0)

    def __index__(self) -> NoReturn:
        if is_integer(self._value.dtype):
            raise NeedsIntegers
        raise _no_value("int()")

    def __int__(self) -> NoReturn:
        raise _no_value("int()")

    def __bool__(self) -> NoReturn:
        raise _no_value("control flow: 'if' or bool()")

    def __float__(self) -> NoReturn:
        raise _no_value("float()")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _no_value("a NumPy function")

    def __pos__(self) -> "ShapedTracer":
        return self


def _no_value(what: str) -> NotImplementedError:
    return refusal(
        f"{what} of a tensor's value", "use where() in place of 'if', and tensor functions in place of math's"
    )


def _reflected(name: str, tracer: ShapedTracer, other: Any) -> Any:
    """Python turns `tensor += tracer` into `tensor + tracer` when gradsmith declines it, and nothing would change."""
    if isinstance(other, Tensor):
        frame = sys._getframe(2)
        code, operator = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        if code == opcode.opmap["BINARY_OP"] and operator in _IN_PLACE_OPERATORS:
            raise refusal(f"the in-place '{name}' on a tensor from elsewhere", "use the out-of-place form")
    return tracer._trace.call(name, (other, tracer), {})


def _forms(name: str) -> dict[str, Callable[..., Any]]:
    return {
        "": lambda self, *others: self._trace.call(name, (self, *others), {}),
        "r": lambda self, other: _reflected(name, self, other),
        "i": lambda self, other: self._become(f"{SIGNS.get(name, '@')}=", self._trace.call(name, (self, other), {})),
    }


for _python, _name in {"neg": "neg", "abs": "abs", "invert": "bitwise_not"}.items():
    setattr(ShapedTracer, f"__{_python}__", _forms(_name)[""])
for _python, _name in OPERATORS.items():
    for _form, _method in _forms(_name).items():
        if not _form or _python not in ("lt", "le", "gt", "ge", "eq", "ne"):
            setattr(ShapedTracer, f"__{_form}{_python}__", _method)
