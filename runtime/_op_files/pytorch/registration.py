"""Registers one fused op with `torch.library`: its forward kernel, its backward kernel, their shapes, and autograd."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from gradsmith._op_files.interpreter import Backend, Evaluation, broadcast_shape, promoted_dtype
from gradsmith._op_files.pytorch import kernels
from gradsmith._op_files.pytorch.by_ops import with_tensors, without_tensors
from gradsmith._op_files.pytorch.direct import direct_call
from gradsmith._op_files.recorded_gradients import LEAST_ELEMENTS
from gradsmith._tree import as_tuple


def parameter_list(form: Mapping[str, Any]) -> str:
    """The op's parameters, all positional and named by position, which no name of an author's can upset."""
    types = [parameter["type"] + "?" * parameter["optional"] for parameter in form["parameters"]]
    return ", ".join(f"{kind} a{index}" for index, kind in enumerate(types))


def declared_parameter_list(form: Mapping[str, Any]) -> str:
    """The parameters with the author's names and defaults, where PyTorch's schema language can say them."""
    declared = []
    for parameter in form["parameters"]:
        default = parameter.get("default")
        text = json.dumps(default) if isinstance(default, str) and parameter["type"] == "str" else str(default)
        kind = parameter["type"] + "?" * parameter["optional"]
        declared.append(f"{kind} {parameter['name']}" + (f"={text}" if "default" in parameter else ""))
    try:
        torch._C.parse_schema(f"op({', '.join(declared)}) -> Tensor")
    except (RuntimeError, ValueError, IndexError):
        return parameter_list(form)
    return ", ".join(declared)


def result_list(form: Mapping[str, Any]) -> str:
    return f"({', '.join(result['type'] for result in form['results'])})"


def has_kernel(form: Mapping[str, Any], backend: Backend, arguments: Sequence[Any]) -> bool:
    if torch._C._are_functorch_transforms_active() or not any(isinstance(each, torch.Tensor) for each in arguments):
        return False
    in_forward_mode = torch.autograd.forward_ad._current_level >= 0
    device = kernels.device_of(arguments)
    for value in arguments:
        if isinstance(value, torch.Tensor):
            if value.device != device or value.dtype not in kernels.DTYPES or value.layout != torch.strided:
                return False
            if in_forward_mode and torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
                return False
    return promoted_dtype(form, backend, arguments).is_floating_point and kernels.can_run_on(device)


def register_fused(
    library: torch.library.Library,
    name: str,
    form: Mapping[str, Any],
    function: Callable[..., Any],
    backend: Backend,
    compiled: Callable[..., list[Any] | None],
) -> tuple[Any, Callable[[tuple[Any, ...]], Any] | None]:
    """The forward operator, and a way round it for plain calls."""
    count, overload = len(form["parameters"]), f"{form['name']}.{form['overload']}".rstrip(".")
    differentiable = [parameter["differentiable"] for parameter in form["parameters"]]

    def result_layouts(arguments: Sequence[Any]) -> list[tuple[list[int], torch.dtype]]:
        shape = broadcast_shape([value for value in arguments if isinstance(value, torch.Tensor)])
        dim = arguments[form["along"]] if form["along"] >= 0 else -1
        rows = [size for d, size in enumerate(shape) if d != dim % len(shape)]
        promoted = promoted_dtype(form, backend, arguments)
        return [(rows if r["per_row"] else shape, backend.result_dtype(r["rule"], promoted)) for r in form["results"]]

    def forward(*arguments: Any) -> Any:
        return kernels.forward(function, overload, arguments)

    def fake_forward(*arguments: Any) -> Any:
        device = kernels.device_of(arguments)
        results = tuple(torch.empty(shape, dtype=dtype, device=device) for shape, dtype in result_layouts(arguments))
        return results if len(results) > 1 else results[0]

    def backward(*values: Any) -> list[torch.Tensor]:
        arguments, (saved, grads, wanted) = values[:count], values[count:]
        # A result that the gradients do not read stands in only for its shape and dtype.
        results = [
            result
            if result is not None
            else torch.empty((), dtype=dtype, device=kernels.device_of(arguments)).expand(shape)
            for result, (shape, dtype) in zip(saved, result_layouts(arguments), strict=True)
        ]
        return kernels.backward(function, overload, arguments, results, grads, wanted)

    def fake_backward(*values: Any) -> list[torch.Tensor]:
        return [value.new_empty(value.shape) for value, want in zip(values[:count], values[-1], strict=True) if want]

    def define(op_name: str, schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
        library.define(op_name + schema, tags=(torch.Tag.pt2_compliant_tag,))
        for key in ("CPU", "CUDA"):
            library.impl(op_name, kernel, key)
        torch.library.register_fake(f"{library.ns}::{op_name}", fake, lib=library)
        return getattr(getattr(torch.ops, library.ns), op_name).default

    parameters = parameter_list(form)
    forward_op = define(f"fused_{name}", f"({parameters}) -> {result_list(form)}", forward, fake_forward)
    backward_op = define(
        f"backward_{name}",
        f"({parameters}, Tensor?[] results, Tensor?[] grads, bool[] wanted) -> Tensor[]",
        backward,
        fake_backward,
    )

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        results = as_tuple(output)
        ctx.template, tensors = without_tensors(
            [*inputs, *(result if form["reads_result"] else None for result in results)]
        )
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *(r for r, about in zip(results, form["results"], strict=True) if not about["differentiable"])
        )

    def recorded(
        arguments: Sequence[Any], results: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any] | None:
        """PyTorch sums and casts each gradient to fit its input."""
        tensors = [value for value in (*arguments, *grads) if isinstance(value, torch.Tensor)]
        is_whole = all(
            g is not None or not about["differentiable"] for g, about in zip(grads, form["results"], strict=True)
        )
        if not is_whole or not kernels.are_plain(tensors):
            return None
        shape = broadcast_shape([value for value in arguments if isinstance(value, torch.Tensor)])
        if math.prod(shape) < LEAST_ELEMENTS:
            return None
        absent = frozenset(at for at, value in enumerate(arguments) if value is None)
        return compiled(
            tuple(at for at, want in enumerate(wanted) if want), absent, (*arguments, *results, *grads), shape
        )

    def differentiate_saved(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        values = with_tensors(ctx.template, ctx.saved_tensors)
        return differentiate(values[:count], values[count:], grads, ctx.needs_input_grad)

    def differentiate(
        arguments: Sequence[Any], results: Sequence[Any], given: Sequence[Any], needs: Sequence[bool]
    ) -> tuple[Any, ...]:
        grads = [grad if about["differentiable"] else None for grad, about in zip(given, form["results"], strict=True)]
        wanted = [want and can for want, can in zip(needs, differentiable, strict=True)]
        present = [grad for grad in grads if grad is not None]
        if not present or not any(wanted):
            return (None,) * count
        batched = any(map(torch._C._functorch.is_legacy_batchedtensor, present))
        if batched or not has_kernel(form, backend, arguments) or not _are_plain(present):
            return tuple(Evaluation(form, backend, arguments).gradients(results, grads, wanted))
        # A gradient that is `grad` itself needs no kernel, and an operator would have to copy it.
        passed = [want and parameter["passes_grad"] for want, parameter in zip(wanted, form["parameters"], strict=True)]
        fused = [want and not passes for want, passes in zip(wanted, passed, strict=True)]
        computed: Sequence[Any] | None = ()
        if any(fused):
            is_recorded = torch.is_grad_enabled()
            computed = (
                recorded(arguments, results, grads, fused)
                if is_recorded
                else backward_op(*arguments, results, grads, fused)
            )
        if computed is None:
            return tuple(Evaluation(form, backend, arguments).gradients(results, grads, wanted))
        found = (
            Evaluation(form, backend, arguments).gradients(results, grads, passed) if any(passed) else [None] * count
        )
        gradients = iter(computed)
        return tuple(next(gradients) if want else other for want, other in zip(fused, found, strict=True))

    torch.library.register_autograd(forward_op, differentiate_saved, setup_context=setup_context, lib=library)
    return forward_op, direct_call(form, function, differentiate)


def _are_plain(grads: Sequence[torch.Tensor]) -> bool:
    forward_ad = torch.autograd.forward_ad
    return all(
        g.layout == torch.strided and (forward_ad._current_level < 0 or forward_ad.unpack_dual(g).tangent is None)
        for g in grads
    )
