"""Calls a fused op on plain CPU tensors without PyTorch's dispatcher, whose Python kernels cost more than a small op.

Whatever it cannot take goes to the registered operators, which also raise all errors.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from gradsmith import _C
from gradsmith._op_files.pytorch import kernels
from gradsmith._op_files.pytorch.kernels import EXCHANGE
from gradsmith._tensor import Tensor

Differentiate = Callable[[Sequence[Any], Sequence[Any], Sequence[Any], Sequence[bool]], tuple[Any, ...]]
"""From the arguments, the results, their gradients and which inputs need one."""
_torch, _forward_ad, _hand_over = torch._C, torch.autograd.forward_ad, kernels.ON_CPU.hand_over


def _is_watched() -> bool:
    return bool(
        _forward_ad._current_level >= 0
        or _torch._len_torch_dispatch_stack()
        or _torch._is_torch_function_mode_enabled()
        or _torch._are_functorch_transforms_active()
        or _torch._is_tracing()
    )


def direct_call(
    form: Mapping[str, Any], function: Callable[..., Any], differentiate: Differentiate
) -> Callable[[tuple[Any, ...]], Any] | None:
    """A function of all the arguments, which gives None for a call that it cannot take."""
    parameters, overload = form["parameters"], f"{form['name']}.{form['overload']}".rstrip(".")
    count, is_single, reads_result = len(parameters), len(form["results"]) == 1, form["reads_result"]
    tensors = [at for at, parameter in enumerate(parameters) if parameter["type"] == "Tensor"]
    scalars = [at for at in range(count) if at not in tensors]
    promoted = next((at for at in tensors if parameters[at]["role"] == "promoted"), None)
    constant_results = [at for at, result in enumerate(form["results"]) if not result["differentiable"]]
    differentiable = [at for at in tensors if parameters[at]["differentiable"]]
    passing = [at for at in differentiable if parameters[at]["passes_grad"] and is_single]
    computed = [at for at in differentiable if at not in passing]
    if EXCHANGE is None or promoted is None:
        return None

    def run(ours: tuple[Any, ...]) -> Any:
        results = _C.as_guest(_C.call_overload, (function, overload, ours, None))
        return _hand_over(results) if is_single else tuple(map(_hand_over, results))

    def forward(ctx: Any, ours: tuple[Any, ...], *arguments: Any) -> Any:
        results = run(ours)
        ctx.numbers = [(at, value) for at, value in enumerate(ours) if type(value) is not Tensor]
        if ctx.numbers:
            arguments = tuple([x if type(own) is Tensor else None for x, own in zip(arguments, ours, strict=True)])
        ctx.save_for_backward(*arguments, *(() if not reads_result else (results,) if is_single else results))
        ctx.set_materialize_grads(False)
        if constant_results:
            ctx.mark_non_differentiable(*([results] if is_single else [results[at] for at in constant_results]))
        return results

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        saved, needs = list(ctx.saved_tensors), ctx.needs_input_grad
        for at, value in ctx.numbers:
            saved[at] = value
        # A result that the gradients do not read stands in only for its shape and dtype, which its gradient has too.
        values = (*saved, *(() if reads_result else grads), *grads)
        is_direct = not (_torch.is_grad_enabled() or _is_watched()) and all(grad is not None for grad in grads)
        if not (ours := is_direct and _C.borrow_all(EXCHANGE, values)):
            return None, *differentiate(saved[:count], saved[count:] or [None] * len(grads), grads, needs[1:])
        found: list[Any] = [None] * (count + 1)
        for at in passing:  # PyTorch sums and casts it, if it must
            found[at + 1] = grads[0] if needs[at + 1] else None
        if wanted := [at for at in computed if needs[at + 1]]:
            for at in wanted:
                ours[at].requires_grad = True
            _C.call_overload(function, overload, ours[:count], ours[count : -len(grads)])
            gradients = _C.as_guest(ours[count].grad_fn, ours[-len(grads) :])
            if type(gradients) is Tensor:
                gradients = (gradients,)
            for at, gradient in zip(wanted, [each for each in gradients if each is not None], strict=True):
                found[at + 1] = _hand_over(gradient)
        return tuple(found)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorded: Any = type(form["name"], (torch.autograd.Function,), methods)
    apply = super(torch.autograd.Function, recorded).apply  # its own only adds what `torch.func` needs

    def call(arguments: tuple[Any, ...]) -> Any:
        ours = None if _is_watched() else _C.borrow_all(EXCHANGE, arguments)
        if ours is None or type(ours[promoted]) is not Tensor or not ours[promoted].is_floating_point():
            return None
        if scalars and any(type(ours[at]) is Tensor for at in scalars):
            return None
        try:
            is_recorded = _torch.is_grad_enabled() and _torch._any_requires_grad(*arguments)
            return apply(ours, *arguments) if is_recorded else run(ours)
        except (TypeError, ValueError, RuntimeError, IndexError, OverflowError):
            return None

    return call
