"""Every built-in op that a composite can call means the same under `load_ops` and `load_torch_ops`.

The entries are made from the table of ops, so a new op is tested without a new test.
"""

import re

import numpy as np
import pytest
import torch
from agreement import TOLERANCES, difference, outcome

import gradsmith
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import Constant, samples_of, takes_real_samples
from gradsmith.compiler.semantics.library import load_library

pytestmark = pytest.mark.xdist_group("both loaders")

OPS = [op for op in load_library(None).ops.values() if not op.name.startswith("_") and takes_real_samples(op)]

# PyTorch's float64 gradients of these have only float32's accuracy: its 1/6 is a float, and its series is short.
ROUGH_IN_PYTORCH = ("hardsigmoid", "digamma")
NUMBERS = {"whole": "2", "fraction": "0.3"}


def forms_of(op):
    """The parameters that each of an op's entries takes: all of them, only those that have no default, and all but a
    last tensor, for which it passes a number."""
    every = [p for p in op.signature.parameters if p.type is not Type.GENERATOR]
    needed = [p for p in every if not p.has_default]
    forms = {"every": every} | ({"needed": needed} if needed != every else {})
    needs_one_dtype = op.name == "isclose"
    if op.kind.is_fused and len(needed) > 1 and needed[-1].type is Type.TENSOR and not needs_one_dtype:
        forms |= dict.fromkeys(NUMBERS, needed[:-1])
    return forms


def entry_name(op, form):
    return f"{form}_{op.full_name.replace('.', '_')}"


def entry(op, form, parameters):
    declared, passed = [], []
    for position, p in enumerate(parameters):
        declared.append(f"{p.type.value}{'?' * p.optional} a{position}")
        value = f"clone(a{position})" if position == 0 and op.name.endswith("_") else f"a{position}"
        passed.append(f"{p.name}={value}" if p.keyword_only else value)
    passed += [NUMBERS[form]] if form in NUMBERS else []
    results = re.sub(r"\(a!?\)", "", op.signature.text.rpartition("->")[2])
    return (
        f"- name: {entry_name(op, form)}({', '.join(declared)}) ->{results}\n"
        f"  kind: composite\n  forward: {op.name}({', '.join(passed)})\n"
    )


@pytest.fixture(scope="module")
def loaded(op_file):
    path = op_file("".join(entry(op, *form) for op in OPS for form in forms_of(op).items()))
    return {gradsmith: gradsmith.load_ops(path), torch: gradsmith.load_torch_ops(path)}


def results_and_gradients(library, function, op, parameters, sample, dtype):
    inputs = []

    def convert(parameter, value):
        if isinstance(value, list) and parameter.type is Type.TENSORS:
            return [convert(parameter, item) for item in value]
        if not isinstance(value, np.ndarray):
            return getattr(library, value) if parameter.type is Type.DTYPE and value else value
        tensor = library.tensor(
            np.array(value * 3, dtype)
            if value.dtype.kind == "f" and dtype == "int64"
            else np.array(value, dtype if value.dtype.kind == "f" else None)
        )
        if (
            tensor.is_floating_point()
            and not isinstance(value, Constant)
            and parameter.name not in op.declaration.non_differentiable
        ):
            inputs.append(tensor.requires_grad_())
        return tensor

    arguments = [convert(p, sample[p.name]) for p in parameters]
    library.manual_seed(7)
    results = function(*arguments)
    results = list(results) if isinstance(results, tuple | list) else [results]
    if "empty" in op.name:
        return [results[0].detach().zero_()]
    live = [result for result in results if getattr(result, "requires_grad", False)]
    rng = np.random.default_rng(0)
    weights = [library.tensor(rng.normal(size=tuple(result.shape)), dtype=result.dtype) for result in live]
    if not live:
        return [*results, *(library.zeros_like(x) for x in inputs)]
    return [*results, *library.autograd.grad(live, inputs, weights, materialize_grads=True)]


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_values_dtypes_and_gradients_agree(loaded, op):
    problems, compared = [], 0
    for form, parameters in forms_of(op).items():
        for sample in samples_of(op, np.random.default_rng(0)):
            for dtype in ("float64", "float32", "int64"):
                ours, theirs = (
                    outcome(
                        results_and_gradients,
                        library,
                        getattr(ops, entry_name(op, form)),
                        op,
                        parameters,
                        sample,
                        dtype,
                    )
                    for library, ops in loaded.items()
                )
                if isinstance(ours, Exception) and isinstance(theirs, Exception):
                    continue
                compared += 1
                if found := difference(ours, theirs, TOLERANCES["float32"] if op.name in ROUGH_IN_PYTORCH else None):
                    problems.append(f"{form}, {dtype}: {found}")
    assert compared and not problems, "\n".join(dict.fromkeys(problems))
