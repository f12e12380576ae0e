"""Calls an indexed op and records it, in gradsmith or in PyTorch. Each order of derivative is a Step like the first."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gradsmith._op_files.indexed.shapes import Sizes, find_extents
from gradsmith._op_files.indexed.steps import Entry, Step
from gradsmith._op_files.interpreter import Backend, promoted_dtype

_MOST_PLANS = 256


@dataclass(slots=True)
class Application:
    step: Step
    numbers: tuple[Any, ...]
    given: Sequence[Any] = ()
    """What the forward gave and kept."""
    is_recorded: bool = False


@dataclass(frozen=True)
class _Plan:
    step: Step
    input_dtypes: list[Any]
    result_dtypes: list[Any]
    constants: list[int]
    """The inputs that are `non_differentiable`."""


class Host(Backend, abc.ABC):
    """A tensor library, with its autograd."""

    @abc.abstractmethod
    def apply(self, application: Application, tensors: Sequence[Any]) -> Sequence[Any]:
        """Runs it, and records it if the library's modes ask for that."""

    @abc.abstractmethod
    def run(self, application: Application, tensors: Sequence[Any]) -> tuple[list[Any], list[Any], Mapping[str, Any]]:
        """As `Step.run`."""

    def is_plain(self, tensors: Sequence[Any]) -> bool:
        """Whether they are real tensors, under no transform."""
        return True

    def call(self, entry: Entry, arguments: Sequence[Any]) -> Any:
        tensors = [value if isinstance(value, self.library.Tensor) else None for value in arguments]
        plan = self._cached_plan(entry, arguments) if self.is_plain(tensors) else self._plan(entry, arguments, False)
        device = next((x.device for x in tensors if x is not None and not x.is_cpu), None)
        for at, (tensor, dtype) in enumerate(zip(tensors, plan.input_dtypes, strict=True)):
            if tensor is not None and (tensor.dtype != dtype or (device and not tensor.ndim)):
                tensors[at] = tensor.to(tensor.device if tensor.ndim else device or tensor.device, dtype)
        for at in plan.constants:
            tensors[at] = self.detach(tensors[at])
        numbers = tuple(
            [
                0 if tensor is not None or value is None or isinstance(value, str) else value
                for value, tensor in zip(arguments, tensors, strict=True)
            ]
        )
        outputs = self.apply(Application(plan.step, numbers), tensors)
        results = [x if x.dtype == dtype else x.to(dtype) for x, dtype in zip(outputs, plan.result_dtypes, strict=True)]
        return tuple(results) if len(results) > 1 else results[0]

    def _cached_plan(self, entry: Entry, arguments: Sequence[Any]) -> _Plan:
        kind, are_floats_read = self.library.Tensor, bool(entry.form["formulas"])
        described = [
            (value.shape, value.dtype)
            if isinstance(value, kind)
            else (type(value), value)
            if are_floats_read or type(value) is not float
            else float
            for value in arguments
        ]
        key = (kind, self.library.get_default_dtype(), *described)
        if (plan := entry.plans.get(key)) is None:
            if len(entry.plans) >= _MOST_PLANS:
                entry.plans.clear()
            plan = entry.plans[key] = self._plan(entry, arguments, True)
        return plan

    def _plan(self, entry: Entry, arguments: Sequence[Any], keeps: bool) -> _Plan:
        form, library = entry.form, self.library
        promoted = promoted_dtype(form, self, arguments)
        widened = promoted if promoted.is_floating_point else library.int64  # as `torch.sum` does
        results = [
            self.result_dtype(result["rule"], widened if is_summed else promoted)
            for result, is_summed in zip(form["results"], form["indexed"]["summed_results"], strict=True)
        ]
        are_floats = promoted.is_floating_point or all(dtype.is_floating_point for dtype in results)
        real = library.float32 if are_floats and library.float64 not in (promoted, *results) else library.float64
        shapes = tuple(tuple(value.shape) if self.is_tensor(value) else None for value in arguments)
        sizes = Sizes(form["indexed"], shapes, find_extents(form, self, arguments))
        try:
            _ = sizes.batch
        except RuntimeError as error:
            raise RuntimeError(f"{form['name']}: {error}") from None
        pairs = list(enumerate(zip(form["parameters"], arguments, strict=True)))
        settings = {at: value for at, (p, value) in pairs if value is None or p["type"] in ("str", "int")}
        return _Plan(
            Step(entry, sizes, settings, 8 * real.itemsize, keeps),
            [library.int64 if parameter["role"] == "index" else real for parameter in form["parameters"]],
            results,
            [at for at, (p, value) in pairs if self.is_tensor(value) and not p["differentiable"]],
        )

    # The bodies of a Function's methods

    def forward(self, ctx: Any, application: Application, tensors: Sequence[Any]) -> tuple[Any, ...]:
        application.is_recorded = any(ctx.needs_input_grad)
        outputs, kept, details = self.run(application, tensors)
        self.save(ctx, application, tensors, outputs, kept, details)
        return tuple(outputs)

    def save(
        self,
        ctx: Any,
        application: Application,
        tensors: Sequence[Any],
        outputs: Sequence[Any],
        kept: Sequence[Any] = (),
        details: Mapping[str, Any] | None = None,
    ) -> None:
        """With no `details` of the kernel, all inputs are saved, and the gradient computes all else again."""
        step = ctx.step = application.step
        ctx.numbers, ctx.details = application.numbers, details
        ctx.keeps = step.keeps and not step.path and details is not None and details.get("keeps", True)
        saved = range(len(tensors) + len(outputs) * step.has_echoes) if details is None else details["saved"]
        read = [*(details["kept_results"] if details else ()), *(at - len(tensors) for at in saved)]
        inputs = [tensor if at in saved else None for at, tensor in enumerate(tensors)]
        ctx.save_for_backward(*inputs, *[x if at in read else None for at, x in enumerate(outputs)], *kept)
        ctx.save_for_forward(*tensors, *(outputs if step.has_echoes else ()))
        ctx.set_materialize_grads(False)

    def backward(self, ctx: Any, grads: Sequence[Any]) -> tuple[Any, ...]:
        step: Step = ctx.step
        count, saved = len(step.inputs), ctx.saved_tensors
        wanted = tuple([at for at, needed in enumerate(ctx.needs_input_grad[1:]) if needed])
        present = tuple([at for at, grad in enumerate(grads) if grad is not None and grad.is_floating_point()])
        found: list[Any] = [None] * (count + 1)
        if wanted and present:
            tensors = [
                *saved[: count + len(grads) * step.has_echoes],
                *[x if at in present else None for at, x in enumerate(grads)],
            ]
            keeps = ctx.keeps and self.is_plain(tensors)
            application = Application(
                step.derivative(wanted, present, keeps), ctx.numbers, saved[count:] if keeps else ()
            )
            for at, gradient in zip(wanted, self.apply(application, tensors), strict=True):
                found[at + 1] = gradient
        return tuple(found)

    def tangents(self, ctx: Any, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, ...]:
        """The gradient is linear in `grad`, so its own gradient in that is the forward-mode derivative."""
        step: Step = ctx.step
        moving = tuple(at for at, tangent in enumerate(tangents) if tangent is not None and tangent.is_floating_point())
        real = tuple(at for at, dtype in enumerate(step.output_dtypes) if dtype != "int64")
        zeros = [
            tangents[moving[0]].new_zeros(()).expand(shape) if at in real else None
            for at, shape in enumerate(step.output_shapes)
        ]
        places = tuple(len(primals) + at for at in real)
        transposed = step.derivative(moving, real, False).derivative(places, tuple(range(len(moving))), False)
        found = iter(
            self.apply(Application(transposed, ctx.numbers), [*primals, *zeros, *(tangents[at] for at in moving)])
        )
        return tuple(next(found) if at in real else None for at in range(len(zeros)))
