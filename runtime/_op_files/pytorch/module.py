"""Makes the module that `load_torch_ops` returns.

Each op is one PyTorch operator that decomposes: into the fused kernels where they apply, and otherwise into PyTorch's
own ops. Transforms, `torch.compile` and `opcheck` all see through that.
"""

import collections
import functools
import hashlib
import inspect
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import torch

from gradsmith._op_files.interpreter import Backend
from gradsmith._op_files.pytorch.by_ops import TorchBackend, op_by_op
from gradsmith._op_files.pytorch.registration import declared_parameter_list, has_kernel, register_fused, result_list
from gradsmith._op_module import OpDetails
from gradsmith._tensor import Tensor

# PyTorch drops a library's operators with the library, so these are kept for good.
_registered: dict[str, tuple[torch.library.Library, dict[str, "_Overload"]]] = {}
_SCALAR_TYPES = {"Scalar": numbers.Real, "float": numbers.Real, "int": numbers.Integral, "bool": bool, "str": str}


class _Overload:
    def __init__(
        self,
        library: torch.library.Library,
        name: str,
        form: Mapping[str, Any],
        function: Callable[..., Any],
        backend: Backend,
        compiled: Callable[..., list[Any] | None],
    ) -> None:
        self.name = form["name"]
        self.parameters = form["parameters"]
        self.names = [parameter["name"] for parameter in self.parameters]
        self.positional = sum(not parameter["keyword_only"] for parameter in self.parameters)
        by_ops = _indexed(form) if form["kind"] == "indexed" else op_by_op(form, backend)
        is_fused = form["kind"] in ("pointwise", "rowwise")
        self._direct: Callable[[tuple[Any, ...]], Any] | None
        fused, self._direct = (
            register_fused(library, name, form, function, backend, compiled) if is_fused else (None, None)
        )
        self._defaults = defaults = tuple(map(_default, self.parameters))
        self._least = max((at + 1 for at, each in enumerate(self.parameters) if "default" not in each), default=0)

        def decompose(*given: Any) -> Any:
            arguments = (*given, *defaults[len(given) :])  # PyTorch leaves out trailing defaults
            return (fused if fused and has_kernel(form, backend, arguments) else by_ops)(*arguments)

        self.decompose = decompose
        library.define(
            f"{name}({declared_parameter_list(form)}) -> {result_list(form)}", tags=(torch.Tag.pt2_compliant_tag,)
        )
        for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
            library.impl(name, decompose, key)
        self.operator = getattr(getattr(torch.ops, library.ns), name).default
        fields = [result["name"] for result in form["results"]]
        self.named = collections.namedtuple("results", fields) if len(fields) > 1 and fields[0] else None

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | str:
        """All the arguments in order, or why they do not fit."""
        if len(args) > self.positional:
            return f"takes {self.positional} positional argument(s) but {len(args)} were given"
        for keyword in kwargs:
            if keyword not in self.names[len(args) :]:
                return f"got an unexpected or repeated keyword argument '{keyword}'"
        values = list(args)
        for parameter in self.parameters[len(args) :]:
            if parameter["name"] not in kwargs and "default" not in parameter:
                return f"is missing the argument '{parameter['name']}'"
            values.append(kwargs.get(parameter["name"], _default(parameter)))
        for parameter, value in zip(self.parameters, values, strict=True):
            if not _fits(parameter, value):
                given = "gradsmith's, which needs load_ops" if isinstance(value, Tensor) else type(value).__name__
                return f"argument '{parameter['name']}' must be {parameter['type']}, not {given}"
            if value is not None and "choices" in parameter and value not in parameter["choices"]:
                return f"argument '{parameter['name']}' must be one of {parameter['choices']}"
        return values

    def call_directly(self, args: tuple[Any, ...]) -> Any:
        """None unless they are plain values for all that has no default."""
        if self._direct is None or len(args) < self._least or torch.compiler.is_compiling():
            return None
        results = self._direct(args + self._defaults[len(args) :])
        return results if self.named is None or results is None else self.named(*results)

    def call(self, values: Sequence[Any]) -> Any:
        values = _numbers_to_tensors(self.parameters, values)
        results = self.operator(*values) if torch.compiler.is_compiling() else self.decompose(*values)
        return results if self.named is None else self.named(*results)


def _indexed(form: Mapping[str, Any]) -> Callable[..., Any]:
    from gradsmith._op_files.indexed.calls import entries
    from gradsmith._op_files.pytorch.indexed import HOST

    entry = entries[form["indexed"]["key"]]
    return lambda *arguments: HOST.call(entry, arguments)


