"""Bad input raises an error that says what was wrong, and never crashes."""

import itertools
import math

import numpy as np
import pytest
from child_process import isolated

import gradsmith
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import samples_of
from gradsmith.compiler.semantics.library import load_library

ERRORS = (RuntimeError, TypeError, ValueError, IndexError, OverflowError, MemoryError)
INTEGERS = (0, -1, -2, 1, 7, 65, 2**40, 2**62, 2**63 - 1, -(2**63), 2**70)
WRONG_TYPES = (None, "text", "\ud800", object(), [None], [[1]], {}, 1.5, True, 1j, gradsmith.float16, np.ones(2))


def hostile_tensors():
    ones = gradsmith.ones
    floats = [ones(shape, dtype=gradsmith.float64) for shape in ((), (0,), (1,), (3, 0), (0, 5), (7, 1, 2), (1,) * 9)]
    floats += [ones(0, 2**45, dtype=gradsmith.float64), ones(2**45, 0, dtype=gradsmith.float64)]
    others = [gradsmith.full((3, 5), value) for value in (True, -(2**63), 2**62, math.nan)]
    return [*(tensor.requires_grad_() for tensor in floats), *others]


def hostile_values(kind):
    lists = [[], *([n] for n in INTEGERS), *([n, n] for n in INTEGERS), [0, 2**62, 2**62], [1] * 70, [*range(70)]]
    return {
        Type.TENSOR: [*hostile_tensors(), 2, 0.5],
        Type.TENSORS: [[], *([t] for t in hostile_tensors()), *([t] * 70 for t in hostile_tensors())],
        Type.INTS: lists,
        Type.DTYPE: [gradsmith.bool, gradsmith.uint8, gradsmith.int64],
    }.get(kind, [*INTEGERS, math.nan, math.inf, -1e300])


def as_tensors(value):
    if isinstance(value, list):
        return [as_tensors(item) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    return gradsmith.tensor(np.asarray(value), requires_grad=value.dtype.kind == "f").clone()


def attempt(op, sample, changes):
    arguments = {name: as_tensors(value) for name, value in sample.items()}
    for parameter in op.signature.parameters:
        if parameter.type is Type.DTYPE and arguments[parameter.name]:
            arguments[parameter.name] = getattr(gradsmith, arguments[parameter.name])
    try:
        results = getattr(gradsmith._ops, op.name)(**arguments | changes)
        for result in results if isinstance(results, tuple) else [results]:
            if isinstance(result, gradsmith.Tensor) and result.numel() < 10_000:
                total = result.sum()
                if total.requires_grad:
                    total.backward(retain_graph=True)
    except ERRORS:
        pass


@isolated
def test_no_argument_of_any_op_crashes():
    rng = np.random.default_rng(0)
    hostile = {kind: hostile_values(kind) for kind in Type}
    for op in load_library(None).ops.values():
        print(op.full_name, flush=True)
        parameters = op.signature.parameters
        for sample in samples_of(op, rng)[:2]:
            for parameter in parameters:
                for value in (*hostile[parameter.type], *WRONG_TYPES):
                    attempt(op, sample, {parameter.name: value})
            for pair in itertools.islice(itertools.combinations(parameters, 2), 6):
                for _ in range(15):
                    attempt(op, sample, {p.name: hostile[p.type][rng.integers(len(hostile[p.type]))] for p in pair})


@isolated
def test_data_that_contains_itself_or_changes_while_it_is_read_raises():
    class Shrinks:
        def __index__(self):
            sizes.clear()
            return 2

    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="too many dimensions"):
        gradsmith.tensor(endless)
    sizes = [Shrinks(), 3, 4]
    assert gradsmith.ones(sizes).shape == (2, 3, 4)
    sizes.extend([Shrinks(), 3, 4])
    with pytest.raises(ERRORS):
        gradsmith.tensor(sizes)
    with pytest.raises(ERRORS):
        gradsmith.ones(2)[(None,) * 100]


@pytest.mark.parametrize("name", ["add", "maximum", "eq", "mm", "matmul", "dot", "cat", "copy_"])
def test_a_shape_mismatch_names_the_op_and_both_operands(name):
    a, b = gradsmith.ones(2, 3), gradsmith.ones(4, 5)
    with pytest.raises(RuntimeError, match=name + r": .*float32 \[2, 3\].*float32 \[4, 5\]"):
        gradsmith.cat([a, b]) if name == "cat" else getattr(a, name)(b)


@pytest.mark.parametrize("name", ["mm", "matmul", "isclose", "add_"])
def test_a_dtype_mismatch_names_the_op_and_both_operands(name):
    a, b = gradsmith.ones(2, 2, dtype=gradsmith.int64), gradsmith.ones(2, 2, dtype=gradsmith.float64)
    with pytest.raises(RuntimeError, match=name + r": .*int64 \[2, 2\].*float64 \[2, 2\]"):
        getattr(a, name)(b)


@pytest.mark.parametrize("keyword", ["out", "layout", "memory_format", "names"])
def test_an_unsupported_argument_is_not_ignored(keyword):
    with pytest.raises(TypeError, match=keyword):
        gradsmith.zeros(2, **{keyword: True})


def test_pinned_memory_is_given_or_refused():
    if gradsmith.cuda.is_available():
        assert gradsmith.zeros(2, pin_memory=True).is_pinned()
    else:
        with pytest.raises(RuntimeError, match="cannot use 'cuda'"):
            gradsmith.zeros(2, pin_memory=True)


def test_a_tensor_that_requires_grad_never_passes_for_a_number():
    with pytest.raises(TypeError):
        gradsmith.ones(2).add(1, alpha=gradsmith.tensor(2.0, requires_grad=True))
