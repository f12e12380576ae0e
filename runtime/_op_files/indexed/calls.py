"""Indexed ops on gradsmith's own tensors, and the table in which a compiled module's calls find them."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import gradsmith
from gradsmith import _C
from gradsmith._node import Node, adopt
from gradsmith._op_files.indexed.graph import Application, Host
from gradsmith._op_files.indexed.kernels import Kernels, prebuilt_folder
from gradsmith._op_files.indexed.steps import Entry
from gradsmith._op_files.recipes import indexed_ops
from gradsmith._op_module import OpDetails
from gradsmith.autograd.function import Function, FunctionCtx

entries: dict[str, Entry] = {}


def register(module: ModuleType, details: OpDetails, data: bytes) -> None:
    about, prebuilt = details.of("@text"), prebuilt_folder(Path(details.file), data)
    kernels = Kernels(about["text"], details.file, prebuilt.absolute() if prebuilt.is_dir() else None)
    for full_name, form in details.portable_forms().items():
        if "indexed" in form and (key := form["indexed"]["key"]) not in entries:
            entries[key] = Entry(key, full_name, form, getattr(module, form["name"]), details, kernels)
            indexed_ops[key] = functools.partial(HOST.call, entries[key])


class _Ours(Host):
    def apply(self, application: Application, tensors: Sequence[Any]) -> Sequence[Any]:
        if _C.visible_levels() or (_C.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)):
            step = application.step
            return _function_of(step.entry, len(step.path)).apply(application, *tensors)  # type: ignore[no-any-return]
        return self.run(application, tensors)[0]

    def run(self, application: Application, tensors: Sequence[Any]) -> tuple[list[Any], list[Any], Mapping[str, Any]]:
        return application.step.run(application.numbers, tensors, application.given, application.is_recorded)


HOST = _Ours(gradsmith, NotImplemented)


class _IndexedNode(FunctionCtx):
    """Shows itself as the Node of any other entry does."""

    formula, file, line = vars(Node)["formula"], vars(Node)["file"], vars(Node)["line"]

    def _input_names(self) -> list[str]:
        parameters = [parameter["name"] for parameter in self.step.entry.form["parameters"]]
        return [*parameters, *(f"grad {number}" for number in range(len(self.step.inputs) - len(parameters)))]

    def _saved_names(self) -> list[str]:
        count = len(self.step.outputs)
        results = [f"result{number}" if count > 1 else "result" for number in range(count)]
        return [*self._input_names(), *results, *(name for name, *_ in self.details["kept"])]

    def _edge_names(self) -> list[str]:
        return [
            name for name, is_tensor in zip(self._input_names(), self._input_is_tensor[1:], strict=True) if is_tensor
        ]

    def _stored(self) -> dict[str, Any]:
        names = {f"tensor {position}": name for position, name in enumerate(self._saved_names())}
        return {names.get(name, name): value for name, value in super()._stored().items()}

    @property
    def saved(self) -> dict[str, Any]:
        return {name: x for name, x in zip(self._saved_names(), self.saved_tensors, strict=True) if x is not None}

    @property
    def source(self) -> str:
        from gradsmith.compiler.build.kernels import generator_of

        entry = self.step.entry
        generator = generator_of(entry.kernels.text, entry.kernels.path)
        return generator.loops_source(generator.library.ops[entry.full_name])


@functools.cache
def _function_of(entry: Entry, order: int) -> type[Function]:
    class Indexed(Function):
        @staticmethod
        def forward(ctx: Any, application: Application, *tensors: Any) -> Any:
            return HOST.forward(ctx, application, tensors)

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            return HOST.backward(ctx, grads)

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            return HOST.tangents(ctx, ctx.saved_tensors, tangents[1:])

    Indexed.__name__ = Indexed.__qualname__ = entry.node_name(order)
    Indexed._backward_cls = type(entry.node_name(order + 1), (_IndexedNode,), {"_forward_cls": Indexed})
    if not order:
        adopt(Indexed._backward_cls, entry.details, entry.full_name)
    return Indexed
