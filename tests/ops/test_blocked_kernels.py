"""Kernels that work in blocks, at sizes round the blocks' edges."""

import itertools

import numpy as np
import pytest
import torch
from agreement import DTYPES, difference
from numpy.testing import assert_array_equal

import gradsmith


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
def test_transposed_copies_in_both_directions(dtype):
    for rows, columns in itertools.product((3, 4, 7, 8, 9, 17, 129, 260), repeat=2):
        array = np.arange(rows * columns).astype(dtype).reshape(rows, columns)
        assert_array_equal(gradsmith.from_numpy(array).t().contiguous().numpy(), array.T)
        frame = np.zeros((columns + 2, rows + 2), dtype)
        gradsmith.from_numpy(frame)[1:-1, 1:-1].t().add_(gradsmith.from_numpy(array))
        assert_array_equal(frame, np.pad(array.T, 1))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["max", "min"])
def test_the_first_extreme_or_nan_wins(name, dtype):
    rng = np.random.default_rng(0)
    for shape, dim in itertools.product(((40, 127), (40, 128), (30, 531), (3, 50, 7), (5, 1030)), (0, 1)):
        array = rng.integers(0, 40, shape).astype(dtype)
        if dtype.startswith("float"):
            array[rng.random(shape) < 1 / shape[dim]] = np.nan
        ours, theirs = (getattr(library.from_numpy(array), name)(dim) for library in (gradsmith, torch))
        assert difference(ours, theirs) is None
