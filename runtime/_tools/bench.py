"""`gradsmith bench`: times each op's forward and backward, fused against one built-in op at a time."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import gradsmith

from ..compiler.samples import samples_of
from ..compiler.semantics.library import Library
from ..compiler.semantics.op import Op
from .subjects import Subjects, as_arguments, tensors_in

_WIDTH = 1000
_TURNS = 7
_MOST_WORK_AN_ELEMENT = 200


def main(library: Library, elements: int) -> int:
    subjects = Subjects(library)
    shape = (max(1, elements // _WIDTH), min(elements, _WIDTH))
    print(
        f"forward and backward on float32 {list(shape)} or the shapes shown, "
        f"{gradsmith.get_num_threads()} thread(s), median of {_TURNS} turns\n"
    )
    width = max((len(name) for name in library.ops), default=2)
    print(f"{'op':{width}}  {'fused':>10}  {'unfused':>10}  {'ratio':>6}")
    for op in library.ops.values():
        if op.kind.name == "indexed":
            print(f"{op.full_name:{width}}  {_time_indexed(op, subjects, elements)}", flush=True)
            continue
        if not op.kind.is_fused:
            print(f"{op.full_name:{width}}  not timed: a {op.kind.name} op has one form only")
            continue
        arguments = _arguments(op, shape)
        steps = [_step(form, op, arguments) for form in (subjects.fused, subjects.unfused)]
        try:
            turns = [[_seconds(step) for step in steps] for _ in range(_TURNS + 1)][1:]
        except (RuntimeError, ValueError, IndexError) as error:
            print(f"{op.full_name:{width}}  not timed: {error}")
            continue
        fused, unfused = map(statistics.median, zip(*turns, strict=True))
        print(
            f"{op.full_name:{width}}  {fused * 1e3:7.3f} ms  {unfused * 1e3:7.3f} ms  {unfused / fused:5.1f}x",
            flush=True,
        )
    return 0


def _time_indexed(op: Op, subjects: Subjects, elements: int) -> str:
    """It has no unfused form. Every size of a sample grows by one factor, so that they still fit each other."""
    rng, problem = numpy.random.default_rng(0), None
    for sample in samples_of(op, rng):
        arrays = {name: value for name, value in sample.items() if isinstance(value, numpy.ndarray) and value.size}
        try:
            arguments, factor = as_arguments(op, sample, gradsmith.float32), 2
            while factor <= elements and all(v.size * factor**v.ndim <= elements for v in arrays.values()):
                grown = {name: rng.choice(v.ravel(), [n * factor for n in v.shape]) for name, v in arrays.items()}
                larger = as_arguments(op, sample | grown, gradsmith.float32)
                if subjects.work(op, larger) > _MOST_WORK_AN_ELEMENT * elements:
                    break
                arguments, factor = larger, factor * 2
            step = _step(subjects.fused, op, arguments)
            seconds = statistics.median([_seconds(step) for _ in range(_TURNS + 1)][1:])
        except (RuntimeError, ValueError, IndexError) as error:
            problem = error
        else:
            return f"{seconds * 1e3:7.3f} ms  on {', '.join(str(list(x.shape)) for x in tensors_in(arguments))}"
    return f"not timed: {problem}"


def _arguments(op: Op, shape: tuple[int, int]) -> list[Any]:
    rng = numpy.random.default_rng(0)
    sample = samples_of(op, rng)[0]
    large = {
        name: rng.choice(v.ravel(), shape) if isinstance(v, numpy.ndarray) and v.size else v
        for name, v in sample.items()
    }
    return as_arguments(op, large, gradsmith.float32)


def _step(form: Callable[[Op, Sequence[Any]], Any], op: Op, arguments: Sequence[Any]) -> Callable[[], None]:
    inputs = [x for x in tensors_in(arguments) if x.requires_grad]
    grads: list[gradsmith.Tensor] = []

    def step() -> None:
        results = [result for result in tensors_in(form(op, arguments)) if result.requires_grad]
        grads[:] = grads or map(gradsmith.ones_like, results)
        if results:
            gradsmith.autograd.grad(results, inputs, grads, allow_unused=True)

    return step


def _seconds(step: Callable[[], None]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started
