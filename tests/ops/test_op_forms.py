"""An op's function, method, alias, operator and in-place forms are all there, and do what PyTorch's do."""

import operator

import numpy as np
import pytest
import torch
import variations
from agreement import DTYPES, difference, outcome
from gradient_calls import derivatives
from known_differences import KEYWORDS, OPERATOR_ERRORS, unexplained
from op_table import LIBRARY, REFERENCES, arguments_for, call, label, report, run, samples, strided

import gradsmith
from gradsmith.compiler.emit.bindings import bindings_of

BINDINGS = [binding for binding in bindings_of(LIBRARY) if binding.is_public or binding.is_method]
IN_PLACE = [binding for binding in BINDINGS if binding.in_place]
OPERATORS = sorted({name for binding in BINDINGS for name in binding.operator_stubs})


def over(bindings):
    return pytest.mark.parametrize("binding", bindings, ids=lambda binding: binding.name)


def method(name):
    def call_method(*args, **keywords):
        receiver, rest = (args[1], (args[0], *args[2:])) if name == "where" else (args[0], args[1:])
        return getattr(receiver, name)(*rest, **keywords)

    return call_method


def takes_a_receiver(sample):
    return isinstance(sample.get("self"), np.ndarray)


@over([binding for binding in BINDINGS if not binding.in_place])
def test_each_name_is_pytorchs_and_reaches_its_op(binding):
    assert not binding.is_public or hasattr(torch, binding.name)
    assert not binding.is_method or hasattr(torch.Tensor, binding.name)
    for op in binding.overloads:
        for sample in samples(op):
            forms = [getattr(gradsmith, binding.name)] if binding.is_public else []
            forms += [method(binding.name)] if binding.is_method and takes_a_receiver(sample) else []
            for form in forms:
                result = outcome(call, gradsmith, op, arguments_for(gradsmith, op, sample), form)
                assert difference(result, run(gradsmith, op, sample), (0, 0)) is None, label(sample)


@over([binding for binding in BINDINGS if binding.is_public and binding.name not in REFERENCES])
def test_arguments_have_pytorchs_names_and_defaults(binding):
    def by_keyword(library, op, sample):
        arguments = arguments_for(library, op, sample)
        wanted = [p.name for p in op.signature.parameters if not p.has_default or sample[p.name] is not p.default]
        keywords = {"input" if n == "self" and takes_a_receiver(sample) else n: arguments[n] for n in wanted}
        (torch.default_generator if library is torch else gradsmith).manual_seed(7)
        result = getattr(library, binding.name)(**keywords)
        return result.zero_() if op.name.startswith("empty") else result

    for op in binding.overloads:
        for sample in samples(op):
            ours, theirs = (outcome(by_keyword, library, op, sample) for library in (gradsmith, torch))
            assert unexplained(KEYWORDS, op, sample, ours, theirs) is None, label(sample)


def in_place(library, binding, op, sample, layout):
    arguments = arguments_for(library, op, sample, layout)
    version = arguments["self"]._version
    assert call(library, op, arguments, method(binding.name)) is arguments["self"]
    assert arguments["self"]._version > version
    return arguments["self"]


@over(IN_PLACE)
def test_in_place_form_writes_what_the_op_returns_or_refuses(binding):
    for op in binding.overloads:
        cases = [*variations.dtypes(op), *variations.mixed_dtypes(op), *variations.numbers(op)]
        cases.append(variations.resized(op, samples(op)[0], {3: 67, 5: 131}))
        for sample in filter(takes_a_receiver, cases):
            expected = run(gradsmith, op, sample)
            ours = outcome(in_place, gradsmith, binding, op, sample, strided)
            target = torch.from_numpy(np.array(sample["self"]))
            if isinstance(expected, Exception):
                assert type(ours) is type(expected), label(sample)
            elif expected.shape == target.shape and torch.can_cast(torch.tensor(expected.numpy()).dtype, target.dtype):
                assert difference(ours, torch.tensor(expected.numpy()).to(target.dtype), (0, 0)) is None, label(sample)
            else:
                assert type(ours) is RuntimeError, label(sample)


@over(IN_PLACE)
@pytest.mark.parametrize("order", [1, 2])
def test_in_place_form_has_the_ops_gradients(binding, order):
    for op in binding.overloads:
        for sample in filter(takes_a_receiver, samples(op)):
            result = run(gradsmith, op, sample)
            if op.has_node and not isinstance(result, Exception) and result.shape == sample["self"].shape:
                ours = derivatives(gradsmith, op, sample, order, function=method(binding.name))
                assert difference(ours, derivatives(gradsmith, op, sample, order)) is None, label(sample)


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name):
    reflected = not hasattr(operator, name)
    function = getattr(operator, f"__{name[3:]}" if reflected else name)
    left, right = np.array([[1.0, 2.5], [3.0, 0.5]]), np.array([2.0, 1.0])

    def apply(library, dtype, other):
        x = library.from_numpy(variations.convert(left, dtype))
        other = library.from_numpy(other.copy()) if isinstance(other, np.ndarray) else other
        if name in ("__neg__", "__pos__", "__abs__", "__invert__"):
            return function(x)
        result = function(other, x) if reflected else function(x, other)
        return result, result is x

    problems = []
    for dtype in DTYPES[1:]:
        for other in (2, 1.5, np.float64(2), np.int64(2), variations.convert(right, dtype)):
            ours, theirs = (outcome(apply, library, dtype, other) for library in (gradsmith, torch))
            if not (isinstance(theirs, TypeError) and type(ours) is OPERATOR_ERRORS.get(name)):
                problems.append((found := difference(ours, theirs)) and f"{dtype} with {other!r}: {found}")
    report(problems)