def _default(parameter: Mapping[str, Any]) -> Any:
    default = parameter.get("default")
    return getattr(torch, default) if default and parameter["type"] == "ScalarType" else default


def _fits(parameter: Mapping[str, Any], value: Any) -> bool:
    if value is None:
        return bool(parameter["optional"])
    if parameter["type"] == "Tensor":
        return isinstance(value, torch.Tensor | numbers.Real)
    symbolic = isinstance(value, torch.SymInt | torch.SymFloat)
    return symbolic or isinstance(value, _SCALAR_TYPES.get(parameter["type"], object))


def _numbers_to_tensors(parameters: Sequence[Mapping[str, Any]], values: Sequence[Any]) -> list[Any]:
    """A number becomes a 0-d tensor of a dtype that leaves the promotion as it was."""
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    converted = list(values)
    for index, parameter in enumerate(parameters):
        value = values[index]
        if parameter["type"] == "Tensor" and value is not None and not isinstance(value, torch.Tensor):
            model = (
                [t for t in tensors if t.dtype == torch.float64]
                or [t for t in tensors if t.is_floating_point()]
                or tensors
                or [None]
            )[0]
            keeps_dtype = model is not None and (
                model.is_floating_point() or (model.dtype != torch.bool and isinstance(value, int))
            )
            dtype = (
                model.dtype if model is not None and keeps_dtype and parameter["role"] in ("promoted", "cast") else None
            )
            converted[index] = torch.full((), value, dtype=dtype, device=None if model is None else model.device)
    return converted


class TorchOp(torch.library.CustomOpDef):  # type: ignore[misc]
    """One op of the file. It is a CustomOpDef so that `torch.library.opcheck` takes it as it is."""

    def __init__(
        self, module: ModuleType, overloads: list[_Overload], doc: str, signature: inspect.Signature | None
    ) -> None:
        self._module = module
        self._overloads = overloads
        self._opoverload = overloads[0].operator
        self.__name__ = overloads[0].name
        self.__doc__ = doc
        self.__signature__ = signature

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        first, problem = self._overloads[0], ""
        is_simple = not kwargs and len(args) <= first.positional and len(self._overloads) == 1
        if is_simple and (results := first.call_directly(args)) is not None:
            return results
        for overload in self._overloads:
            values = overload.bind(args, kwargs)
            if not isinstance(values, str):
                results = None if is_simple else overload.call_directly(tuple(values))
                return overload.call(values) if results is None else results
            problem = values
        raise TypeError(f"{self.__name__}() {problem}")

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._module, self.__name__)

    def __repr__(self) -> str:
        return f"<gradsmith op {self._opoverload}>"


def _operator_name(full_name: str, position: int) -> str:
    """The author's name, unless PyTorch could not take it or it could be one of ours."""
    usable = re.fullmatch(r"(?!fused_|backward_|op[0-9]|name$)[a-z][a-z0-9_]*[a-z0-9]", full_name)
    try:
        torch._C.parse_schema(f"{full_name}(Tensor a) -> Tensor")
    except (RuntimeError, ValueError, IndexError):
        usable = None
    return full_name if usable else f"op{position}"


def _register(ours: ModuleType, details: OpDetails) -> dict[str, _Overload]:
    """The namespace is named for the formulas, so only an edited file gets new operators."""
    forms = details.portable_forms()
    namespace = f"gradsmith_{hashlib.sha256(repr(forms).encode()).hexdigest()[:12]}"
    if namespace not in _registered:
        library = torch.library.Library(namespace, "FRAGMENT")
        overloads: dict[str, _Overload] = {}
        backend = TorchBackend(torch, lambda name: overloads[name].call)
        for full_name, form in forms.items():
            name = _operator_name(full_name, len(overloads))
            compiled = functools.partial(details.recorded_gradients, full_name, load=torch_module)
            overloads[full_name] = _Overload(library, name, form, getattr(ours, form["name"]), backend, compiled)
        _registered[namespace] = library, overloads
    return _registered[namespace][1]


def torch_module(ours: ModuleType, details: OpDetails) -> ModuleType:
    overloads = _register(ours, details)
    module = ModuleType(ours.__name__, f"The ops of {details.file}, for PyTorch.")
    vars(module).update(__file__=details.file, __all__=list(ours.__all__))
    for name in ours.__all__:
        function = getattr(ours, name)
        signature = inspect.signature(function) if function.__text_signature__ else None
        setattr(
            module,
            name,
            TorchOp(module, [each for each in overloads.values() if each.name == name], function.__doc__, signature),
        )
    return module
