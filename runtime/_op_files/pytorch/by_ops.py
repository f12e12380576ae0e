"""An op as a chain of PyTorch's own ops, which works on any dtype and device, and under any transform."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from gradsmith._op_files.interpreter import Backend, Evaluation
from gradsmith._tree import as_tuple


class TorchBackend(Backend):
    def detach(self, value: Any) -> Any:
        # The batching behind `vectorize=True` has no rule for detach.
        if isinstance(value, torch.Tensor) and torch._C._functorch.is_legacy_batchedtensor(value):
            with torch.no_grad():
                return value.clone()
        return super().detach(value)

    def require(self, holds: Any, error: Exception) -> None:
        """Under `vmap` the whole batch is tested. A tensor that is only being traced is tested when its graph runs."""
        while isinstance(holds, torch.Tensor) and torch._C._functorch.is_functorch_wrapped_tensor(holds):
            holds = torch._C._functorch.get_unwrapped(holds)
        if isinstance(holds, torch.Tensor) and (holds.is_meta or is_fake(holds)):
            torch._assert_async(holds.all(), str(error))
        else:
            super().require(holds, error)


def with_tensors(template: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    """Puts saved tensors back in the places that `without_tensors` left."""
    rest = iter(tensors)
    return [next(rest) if value is torch.Tensor else value for value in template]


def without_tensors(values: Sequence[Any]) -> tuple[list[Any], list[torch.Tensor]]:
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    return [torch.Tensor if isinstance(value, torch.Tensor) else value for value in values], tensors


def op_by_op(form: Mapping[str, Any], backend: Backend) -> Callable[..., Any]:
    """A function of all the op's arguments, by position."""

    def plain(*arguments: Any) -> Any:
        return Evaluation(form, backend, arguments).forward()

    def refuse(*arguments: Any) -> Any:
        raise NotImplementedError(f"'{form['name']}' cannot run in PyTorch: {reason}; write it as a rowwise entry")

    lists = [item for item in (*form["parameters"], *form["results"]) if item["type"] == "Tensor[]"]
    if form["kind"] == "reduction" or (lists and form["has_written_derivatives"]):
        reason = (
            "it is a reduction" if form["kind"] == "reduction" else "it has written gradients and a list of tensors"
        )
        return refuse
    apply: Callable[..., Any] = (
        _with_written_derivatives(form, backend).apply if form["has_written_derivatives"] else plain
    )
    return apply


def _with_written_derivatives(form: Mapping[str, Any], backend: Backend) -> type[torch.autograd.Function]:
    """PyTorch would differentiate the forward formula, and a written gradient has to win over that."""
    count = len(form["parameters"])
    differentiable = [parameter["differentiable"] for parameter in form["parameters"]]

    def gradients(values: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        needed = [want and can for want, can in zip(wanted, differentiable, strict=True)]
        return Evaluation(form, backend, values[:count]).gradients(values[count:], grads, needed)

    class Written(torch.autograd.Function):  # type: ignore[misc]
        generate_vmap_rule = True

        @staticmethod
        def forward(*arguments: Any) -> Any:
            results = Evaluation(form, backend, arguments).forward()
            fresh = tuple(result.clone() for result in as_tuple(results))  # a formula may give an input back
            return fresh if isinstance(results, tuple) else fresh[0]

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            results = as_tuple(output)
            ctx.layouts = [(result.shape, result.dtype, result.device) for result in results]
            ctx.template, tensors = without_tensors([*inputs, *(r if form["reads_result"] else None for r in results)])
            ctx.save_for_backward(*tensors)
            ctx.save_for_forward(*tensors)
            ctx.mark_non_differentiable(
                *(r for r, about in zip(results, form["results"], strict=True) if not about["differentiable"])
            )

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
            return tuple(gradients(with_tensors(ctx.template, ctx.saved_tensors), grads, ctx.needs_input_grad))

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            values = with_tensors(ctx.template, ctx.saved_tensors)
            zeros = [torch.zeros(shape, dtype=dtype, device=device) for shape, dtype, device in ctx.layouts]
            live = [i for i, about in enumerate(form["results"]) if about["differentiable"]]
            wanted = [
                t is not None and can and v.is_floating_point()
                for t, can, v in zip(tangents, differentiable, values, strict=False)
            ]

            def transposed(*grads: Any) -> list[Any]:
                given = [grads[live.index(i)] if i in live else None for i in range(len(zeros))]
                return [gradient for gradient in gradients(values, given, wanted) if gradient is not None]

            # PyTorch turns forward mode off in here, which would make a tangent of a tangent zero.
            with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
                values = [
                    torch.autograd.forward_ad.unpack_dual(v).primal if isinstance(v, torch.Tensor) else v
                    for v in values
                ]
                if "tangent 0" in form["formulas"]:
                    results = [
                        zero if value is None else value for value, zero in zip(values[count:], zeros, strict=True)
                    ]
                    found = [Evaluation(form, backend, values[:count]).tangents(results, tangents)[i] for i in live]
                elif any(wanted):  # the gradients are linear in `grad`, and the tangent is their transpose
                    pullback = torch.func.vjp(transposed, *(zeros[i] for i in live))[1]
                    found = pullback([t for t, want in zip(tangents, wanted, strict=True) if want])
                else:
                    found = [zeros[i] for i in live]
            every = tuple(found[live.index(i)] if i in live else None for i in range(len(zeros)))
            return every if len(every) > 1 else every[0]

    Written.__name__ = Written.__qualname__ = form["name"]
    return Written
