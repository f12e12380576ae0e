"""A library's ops in the forms that the tools compare: fused, one built-in op at a time, and inside PyTorch."""

import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy

import gradsmith
from gradsmith import _C, _ops
from gradsmith._op_files.indexed.shapes import Sizes, find_extents
from gradsmith._op_files.interpreter import Backend, Evaluation
from gradsmith._op_files.loading import load_torch_ops, module_from, read_op_file
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import Constant
from gradsmith.compiler.semantics.library import Library
from gradsmith.compiler.semantics.op import Op


def tensors_in(value: Any) -> list[gradsmith.Tensor]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, gradsmith.Tensor)]


class _HoldingBackend(Backend):
    """Can keep every detached value as it was on an earlier run, which is what `detach` means to a derivative."""

    held: list[Any] | None = None
    position = 0

    def detach(self, value: Any) -> Any:
        if self.held is None:
            return super().detach(value)
        if self.position == len(self.held):
            self.held.append(value.detach().clone() if self.is_tensor(value) else value)
        self.position += 1
        return self.held[self.position - 1]


class Subjects:
    def __init__(self, library: Library) -> None:
        self._module: Any = _ops
        self._forms: Mapping[str, Any] = {}
        if not library.built_in:
            self._module, details = module_from(*read_op_file(library.path))
            self._forms = details.portable_forms()
        self._ops, self._path = library.ops, None if library.built_in else library.path
        self._backend = _HoldingBackend(
            gradsmith, lambda name: lambda arguments: self.unfused(self._ops[name], arguments)
        )

    def fused(self, op: Op, arguments: Sequence[Any]) -> Any:
        return _C.call_overload(getattr(self._module, op.name), op.full_name, tuple(arguments), None)

    def has_unfused_form(self, op: Op) -> bool:
        form = self._forms.get(op.full_name, {})
        return bool(form.get("formulas")) and "indexed" not in form

    def work(self, op: Op, arguments: Sequence[Any]) -> int:
        """The points in an indexed op's largest loop."""
        form = self._forms[op.full_name]
        shapes = tuple(tuple(value.shape) if tensors_in(value) else None for value in arguments)
        return Sizes(form["indexed"], shapes, find_extents(form, self._backend, arguments)).work

    @cached_property
    def for_pytorch(self) -> ModuleType | None:
        return load_torch_ops(self._path) if self._path and importlib.util.find_spec("torch") else None

    def in_pytorch(self, op: Op, arguments: Sequence[Any], grads: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The results that `load_torch_ops` gives, and the gradient of each input that requires one, as arrays."""
        import torch

        def converted(value: Any) -> Any:
            if isinstance(value, gradsmith.Tensor):
                return torch.tensor(value.detach().numpy(), requires_grad=value.requires_grad)
            if isinstance(value, gradsmith.dtype):
                return getattr(torch, value._name)
            return list(map(converted, value)) if isinstance(value, list) else value

        def tensors(values: Any) -> list[Any]:
            if isinstance(values, list | tuple):
                return [tensor for value in values for tensor in tensors(value)]
            return [values] * isinstance(values, torch.Tensor)

        given = {p.name: converted(value) for p, value in zip(op.signature.parameters, arguments, strict=True)}
        results = tensors(getattr(self.for_pytorch, op.name)(**given))
        inputs = [x for x in tensors(list(given.values())) if x.requires_grad]
        live = [(result, converted(grad)) for result, grad in zip(results, grads, strict=False) if result.requires_grad]
        gradients = [torch.zeros_like(x) for x in inputs]
        if live:
            roots, seeds = zip(*live, strict=True)
            gradients = torch.autograd.grad(roots, inputs, seeds, materialize_grads=True)
        return [x.detach().numpy() for x in results], [x.numpy() for x in gradients]

    def unfused(self, op: Op, arguments: Sequence[Any]) -> Any:
        """The forward formula. An op that has no other form is simply called."""
        return self.evaluation(op, arguments).forward() if self.has_unfused_form(op) else self.fused(op, arguments)

    def evaluation(self, op: Op, arguments: Sequence[Any]) -> Evaluation:
        return Evaluation(self._forms[op.full_name], self._backend, arguments)

    @contextmanager
    def holding_detached(self) -> Iterator[Callable[[], None]]:
        """Gives a function to call before each run. The first run fixes the detached values."""
        self._backend.held = []
        try:
            yield lambda: setattr(self._backend, "position", 0)
        finally:
            self._backend.held = None


def as_arguments(op: Op, sample: Mapping[str, Any], dtype: gradsmith.dtype = gradsmith.float64) -> list[Any]:
    """A sample as tensors. Each that can have a gradient requires one."""
    arguments = []
    for parameter in op.signature.parameters:
        value = sample[parameter.name]
        if parameter.type is Type.DTYPE and value is not None:
            value = getattr(gradsmith, value)
        elif parameter.type.holds_tensors and value is not None:
            tensors = []
            for array in value if isinstance(value, list) else [value]:
                floating = array.dtype.kind == "f"
                tracked = (
                    floating
                    and not isinstance(array, Constant)
                    and parameter.name not in op.declaration.non_differentiable
                )
                tensors.append(
                    gradsmith.tensor(numpy.asarray(array), dtype=dtype if floating else None, requires_grad=tracked)
                )
            value = tensors if isinstance(value, list) else tensors[0]
        arguments.append(value)
    return arguments
