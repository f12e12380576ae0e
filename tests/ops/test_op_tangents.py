"""Every differentiable op has forward mode, and it agrees with finite differences."""

import numpy as np
from gradient_calls import results_of, upstream_for
from numpy.testing import assert_allclose
from op_table import arguments_for, contiguous, differentiable_inputs, label, over, samples, strided
from test_op_gradients import DIFFERENTIABLE, STEP

import gradsmith
from gradsmith.autograd import forward_ad


def results_with(op, sample, layout, change):
    """The results, when each differentiable input `x` is replaced by `change(x, direction)`."""
    arguments = arguments_for(gradsmith, op, sample, layout)
    inputs = differentiable_inputs(op, sample, arguments)
    changed = {id(x): change(x, v) for x, v in zip(inputs, upstream_for(gradsmith, inputs, 0, layout), strict=True)}
    for name, value in arguments.items():
        arguments[name] = (
            [changed.get(id(x), x) for x in value] if isinstance(value, list) else changed.get(id(value), value)
        )
    return results_of(gradsmith, op, arguments)


@over([op for op in DIFFERENTIABLE if not op.declaration.surrogate])
def test_tangents_agree_with_finite_differences(op):
    compared = 0
    for index, sample in enumerate(samples(op)):
        layout = (contiguous, strided)[index % 2]
        try:
            above, below = (results_with(op, sample, layout, lambda x, v, h=h: x + h * v) for h in (STEP, -STEP))
        except RuntimeError:
            continue  # a made-up sample that breaks one of the op's requirements
        with forward_ad.dual_level():
            duals = results_with(op, sample, layout, forward_ad.make_dual)
            tangents = [forward_ad.unpack_dual(dual).tangent for dual in duals]
        for tangent, high, low in zip(tangents, above, below, strict=True):
            slope = ((high - low) / (2 * STEP)).numpy()
            found = np.zeros_like(slope) if tangent is None else tangent.numpy()
            finite = np.isfinite(slope)
            assert_allclose(found[finite], slope[finite], rtol=1e-5, atol=1e-6, err_msg=label(sample))
            compared += tangent is not None
    assert compared
