"""Indexed ops on PyTorch's tensors: on their memory where that is real, and else through an operator that PyTorch's
tracers can see, with a rule for `vmap`."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from gradsmith._op_files.indexed.calls import entries
from gradsmith._op_files.indexed.graph import Application, Host
from gradsmith._op_files.indexed.shapes import Sizes
from gradsmith._op_files.indexed.steps import Step
from gradsmith._op_files.pytorch import kernels
from gradsmith._op_files.pytorch.by_ops import TorchBackend

_functorch, _forward_ad = torch._C._functorch, torch.autograd.forward_ad


class _InPyTorch(Host, TorchBackend):
    def is_plain(self, tensors: Sequence[Any]) -> bool:
        return kernels.are_plain([tensor for tensor in tensors if tensor is not None])

    def apply(self, application: Application, tensors: Sequence[Any]) -> Sequence[Any]:
        present = [tensor for tensor in tensors if tensor is not None]
        if any(map(_functorch.is_legacy_batchedtensor, present)):
            return _apply_to_batched_grads(application, tensors)
        if torch._C._are_functorch_transforms_active():
            return _Transformable.apply(application, *tensors)  # type: ignore[no-any-return]
        if _forward_ad._current_level >= 0 or (torch.is_grad_enabled() and any(x.requires_grad for x in present)):
            step = application.step
            return _function_named(step.entry.node_name(len(step.path) + 1)).apply(application, *tensors)  # type: ignore[no-any-return]
        return self.run(application, tensors)[0]

    def run(self, application: Application, tensors: Sequence[Any]) -> tuple[list[Any], list[Any], Any]:
        step, given = application.step, application.given
        if not self.is_plain(tensors):
            shapes = [shape for shape in step.sizes.shapes if shape is not None]
            sizes = [*step.sizes.extents, *(size for shape in shapes for size in shape)]
            return _operator(_describe(step), list(tensors), sizes, list(application.numbers)), [], None
        device = kernels.device_of(tensors)
        if not kernels.can_run_on(device):
            outputs, kept, details = self.run(
                Application(step, application.numbers, _moved(given, "cpu")), _moved(tensors, "cpu")
            )
            return _moved(outputs, device), _moved(kept, device), details
        host = kernels.host_of(tensors)
        ours = [kernels.borrow_all(each) for each in (tensors, given)]
        outputs, kept, details = host.call(step.run, (application.numbers, *ours, application.is_recorded))
        return [host.hand_over(x) for x in outputs], [host.hand_over(x) for x in kept], details


HOST = _InPyTorch(torch, NotImplemented)


def _moved(tensors: Sequence[Any], device: Any) -> list[Any]:
    return [None if tensor is None else tensor.to(device) for tensor in tensors]


def _tangents(ctx: Any, _: None, *tangents: Any) -> Any:
    # PyTorch turns forward mode off in here, which would make a tangent of a tangent zero.
    with _forward_ad._set_fwd_grad_enabled(True):
        primals = [None if x is None else _forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
        return HOST.tangents(ctx, primals, tangents)


@functools.cache
def _function_named(node_name: str) -> type[torch.autograd.Function]:
    methods = {
        "forward": staticmethod(lambda ctx, application, *tensors: HOST.forward(ctx, application, tensors)),
        "backward": staticmethod(lambda ctx, *grads: HOST.backward(ctx, grads)),
        "jvp": staticmethod(_tangents),
    }
    return type(node_name.removesuffix("Backward0"), (torch.autograd.Function,), methods)


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """The form that `torch.func` needs, which costs more to call."""

    @staticmethod
    def forward(application: Application, *tensors: Any) -> Any:
        return tuple(HOST.run(application, tensors)[0])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        HOST.save(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return HOST.backward(ctx, grads)

    jvp = staticmethod(_tangents)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], application: Application, *tensors: Any) -> Any:
        moved = [x if dim is None else x.movedim(dim, 0) for x, dim in zip(tensors, in_dims[1:], strict=True)]
        outputs = _apply_to_batch(application, moved, [dim is not None for dim in in_dims[1:]], info.batch_size)
        return outputs, (0,) * len(outputs)


def _apply_to_batch(
    application: Application, tensors: Sequence[Any], are_batched: Sequence[bool], count: int
) -> tuple[Any, ...]:
    """The batch is one more leading dimension. A gradient must not be summed over it, so then every input gets it."""
    step, sizes = application.step, application.step.sizes
    shapes = list(sizes.shapes)
    for at, shape in enumerate(shapes):
        if shape is not None and (step.path or are_batched[at]):
            shapes[at] = (count, *[1] * (len(sizes.batch) - len(sizes.leading(at))), *shape)
    wider = Step(
        step.entry, Sizes(sizes.rule, tuple(shapes), sizes.extents), step.settings, step.bits, False, step.path
    )
    widened = []
    for tensor, is_batched, number in zip(tensors, are_batched, wider.inputs, strict=True):
        shape = wider.sizes.all_shapes[number]
        widened.append(None if tensor is None else tensor.reshape(shape) if is_batched else tensor.expand(shape))
    outputs = HOST.apply(Application(wider, application.numbers), widened)
    return tuple(output.reshape(count, *shape) for output, shape in zip(outputs, step.output_shapes, strict=True))


def _apply_to_batched_grads(application: Application, tensors: Sequence[Any]) -> Sequence[Any]:
    """`is_grads_batched` and `vectorize=True` have a batching of their own, which takes no rule."""
    torch._C._vmapmode_increment_nesting()
    level = torch._C._vmapmode_decrement_nesting()
    are_batched = [x is not None and _functorch.is_legacy_batchedtensor(x) for x in tensors]
    bare = [
        torch._remove_batch_dim(x, level, 1, 0) if batched else x
        for x, batched in zip(tensors, are_batched, strict=True)
    ]
    outputs = _apply_to_batch(application, bare, are_batched, len(bare[are_batched.index(True)]))
    return [torch._add_batch_dim(output, 0, level) for output in outputs]


# The operator takes a Step as text and sizes, so that the sizes can be symbols.


def _describe(step: Step) -> str:
    ranks = [None if shape is None else len(shape) for shape in step.sizes.shapes]
    texts = [[at, value] for at, value in step.settings.items() if value is None or isinstance(value, str)]
    return json.dumps([step.entry.key, ranks, texts, step.bits, step.path])


def _step_of(description: str, sizes: Sequence[Any], numbers: Sequence[Any]) -> Step:
    key, ranks, texts, bits, path = json.loads(description)
    entry, rest = entries[key], iter(sizes)
    rule: Mapping[str, Any] = entry.form["indexed"]
    extents = [next(rest) for _ in rule["extents"]]
    shapes = tuple(None if rank is None else tuple(next(rest) for _ in range(rank)) for rank in ranks)
    settings = {at: numbers[at] for at in rule["strides"]} | dict(texts)
    return Step(
        entry, Sizes(rule, shapes, extents), settings, bits, False, tuple((tuple(a), tuple(b)) for a, b in path)
    )


_known_step = functools.lru_cache(maxsize=256)(_step_of)


@torch.library.custom_op(
    "gradsmith::indexed",
    mutates_args=(),
    schema="(str step, Tensor?[] tensors, SymInt[] sizes, Scalar[] numbers) -> Tensor[]",
)  # type: ignore[untyped-decorator]
def _operator(description: str, tensors: list[Any], sizes: list[int], numbers: list[Any]) -> list[torch.Tensor]:
    step = _known_step(description, tuple(sizes), tuple(0 if isinstance(n, float) else n for n in numbers))
    host = kernels.host_of(tensors)
    outputs = host.call(step.run, (tuple(numbers), [kernels.borrow(x) for x in tensors], (), False))[0]
    return [host.hand_over(output) for output in outputs]


@_operator.register_fake  # type: ignore[untyped-decorator]
def _(description: str, tensors: list[Any], sizes: list[Any], numbers: list[Any]) -> list[torch.Tensor]:
    step, model = _step_of(description, sizes, numbers), next(x for x in tensors if x is not None)
    return [
        model.new_empty(s, dtype=getattr(torch, d)) for s, d in zip(step.output_shapes, step.output_dtypes, strict=True)
    ]
