"""Every op's derivatives: against PyTorch, against finite differences, and fused against op by op."""

import itertools

import numpy as np
import pytest
import torch
import variations
from agreement import TOLERANCES, difference, is_tensor, outcome
from gradient_calls import climb, derivatives, upstream_for
from known_differences import GRADIENTS, THIRD_DERIVATIVES, unexplained
from op_table import (
    OPS,
    PUBLIC,
    arguments_for,
    arrays_in,
    call,
    differentiable_inputs,
    expanded,
    flattened,
    generator_for,
    label,
    map_floats,
    over,
    report,
    run,
    samples,
    strided,
    transposed,
)

import gradsmith
from gradsmith.compiler.samples import Constant

STEP = 1e-6


def flags(library, op, sample):
    """Which results require grad when every input does."""
    arguments = arguments_for(library, op, sample)
    for name in ("self",) if op.name.endswith("_") else ():
        arguments[name] = arguments[name].requires_grad_().clone()
    for x in differentiable_inputs(op, sample, arguments):
        x.requires_grad_()
    return [result.requires_grad for result in flattened([call(library, op, arguments)]) if is_tensor(result)]


def is_differentiable(op):
    found = outcome(flags, gradsmith, op, samples(op)[0])
    return op.has_node or (op in PUBLIC and not isinstance(found, Exception) and any(found))


DIFFERENTIABLE = [op for op in OPS if is_differentiable(op)]
PUBLIC_DIFFERENTIABLE = [op for op in DIFFERENTIABLE if op in PUBLIC]


def compare(op, cases, table=GRADIENTS, **options):
    """Yields a sentence for each sample whose gradients differ, and None for each that has them and agrees."""
    for sample in cases:
        # The tests of values account for a call that fails, or whose results differ.
        forward = run(torch, op, sample)
        if isinstance(forward, Exception) or difference(run(gradsmith, op, sample), forward):
            continue
        ours, theirs = (outcome(derivatives, library, op, sample, **options) for library in (gradsmith, torch))
        # A gradient is no more exact than the narrowest float that it passed through.
        narrow = any(array.dtype == "float32" for array in arrays_in(sample))
        if found := unexplained(table, op, sample, ours, theirs, TOLERANCES["float32"] if narrow else None):
            yield f"{label(sample)}: {found}"
        elif not isinstance(ours, Exception):
            yield None


def report_all(*comparisons):
    for verdicts in map(list, comparisons):
        report(filter(None, verdicts))
        assert verdicts, "no gradient was compared"


def in_float64(cases):
    return [sample for sample in cases if all(array.dtype != "float32" for array in arrays_in(sample))]


@over(PUBLIC)
def test_the_same_results_require_grad(op):
    for sample in samples(op):
        theirs = outcome(flags, torch, op, sample)
        if not isinstance(theirs, Exception):
            assert flags(gradsmith, op, sample) == theirs, label(sample)


@over(PUBLIC_DIFFERENTIABLE)
def test_gradients_in_every_dtype(op):
    report_all(compare(op, [*variations.floats(op), *variations.mixed_dtypes(op), *variations.numbers(op)]))


@over(PUBLIC_DIFFERENTIABLE)
def test_gradients_in_every_shape_and_layout(op):
    cases = in_float64([*variations.empties(op), *variations.dims(op), *variations.large(op)])
    layouts = (strided, transposed) if op.name.endswith("_") else (strided, transposed, expanded)
    report_all(compare(op, [*samples(op), *cases]), *(compare(op, samples(op), layout=each) for each in layouts))


@over(PUBLIC_DIFFERENTIABLE)
def test_gradients_at_special_values(op):
    cases = in_float64(variations.special_values(op))
    report_all(compare(op, cases), compare(op, cases, layout=strided), compare(op, cases, fused=False))


@over(PUBLIC_DIFFERENTIABLE)
def test_second_and_third_derivatives(op):
    report_all(compare(op, samples(op), order=2), compare(op, samples(op), THIRD_DERIVATIVES, order=3))


@over(DIFFERENTIABLE)
def test_fused_and_op_by_op_agree_whichever_inputs_require_grad(op):
    for sample in samples(op):
        full = derivatives(gradsmith, op, sample)
        subsets = [s for count in range(len(full)) for s in itertools.combinations(range(len(full)), count + 1)]
        for subset, fused in itertools.product(subsets, (True, False)):
            part = derivatives(gradsmith, op, sample, subset=subset, fused=fused)
            assert difference(part, [full[i] for i in subset]) is None, f"{label(sample)}, {subset=}, {fused=}"


# A large random triangle is all but singular, and a large determinant overflows. test_linalg.py has their accuracy.
@over([op for op in DIFFERENTIABLE if op.name not in ("_cholesky_solve", "_determinant")])
def test_float32_gradients_follow_float64_around_vector_tails(op):
    in_float32 = [case for case in variations.lengths(op) if any(each.dtype == "float32" for each in arrays_in(case))]
    cases = [case for case in in_float32 if not isinstance(run(gradsmith, op, case), Exception)]
    # Resized at random, a matrix has no Cholesky factor, no square R, or eigenvectors that are ill-conditioned.
    if not cases or op.name in ("_cholesky", "_eigh", "_qr"):
        cases = [variations.in_dtype(case, "float32") for case in samples(op)]
    if op.name == "_log_determinant":  # a larger one is inverted in float32; test_linalg.py has that accuracy
        cases = [case for case in cases if case["self"].shape[-1] <= 64]
    for sample in cases:
        exact = derivatives(gradsmith, op, variations.in_dtype(sample, "float64"), fused=False)
        assert exact
        for ours, expected in zip(derivatives(gradsmith, op, sample), exact, strict=True):
            # A sum's rounding error follows the size of its terms, not of its result.
            scale = max(1, expected.abs().max().item()) if expected.numel() else 1
            assert difference(ours.double(), expected, (0, 1e-5 * scale)) is None, label(sample)


@over([op for op in DIFFERENTIABLE if not op.declaration.surrogate])
def test_each_order_is_the_slope_of_the_one_below(op):
    """Central differences, along one random direction in all the inputs at once."""
    rng, fixed = generator_for(op), op.declaration.non_differentiable
    for sample in [*samples(op), *(case for case in variations.dims(op) if case.get("dim") == [])]:
        if isinstance(run(gradsmith, op, sample), Exception):
            continue
        direction = map_floats(
            sample, lambda name, a: rng.normal(size=a.shape) * (name not in fixed and not isinstance(a, Constant))
        )
        steps = differentiable_inputs(op, sample, direction)

        def height(order, distance, sample=sample, direction=direction):
            moves = iter([array for array in arrays_in(direction) if array.dtype.kind == "f"])
            moved = map_floats(sample, lambda _, array: array + distance * next(moves))
            values = climb(gradsmith, op, moved, order, squared=True)
            weights = upstream_for(gradsmith, values, seed=order)
            return sum((value * weight).sum().item() for value, weight in zip(values, weights, strict=True))

        for order in (1, 2, 3):
            gradients = climb(gradsmith, op, sample, order, squared=True)
            slope = sum(np.sum(g.numpy(force=True) * step) for g, step in zip(gradients, steps, strict=True))
            above, below = height(order - 1, STEP), height(order - 1, -STEP)
            noise = 1e-8 * (1 + abs(above))
            assert slope == pytest.approx((above - below) / (2 * STEP), rel=1e-5, abs=noise), (
                f"{order=} {label(sample)}"
            )
