"""The dtype of a result, and what becomes of a number that does not fit it."""

import itertools
import math

import numpy as np
import pytest
import torch
from agreement import DTYPES, assert_agree, difference

import gradsmith

NUMBERS = (True, 2, 2.5, np.float64(2.5), np.int64(2))


def operands(library):
    return [*(library.ones(shape, dtype=getattr(library, dtype)) for dtype in DTYPES for shape in ((2,), ())), *NUMBERS]


def test_every_pair_of_operands():
    ours, theirs = (itertools.product(operands(library), repeat=2) for library in (gradsmith, torch))
    for pair, reference in zip(ours, theirs, strict=True):
        for name in ("result_type", "mul", "div"):
            assert difference(getattr(gradsmith, name)(*pair), getattr(torch, name)(*reference)) is None, (name, pair)


def test_three_operands_of_different_ranks():
    ours, theirs = (itertools.product(operands(library)[2:12], repeat=3) for library in (gradsmith, torch))
    for three, reference in zip(ours, theirs, strict=True):
        assert difference(gradsmith.addcmul(*three), torch.addcmul(*reference)) is None, three


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(DTYPES, 2)))
def test_conversion(source, target):
    values = np.array([0, 1, 0.5, 2.9, 127, 255, 256, 2**24 + 1, -1, -2.9] * 2).astype(
        "int64" if "int" in source else source
    )
    assert_agree(lambda library: library.from_numpy(values.astype(source)).to(getattr(library, target)), (0, 0))


def test_the_default_dtype_decides_what_a_float_is():
    def program(library):
        library.set_default_dtype(library.float64)
        try:
            whole = library.arange(3)
            return whole / 2, whole * 0.1, whole.exp(), library.tensor([0.1]), library.zeros(1), library.Tensor([0.1])
        finally:
            library.set_default_dtype(library.float32)

    assert_agree(program)


CALLS = {
    "clamp": lambda x, mask, number: x.clamp(0, number),
    "clamp_min": lambda x, mask, number: x.clamp_min(number),
    "clamp_max": lambda x, mask, number: x.clamp_max(number),
    "where": lambda x, mask, number: x.where(mask, number),
    "masked_fill": lambda x, mask, number: x.masked_fill(mask, number),
    "masked_fill a tensor": lambda x, mask, number: x.masked_fill(mask, x.long().new_full((), number)),
    "alpha": lambda x, mask, number: x.add(x, alpha=number),
    "fill_": lambda x, mask, number: x.fill_(number),
    "wrapping sum": lambda x, mask, number: x + number,
    "quotient": lambda x, mask, number: x / number,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("dtype", "number"), [("uint8", 255), ("uint8", 300), ("int32", 2**31 - 1), ("int32", 2**40)])
def test_a_number_too_large_for_the_dtype_wraps_only_in_arithmetic(name, dtype, number):
    def program(library):
        x = library.ones(2, dtype=getattr(library, dtype))
        return CALLS[name](x, library.tensor([True, False]), number)

    assert_agree(program)


def test_an_infinity_cannot_fill_integers():
    with pytest.raises(RuntimeError, match="overflow"):
        gradsmith.arange(2).masked_fill(gradsmith.tensor([True, False]), -math.inf)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "uint8", "int32", "int64"])
def test_ranges(name):
    def program(library):
        info = (library.finfo if "float" in name else library.iinfo)(getattr(library, name))
        return [getattr(info, fact, None) for fact in ("bits", "min", "max", "eps", "tiny", "resolution", "dtype")]

    assert_agree(program)
