"""An element's result depends neither on where it lies nor on how many threads there are."""

import numpy as np
import pytest
import variations
from agreement import difference, outcome
from gradient_calls import derivatives
from op_table import OPS, PUBLIC, arrays_in, label, map_arrays, over, run, samples, strided

import gradsmith
from gradsmith.compiler.semantics.kinds import POINTWISE

EXACT = (0, 0)


@pytest.fixture
def restore_threads():
    count = gradsmith.get_num_threads()
    yield
    gradsmith.set_num_threads(count)


@over([op for op in OPS if op.kind is POINTWISE and not op.declaration.samples and not op.writes])
def test_an_element_is_the_same_alone_and_anywhere_in_a_vector(op):
    for dtype in ("float32", "float64"):
        wide = variations.resized(op, samples(op)[0], {3: 1, 5: 53})
        sample = map_arrays(variations.in_dtype(wide, dtype), lambda _, array: array[0])
        whole = run(gradsmith, op, sample)
        if isinstance(whole, Exception):
            continue
        assert difference(run(gradsmith, op, sample, strided), whole, EXACT) is None
        for part in (slice(1, None), slice(7, 20), slice(50, None), *range(0, 53, 4)):
            piece = run(gradsmith, op, map_arrays(sample, lambda _, array, part=part: array[part]))
            expected = [each[part] for each in whole] if isinstance(whole, tuple) else whole[part]
            assert difference(piece, expected, EXACT) is None, f"{dtype} {part}"


@pytest.mark.parametrize("name", ["sum", "mean", "softmax", "log_softmax", "logsumexp", "var"])
@pytest.mark.parametrize("width", [5, 37, 2100])
def test_a_row_is_the_same_alone_and_among_others(name, width):
    rows = gradsmith.from_numpy(np.random.default_rng(0).normal(size=(41, width)).astype("float32"))
    function = getattr(gradsmith, name)
    assert difference(gradsmith.stack([function(row, -1) for row in rows]), function(rows, -1), EXACT) is None


def is_worth_threads(op):
    """Pointwise ops with one input share the iterator, and have nothing to sum, so one of them is enough."""
    return len(arrays_in(samples(op)[0])) > (op.kind is POINTWISE and op.name != "exp") and not op.returns_list


@over([op for op in PUBLIC if is_worth_threads(op)])
@pytest.mark.usefixtures("restore_threads")
def test_results_and_gradients_are_the_same_on_any_number_of_threads(op):
    for small in samples(op)[:2]:
        sample = variations.in_dtype(variations.resized(op, small, {3: 521, 4: 67, 5: 263}), "float32")
        found = []
        for threads in (1, 3):
            gradsmith.set_num_threads(threads)
            found.append([run(gradsmith, op, sample), outcome(derivatives, gradsmith, op, sample)])
        assert difference(*found, EXACT) is None, label(sample)
