"""Every public op gives PyTorch's values, dtypes, shapes and exception types."""

import itertools

import numpy as np
import torch
import variations
from agreement import is_tensor, outcome
from known_differences import LAYOUTS, VALUES, unexplained
from op_table import (
    PUBLIC,
    arguments_for,
    call,
    contiguous,
    expanded,
    flattened,
    label,
    over,
    reference_of,
    report,
    run,
    samples,
    strided,
    transposed,
)

import gradsmith


def compare(op, cases, layout=contiguous):
    for sample in cases:
        ours, theirs = run(gradsmith, op, sample, layout), run(torch, op, sample, layout)
        if found := unexplained(VALUES, op, sample, ours, theirs):
            yield f"{layout.__name__} {label(sample)}: {found}"


@over(PUBLIC)
def test_has_a_reference_that_takes_its_samples(op):
    assert reference_of(op) is not None, f"PyTorch has no '{op.name}'; add its counterpart to op_table.REFERENCES"
    for sample in samples(op):
        results = [run(torch, op, variations.in_dtype(sample, dtype)) for dtype in ("float64", "int64")]
        assert not all(isinstance(result, Exception) for result in results), f"{label(sample)}: {results[0]}"


@over(PUBLIC)
def test_every_dtype_and_mixture(op):
    report(compare(op, [*variations.dtypes(op), *variations.mixed_dtypes(op), *variations.numbers(op)]))


@over(PUBLIC)
def test_special_values(op):
    """PyTorch runs its vector kernel on contiguous inputs, and its scalar one on strided inputs."""
    cases = [*variations.special_values(op), *variations.extreme_integers(op)]
    report(problem for layout in (contiguous, strided) for problem in compare(op, cases, layout))


@over(PUBLIC)
def test_shapes_from_empty_to_large(op):
    makers = (variations.empties, variations.dims, variations.lengths, variations.large)
    report(compare(op, (sample for make in makers for sample in make(op))))


@over(PUBLIC)
def test_inputs_that_are_not_contiguous(op):
    cases = [*variations.floats(op), variations.in_dtype(samples(op)[0], "int64")]
    cases.append(variations.resized(op, samples(op)[0], {3: 67, 5: 131}))
    layouts = (strided, transposed) if op.name.endswith("_") else (strided, transposed, expanded)
    report(problem for layout in layouts for problem in compare(op, cases, layout))


def memory_facts(library, op, sample, layout):
    """For each result, which inputs it shares memory with, and whether it is contiguous; and whether inputs changed."""
    arguments = arguments_for(library, op, sample, layout)
    inputs = [value.numpy() for value in flattened(arguments.values()) if is_tensor(value)]
    before = [array.copy() for array in inputs]
    results = [result for result in flattened([call(library, op, arguments)]) if is_tensor(result)]
    return (
        [[np.shares_memory(result.numpy(), array) for array in inputs] for result in results],
        [result.is_contiguous() for result in results if op.full_name not in LAYOUTS],
        [np.array_equal(old, new) for old, new in zip(before, inputs, strict=True)],
    )


@over(PUBLIC)
def test_results_share_and_lie_in_memory_as_in_pytorch(op):
    for sample, layout in itertools.product(samples(op), (contiguous, transposed)):
        theirs = outcome(memory_facts, torch, op, sample, layout)
        if not isinstance(theirs, Exception):
            assert memory_facts(gradsmith, op, sample, layout) == theirs, label(sample)
