"""Runs a user's op one built-in op at a time, from the portable form that its module carries.

It takes the tensor library as a parameter. On PyTorch it is the form for dtypes, devices and transforms that the
kernels do not serve. On gradsmith it is what `check` and `bench` compare the fused form with.
"""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _C, _dtypes, _ops

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "pow", "lt", "le", "gt", "ge", "eq", "ne")
    },
    "div": operator.truediv,
}
_LOGIC = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
_FUNCTIONAL_NAMES = {"log_sigmoid": "logsigmoid", "cross_entropy_loss": "cross_entropy"}
_METHODS = ("view", "expand", "view_as", "expand_as", "reshape_as", "contiguous", "type_as", "sum_to_size")


def _kept_sizes(sizes: Sequence[int], dim: int) -> list[int]:
    return [1 if d == dim % len(sizes) else size for d, size in enumerate(sizes)]


_ON_SIZES: dict[str, Callable[..., Any]] = {
    "_shape": lambda x: [] if x is None else list(x.shape),
    "_ndim": lambda x: 0 if x is None else x.ndim,
    "_dtype": lambda x: None if x is None else x.dtype,
    "_length": len,
    "_item": operator.getitem,
    "_product": math.prod,
    "_sublist": lambda items, start, stop: list(items[start:stop]),
    "_join": lambda left, right: [*left, *right],
    "_kept_sizes": _kept_sizes,
    "_reduced_count": lambda sizes, dim: sizes[dim] if sizes else 1,
    "_spread": lambda x, sizes: x.expand(sizes),
    "_softmax": lambda x, dim: x.softmax(dim),
    "_log_softmax": lambda x, dim: x.log_softmax(dim),
}


class Backend:
    """A tensor library, and the ops of the file that is being run on it."""

    def __init__(self, library: Any, own_op: Callable[[str], Callable[..., Any]]) -> None:
        self.library = library
        self.own_op = own_op

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, self.library.Tensor)

    def detach(self, value: Any) -> Any:
        return value.detach() if self.is_tensor(value) else value

    def promote(self, values: Sequence[Any]) -> Any:
        """The dtype of tensors and numbers together, by PyTorch's three ranks."""
        library = self.library
        ranks: list[list[Any]] = [[], [], []]
        for value in values:
            if self.is_tensor(value):
                ranks[value.ndim == 0].append(value.dtype)
            else:
                whole = library.bool if isinstance(value, bool) else library.int64
                ranks[2].append(library.get_default_dtype() if isinstance(value, float) else whole)
        widest = [functools.reduce(library.promote_types, set(rank)) for rank in ranks if rank]
        return max(widest, key=lambda dtype: (dtype.is_floating_point, dtype != library.bool))

    def result_dtype(self, rule: str, promoted: Any) -> Any:
        library = self.library
        if rule == "bool":
            return library.bool
        if rule == "same" or promoted.is_floating_point or (rule == "number" and promoted != library.bool):
            return promoted
        return library.get_default_dtype() if rule == "float" else library.int64

    def function(self, name: str) -> Callable[..., Any]:
        library = self.library
        if name == "_trunc_divide":
            return functools.partial(library.div, rounding_mode="trunc")
        functional = getattr(library.nn.functional, _FUNCTIONAL_NAMES.get(name, name), None)
        public = None if name in _METHODS else getattr(library, name, None)
        found: Callable[..., Any] = public or functional or getattr(library.Tensor, name)
        return found


def broadcast_shape(tensors: Sequence[Any]) -> list[int]:
    shape = [1] * max((tensor.ndim for tensor in tensors), default=0)
    for tensor in tensors:
        for d, size in enumerate(tensor.shape, len(shape) - tensor.ndim):
            if shape[d] == 1:
                shape[d] = size
            elif size != 1 and size != shape[d]:
                raise RuntimeError(f"the sizes must match, or broadcast: {[list(t.shape) for t in tensors]}")
    return shape


