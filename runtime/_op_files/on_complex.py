"""Runs a user's op on complex tensors: its forward formula op by op, which autograd then differentiates."""

from collections.abc import Sequence
from typing import Any

import gradsmith
from gradsmith._op_files.interpreter import Backend, Evaluation
from gradsmith._op_module import OpDetails


class _ComplexBackend(Backend):
    takes_complex = True


def run_by_ops(name: str, values: Sequence[Any]) -> Any:
    details: OpDetails = values[0]
    forms = details.portable_forms()

    def call(full_name: str, arguments: Sequence[Any]) -> Any:
        form = forms[full_name]
        if form["has_written_derivatives"] and any(getattr(x, "requires_grad", False) for x in arguments):
            raise NotImplementedError("its written gradients are for real numbers; remove them, and they are derived")
        if form["kind"] == "indexed":
            raise NotImplementedError("an indexed op is not implemented for complex numbers")
        return Evaluation(form, backend, arguments).forward()

    backend = _ComplexBackend(gradsmith, lambda full_name: lambda arguments: call(full_name, arguments))
    return call(name, values[1:])
