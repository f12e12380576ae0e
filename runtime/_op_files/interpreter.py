"""Runs a user's op one built-in op at a time, from the portable form that its module carries.

It takes the tensor library as a parameter. On PyTorch it is the form for dtypes, devices and transforms that the
kernels do not serve. On gradsmith it is what `check` and `bench` compare the fused form with.
"""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from types import MethodDescriptorType
from typing import Any

from gradsmith import _ops
from gradsmith._op_files.on_numbers import OPERATORS, arithmetic, pointwise
from gradsmith._op_files.recipes import follow
from gradsmith._tensor import Tensor

_LOGIC = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
_FUNCTIONAL_NAMES = {"log_sigmoid": "logsigmoid", "cross_entropy_loss": "cross_entropy"}
# PyTorch's own floor_divide has no derivative.
_ROUNDING_MODES = {"_trunc_divide": "trunc", "floor_divide": "floor"}
_INDEX_DTYPES = ("int64", "int32", "uint8")


def _is_inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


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
    "alias": lambda x: x.view(x.shape),
    "_spread": lambda x, sizes: x.expand(sizes),
    "_softmax": lambda x, dim: x.softmax(dim),
    "_log_softmax": lambda x, dim: x.log_softmax(dim),
}


class Backend:
    """A tensor library, and the ops of the file that is being run on it."""

    takes_complex = False

    def __init__(self, library: Any, own_op: Callable[[str], Callable[..., Any]]) -> None:
        self.library = library
        self.own_op = own_op

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, self.library.Tensor)

    def detach(self, value: Any) -> Any:
        return value.detach() if self.is_tensor(value) else value

    def require(self, holds: Any, error: Exception) -> None:
        if not (holds.all() if self.is_tensor(holds) else holds):
            raise error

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
        return max(widest, key=lambda dtype: (dtype.is_complex, dtype.is_floating_point, dtype != library.bool))

    def result_dtype(self, rule: str, promoted: Any) -> Any:
        library = self.library
        if rule in ("bool", "index"):
            return library.bool if rule == "bool" else library.int64
        if rule == "same" or _is_inexact(promoted) or (rule == "number" and promoted != library.bool):
            return promoted
        return library.get_default_dtype() if rule == "float" else library.int64

    def function(self, name: str) -> Callable[..., Any]:
        library = self.library
        if name in _ROUNDING_MODES:
            return functools.partial(library.div, rounding_mode=_ROUNDING_MODES[name])
        # PyTorch has an op where gradsmith has it. Elsewhere its name may mean something else, as `F.unfold` does.
        if name in vars(_ops)["__all__"]:
            owner = library
        elif isinstance(getattr(Tensor, name, None), MethodDescriptorType):
            owner = library.Tensor
        else:
            owner, name = library.nn.functional, _FUNCTIONAL_NAMES.get(name, name)
        found: Callable[..., Any] = getattr(owner, name)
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
        if form["kind"] not in ("composite", "indexed"):
            self.promoted = promoted_dtype(form, backend, arguments)
            results = [backend.result_dtype(result["rule"], self.promoted) for result in form["results"]]
            dtype = functools.reduce(backend.library.promote_types, results, self.promoted)
            has_indices = any(parameter["role"] == "index" for parameter in form["parameters"])
            if not _is_inexact(dtype) and (form["needs_float"] or has_indices or dtype == backend.library.bool):
                dtype = backend.library.float64 if form["needs_float"] else backend.library.int64
            if dtype.is_floating_point and dtype.itemsize < 4:  # as in PyTorch's own kernels, only the result is narrow
                dtype = backend.library.float32
            self.names |= {"shape": broadcast_shape(tensors), "dtype": dtype, "integral": not _is_inexact(dtype)}

    def forward(self) -> Any:
        form, backend = self._form, self._backend
        for index, (exception, message) in enumerate(form["requirements"]):
            backend.require(
                self.formula(f"requirement {index}"), getattr(builtins, exception)(f"{form['name']}: {message}")
            )
        if form["kind"] == "composite":
            value = self.formula("forward")
            if form["results"][0]["type"] != "Tensor":
                return value
            values = value if len(form["results"]) > 1 else [value]
            values = [v if backend.is_tensor(v) else backend.library.full((), v, device=self._device) for v in values]
        else:
            values = [
                self.formula(f"forward {index}").to(backend.result_dtype(result["rule"], self.promoted)).contiguous()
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
        return [self.formula(f"tangent {i}").expand(r.shape).to(r.dtype) for i, r in enumerate(results)]

    def _given(self, name: str, value: Any) -> Any:
        if value is not None:
            return value.to(self.names["dtype"]) if "dtype" in self.names else value
        self._absent.add(name)
        return self._backend.library.zeros((), dtype=self.names.get("dtype"), device=self._device)

    def _gradient(self, index: int) -> Any:
        argument, gradient = self.names[f"argument {index}"], self.formula(f"gradient {index}")
        if isinstance(argument, list | tuple):
            return gradient
        if not self._backend.is_tensor(gradient):
            return self._backend.library.full_like(argument, gradient)
        shape = broadcast_shape([gradient, argument])
        return gradient.expand(shape).sum_to_size(argument.shape).to(argument.dtype)

    def formula(self, name: str) -> Any:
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
        if kind == "recipe":
            return follow(value, backend.library, args, self._device)
        if kind in OPERATORS:
            return OPERATORS[kind](*args) if any(map(backend.is_tensor, args)) else arithmetic(kind, args)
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
        # None is the default wherever it is allowed, and some of PyTorch's functions only take it that way.
        keywords = {how[0]: a for a, how in zip(args, passed, strict=True) if how and how[0] and a is not None}
        if on_numbers:
            return pointwise(name, positional, keywords)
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
    if not backend.takes_complex and any(value.dtype.is_complex for value in arguments if backend.is_tensor(value)):
        raise NotImplementedError(f"{form['name']}: not implemented for complex tensors; formulas have real numbers")
    pairs = zip(form["parameters"], arguments, strict=True)
    given = [(p, v) for p, v in pairs if v is not None and p["type"] in ("Tensor", "Scalar")]
    for parameter, value in given:
        if parameter["role"] in ("index", "bool"):
            _check_role(form["name"], parameter, backend.promote([value]), backend.library)
    accepts = form["accepts"]
    promoted = backend.promote(
        [v for p, v in given if p["role"] == "promoted"] or [0 if accepts == "integral" else 0.0]
    )
    floating = _is_inexact(promoted)
    if (accepts, floating) in (("floating", False), ("integral", True)) or (
        accepts == "numeric" and promoted == backend.library.bool
    ):
        raise NotImplementedError(f"{form['name']}: not implemented for {promoted}")
    return promoted


def _check_role(op: str, parameter: Mapping[str, Any], dtype: Any, library: Any) -> None:
    if parameter["role"] == "bool" and dtype != library.bool:
        raise RuntimeError(f"{op}: '{parameter['name']}' must be a boolean tensor, not {dtype}")
    if parameter["role"] == "index" and dtype not in [getattr(library, name) for name in _INDEX_DTYPES]:
        raise RuntimeError(f"{op}: '{parameter['name']}' must hold int64 (Long) indices, not {dtype}")