class Evaluation:
    """One call of an op: its arguments, and what has been computed from them so far."""

    def __init__(self, form: Mapping[str, Any], backend: Backend, arguments: Sequence[Any]) -> None:
        self._form = form
        self._backend = backend
        self._done: dict[int, Any] = {}
        self.names: dict[str, Any] = {f"argument {index}": value for index, value in enumerate(arguments)}
        self._absent = {name for name, value in self.names.items() if value is None}
        tensors = [value for value in arguments if backend.is_tensor(value)]
        self._device = tensors[0].device if tensors else None
        if form["kind"] != "composite":
            self.promoted = promoted_dtype(form, backend, arguments)
            results = [backend.result_dtype(result["rule"], self.promoted) for result in form["results"]]
            dtype = functools.reduce(backend.library.promote_types, results, self.promoted)
            if not dtype.is_floating_point and (form["needs_float"] or dtype == backend.library.bool):
                dtype = backend.library.float64 if form["needs_float"] else backend.library.int64
            if dtype.is_floating_point and dtype.itemsize < 4:  # as in PyTorch's own kernels, only the result is narrow
                dtype = backend.library.float32
            self.names |= {"shape": broadcast_shape(tensors), "dtype": dtype, "integral": not dtype.is_floating_point}

    def forward(self) -> Any:
        form, backend = self._form, self._backend
        for index, (exception, message) in enumerate(form["requirements"]):
            holds = self._formula(f"requirement {index}")
            if not (holds.all() if backend.is_tensor(holds) else holds):
                raise getattr(builtins, exception)(f"{form['name']}: {message}")
        if form["kind"] == "composite":
            value = self._formula("forward")
            if form["results"][0]["type"] != "Tensor":
                return value
            values = value if len(form["results"]) > 1 else [value]
            values = [v if backend.is_tensor(v) else backend.library.full((), v, device=self._device) for v in values]
        else:
            values = [
                self._formula(f"forward {index}").to(backend.result_dtype(result["rule"], self.promoted)).contiguous()
                for index, result in enumerate(form["results"])
            ]
        return tuple(values) if len(form["results"]) > 1 else values[0]

    def gradients(self, results: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        """For each argument that is wanted. A result that was not used has the gradient None."""
        for index, (result, grad) in enumerate(zip(results, grads, strict=True)):
            self.names[f"result {index}"] = result
            self.names[f"grad {index}"] = self._given(f"grad {index}", grad)
        return [self._gradient(index) if want else None for index, want in enumerate(wanted)]

    def tangents(self, results: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
        """By the entry's own forward-mode formulas."""
        self.names |= {f"result {index}": result for index, result in enumerate(results)}
        self.names |= {f"tangent {i}": self._given(f"tangent {i}", tangent) for i, tangent in enumerate(tangents)}
        return [self._formula(f"tangent {i}").expand(r.shape).to(r.dtype) for i, r in enumerate(results)]

    def _given(self, name: str, value: Any) -> Any:
        if value is not None:
            return value.to(self.names["dtype"]) if "dtype" in self.names else value
        self._absent.add(name)
        return self._backend.library.zeros((), dtype=self.names.get("dtype"), device=self._device)

    def _gradient(self, index: int) -> Any:
        argument, gradient = self.names[f"argument {index}"], self._formula(f"gradient {index}")
        if isinstance(argument, list | tuple):
            return gradient
        if not self._backend.is_tensor(gradient):
            return self._backend.library.full_like(argument, gradient)
        shape = broadcast_shape([gradient, argument])
        return gradient.expand(shape).sum_to_size(argument.shape).to(argument.dtype)

    def _formula(self, name: str) -> Any:
        """Without recursion, and without the side of a condition on scalars that is not taken."""
        nodes, done, root = self._form["nodes"], self._done, self._form["formulas"][name]
        pending = [root]
        while pending:
            index = pending[-1]
            kind, value, needed = nodes[index]
            if kind in ("where", "and", "or") and not self._backend.is_tensor(done.get(needed[0])):
                if needed[0] not in done:
                    pending.append(needed[0])
                    continue
                if kind == "where":
                    kind, needed = "same", [needed[1] if done[needed[0]] else needed[2]]
                else:
                    kind, needed = "truth", needed[1:] if bool(done[needed[0]]) == (kind == "and") else needed[:1]
            missing = [argument for argument in reversed(needed) if argument not in done]
            pending += missing
            if not missing and pending.pop() not in done:
                done[index] = self._apply(kind, value, [done[argument] for argument in needed])
        return done[root]

    def _apply(self, kind: str, value: Any, args: list[Any]) -> Any:
        backend = self._backend
        if kind == "call":
            return self._call(value, args)
        if kind in _ARITHMETIC:
            return _ARITHMETIC[kind](*args) if any(map(backend.is_tensor, args)) else _on_numbers(kind, args)
        if kind in _LOGIC:
            return backend.function(_LOGIC[kind])(*self._tensors(args)) if backend.is_tensor(args[0]) else not args[0]
        simple: dict[str, Callable[[], Any]] = {
            "const": lambda: getattr(backend.library, value["dtype"]) if isinstance(value, dict) else value,
            "symbol": lambda: self.names[value],
            "absent": lambda: value in self._absent,
            "same": lambda: args[0],
            "truth": lambda: args[0] != 0,
            "where": lambda: backend.library.where(*args),
            "detach": lambda: backend.detach(args[0]),
            "list": lambda: self._tensors(args) if any(map(backend.is_tensor, args)) else args,
            "pick": lambda: args[0][value],
        }
        return simple[kind]()

    def _tensors(self, values: list[Any], among: Sequence[bool] | None = None) -> list[Any]:
        """Makes 0-d tensors of numbers, in a dtype that promotes as they would."""
        backend = self._backend
        chosen = [value is not None and (among is None or among[i]) for i, value in enumerate(values)]
        if all(backend.is_tensor(value) for value, wanted in zip(values, chosen, strict=True) if wanted):
            return values
        dtype = backend.promote([value for value, wanted in zip(values, chosen, strict=True) if wanted])
        return [
            backend.library.full((), value, dtype=dtype, device=self._device)
            if wanted and not backend.is_tensor(value)
            else value
            for value, wanted in zip(values, chosen, strict=True)
        ]

    def _call(self, callee: Mapping[str, Any], args: list[Any]) -> Any:
        backend, name, passed = self._backend, callee["name"], callee["passed"]
        if not callee["built_in"]:
            only_numbers = callee["pointwise"] and not any(map(backend.is_tensor, args))
            first = next((i for i, how in enumerate(passed) if how and how[1] and args[i] is not None), None)
            if only_numbers and first is not None:
                args[first] = self._as(args[first], self.names.get("dtype"))
            return backend.own_op(name)(args)
        if name in _ON_SIZES:
            return _ON_SIZES[name](*args)
        if name == "_as":
            return self._as(*args)
        if name == "_positions":
            sizes, dim = args
            shape = [size if d == dim % len(sizes) else 1 for d, size in enumerate(sizes)]
            return backend.library.arange(math.prod(shape), device=self._device).view(shape)
        on_numbers = callee["pointwise"] and not any(map(backend.is_tensor, args))
        args = args if on_numbers else self._tensors(args, [bool(how and how[1]) for how in passed])
        positional = [argument for argument, how in zip(args, passed, strict=True) if how and not how[0]]
        keywords = {how[0]: argument for argument, how in zip(args, passed, strict=True) if how and how[0]}
        if on_numbers:
            return getattr(_ops, name)(_exact(positional[0]), *positional[1:], **keywords).item()
        return backend.function(name)(
            *positional, **keywords, **({"device": self._device} if callee["factory"] else {})
        )

    def _as(self, value: Any, dtype: Any) -> Any:
        library = self._backend.library
        return (
            value.to(dtype)
            if self._backend.is_tensor(value)
            else library.full((), value, dtype=dtype, device=self._device)
        )


def promoted_dtype(form: Mapping[str, Any], backend: Backend, arguments: Sequence[Any]) -> Any:
    if any(getattr(value.dtype, "is_complex", False) for value in arguments if backend.is_tensor(value)):
        raise NotImplementedError(f"{form['name']}: not implemented for complex tensors; formulas have real numbers")
    pairs = zip(form["parameters"], arguments, strict=True)
    promoted = backend.promote(
        [v for p, v in pairs if v is not None and p["role"] == "promoted" and p["type"] in ("Tensor", "Scalar")]
        or [0.0]
    )
    floating, accepts = promoted.is_floating_point, form["accepts"]
    if (accepts, floating) in (("floating", False), ("integral", True)) or (
        accepts == "numeric" and promoted == backend.library.bool
    ):
        raise NotImplementedError(f"{form['name']}: not implemented for {promoted}")
    return promoted


def _exact(number: Any) -> Any:
    return _C.tensor_from_data(number, _dtypes.float64)


def _on_numbers(kind: str, numbers: Sequence[Any]) -> Any:
    """Python's arithmetic, except where it would raise or go complex and IEEE's has an answer."""
    try:
        result = _ARITHMETIC[kind](*numbers)
    except ArithmeticError:
        result = 1j
    return _ARITHMETIC[kind](_exact(numbers[0]), *numbers[1:]).item() if isinstance(result, complex) else result
