"""On the meta device every op gives the CPU's shapes, dtypes and strides, and refuses what the CPU refuses.

A meta tensor's address is one that nothing can be read from, so an op that touched an element outside a launch would
end these tests with a crash.
"""

import itertools

import op_db
import pytest
import variations
from agreement import describe, is_tensor, outcome
from op_db_layouts import calls
from op_table import (
    OPS,
    arguments_for,
    call,
    contiguous,
    differentiable_inputs,
    flattened,
    label,
    over,
    report,
    samples,
    transposed,
)

import gradsmith

# Their results, or their results' sizes, are decided by the elements' values.
NEED_VALUES = {"nonzero", "equal", "allclose", "_only_element", "_runs"}
SOME_SAMPLES_NEED_VALUES = {
    "always": "nonzero argwhere equal allclose item masked_select unique unique_consecutive bincount to cpu to_sparse",
    "given a mask": "__getitem__ index_put",
    "given a size or a number as a tensor": "linspace logspace narrow tensor_split repeat_interleave",
    "with no number of classes": "one_hot",
}


def on_meta(value):
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(on_meta, value))
    if isinstance(value, dict):
        return {key: "meta" if key == "device" and item else on_meta(item) for key, item in value.items()}
    if not is_tensor(value):
        return value
    twin = value._whole_storage().to("meta").as_strided(value.shape, value.stride(), value.storage_offset())
    return twin.detach().requires_grad_(value.requires_grad)


def forms(value):
    if isinstance(value, list | tuple):
        return [forms(item) for item in value]
    if is_tensor(value):
        strides = [stride for stride, size in zip(value.stride(), value.shape, strict=True) if size > 1]
        return tuple(value.shape), value.dtype, strides if value.numel() else [], value.requires_grad
    return type(value) if isinstance(value, Exception) else value


def with_gradients(results, inputs):
    outputs = [each for each in flattened([results]) if is_tensor(each) and each.requires_grad]
    if not outputs or not inputs:
        return results, None
    upstream = [gradsmith.ones(each.shape, dtype=each.dtype, device=each.device) for each in outputs]
    return results, outcome(gradsmith.autograd.grad, outputs, inputs, upstream, allow_unused=True)


def run(op, sample, layout, device):
    arguments = arguments_for(gradsmith, op, sample, layout)
    arguments = on_meta(arguments) if device == "meta" else arguments
    inputs = [] if op.writes else [x.requires_grad_() for x in differentiable_inputs(op, sample, arguments)]
    with gradsmith.device(device):
        return with_gradients(call(gradsmith, op, arguments), inputs)


def is_about_values(error):
    phrases = ("out of bounds", "ZeroDivisionError", "negative integer powers", "window lies", "window must lie")
    phrases += ("depends on the phase",)
    return any(phrase in str(error) for phrase in phrases)


@over([op for op in OPS if op.name not in (*NEED_VALUES, "_device_number", "_is_meta")])
def test_the_tables_samples(op):
    cases = [*samples(op), *variations.dtypes(op), *variations.empties(op), *variations.dims(op)]
    problems = []
    for sample, layout in itertools.product(cases, (contiguous, transposed)):
        expected, found = (outcome(run, op, sample, layout, device) for device in ("cpu", "meta"))
        if forms(found) != forms(expected) and not is_about_values(expected):
            problems.append(f"{label(sample)}: {found!r}, not {forms(expected)} {expected!s:.80}")
    report(problems)
    assert cases


def outcomes(function, args, keywords):
    inputs = [each.requires_grad_() for each in op_db.tensors_in(args[:1]) if each.is_floating_point()]
    return with_gradients(function(*args, **keywords), inputs)


@pytest.mark.xdist_group("op_db")
@pytest.mark.layouts_only
def test_pytorchs_samples():
    """The CPU's side runs with meta as the default device, which no op that is given a tensor may notice."""
    compared, problems = 0, {}
    for entry in op_db.entries():
        function = op_db.counterpart(entry)
        may_need_values = entry.name.rpartition(".")[2] in " ".join(SOME_SAMPLES_NEED_VALUES.values()).split()
        for order, *given in calls(entry) if function else ():
            if order not in ("as drawn", "reversed") or isinstance(
                args := outcome(op_db.translate, given, {}), Exception
            ):
                continue
            twins, fresh = on_meta(args), op_db.translate(given, {})
            expected = outcome(outcomes, function, *args)
            with gradsmith.device("meta"):
                found, beside = outcome(outcomes, function, *twins), outcome(outcomes, function, *fresh)
            compared += 1
            is_refused = may_need_values and isinstance(found, RuntimeError) and "meta" in str(found)
            if forms(found) != forms(expected) and not is_about_values(expected) and not is_refused:
                problems[entry.full_name] = f"{describe(given[0])}: {found!r:.200}, not {forms(expected)}"
            elif op_db.tensors_in(args) and any(each.is_meta for each in op_db.tensors_in(beside)):
                problems[entry.full_name] = "it follows the default device"
            elif forms(beside) != forms(expected):
                problems[entry.full_name] = f"beside a default device: {beside!r:.200}"
    report(f"{name}: {problem}" for name, problem in problems.items())
    assert compared > 5000
