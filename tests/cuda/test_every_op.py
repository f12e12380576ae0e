"""Every op gives on the card what it gives on the CPU, which the op tests compare with PyTorch."""

import itertools

import numpy as np
import variations
from agreement import TOLERANCES, difference, is_tensor, mismatches, outcome
from gradient_calls import derivatives
from on_device import CUDA, run_on_device, settled
from op_table import (
    OPS,
    api,
    arrays_in,
    contiguous,
    expanded,
    flattened,
    label,
    over,
    report,
    run,
    samples,
    strided,
    transposed,
)

import gradsmith
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.semantics.kinds import REDUCTION, ROWWISE


def is_random(op):
    return bool(variations.named(op, Type.GENERATOR))


def layouts_for(op):
    return (strided, transposed) if op.name.endswith("_") or op.writes else (strided, transposed, expanded)


def is_a_late_index_error(ours, expected):
    """On the card a stray index is always an IndexError. On the CPU, as in PyTorch, gather's is a RuntimeError."""
    return type(ours) is IndexError and "A CUDA kernel found" in str(ours) and type(expected) is RuntimeError


def won_by_another_write(op, sample, layout, ours):
    """Of several values that a scatter assigns to one place, the CPU keeps the last, and a card may keep any one.

    So the CPU is asked again with each value last. These are the elements where the card has one of its answers.
    """
    if not ({"dim", "index", "src"} <= sample.keys() and is_tensor(ours) and np.ndim(sample["index"])):
        return False
    index, dim = sample["index"], sample["dim"]
    used = {"index": index, "src": sample["src"][tuple(map(slice, index.shape))]}
    turned = ({name: np.roll(a, turn, dim) for name, a in used.items()} for turn in range(1, index.shape[dim]))
    answers = (run(gradsmith, op, sample | each, layout).numpy() for each in turned)
    return np.any([~mismatches(ours.numpy(force=True), answer) for answer in answers], axis=0)


def value_problems(op, cases, layout=contiguous):
    for sample in cases:
        ours, expected = run_on_device(op, sample, layout), run(gradsmith, op, sample, layout)
        if is_a_late_index_error(ours, expected):
            continue
        found = difference(ours, expected, ignored=is_random(op))
        if found and is_tensor(expected):
            found = difference(ours, expected, ignored=won_by_another_write(op, sample, layout, ours))
        if found:
            yield f"{layout.__name__} {label(sample)}: {found}"
        elif not all(result.is_cuda for result in flattened([ours]) if is_tensor(result)):
            yield f"{label(sample)}: a result is on the CPU"


def gradient_problems(op, cases, **options):
    for sample in () if is_random(op) else cases:
        expected = outcome(derivatives, gradsmith, op, sample, **options)
        narrow = any(array.dtype == "float32" for array in arrays_in(sample))
        ours = settled(derivatives, CUDA, op, sample, **options)
        if is_a_late_index_error(ours, expected):
            continue
        if found := difference(ours, expected, TOLERANCES["float32"] if narrow else None):
            yield f"gradient {options} {label(sample)}: {found}"


def has_tensors(op):
    return "factory" in api(op) or any(parameter.type.holds_tensors for parameter in op.signature.parameters)


def is_callable(op):
    """A few private ops take only what the core or another op makes for them."""
    return api(op) or op.has_node or op.kind.is_fused


@over([op for op in OPS if is_callable(op) and has_tensors(op)])
def test_agrees_with_the_cpu_in_value_and_gradient(op):
    usual = samples(op)
    cases = [*variations.dtypes(op), *variations.numbers(op), *variations.empties(op), *variations.dims(op)]
    cases += [*itertools.islice(variations.mixed_dtypes(op), 0, None, 7), *variations.special_values(op)]
    cases += [*variations.extreme_integers(op), *itertools.islice(variations.lengths(op), 0, None, 4)]
    problems = [*value_problems(op, cases)]
    for layout in layouts_for(op):
        problems += value_problems(op, usual, layout)
    if arrays_in(usual[0]):
        problems += gradient_problems(op, [*variations.floats(op), *variations.empties(op)])
        problems += gradient_problems(op, usual[:2], layout=strided)
        problems += gradient_problems(op, usual[:2], order=2)
    report(problems)


@over([op for op in OPS if api(op) and op.kind in (ROWWISE, REDUCTION)] + [o for o in OPS if o.name == "mul"])
def test_agrees_with_the_cpu_over_many_blocks(op):
    """A warp or a block for each row, two stages for a reduction, and vector loads with a few elements left over."""
    shapes = ((3, 9001), (1301, 3), (67, 131))
    cases = [variations.resized(op, samples(op)[0], {3: rows, 5: width}) for rows, width in shapes]
    cases += [variations.resized(op, sample, {3: 67, 5: 131}) for sample in samples(op)[1:]]
    report([*value_problems(op, cases), *gradient_problems(op, cases[:3])])
