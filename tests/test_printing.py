"""A tensor prints exactly as it does in PyTorch."""

import math

import numpy as np
import pytest
import torch

import gradsmith

NAN, INF = math.nan, math.inf
VALUES = {
    "scalar": np.float32(1.5),
    "whole scalar": np.float32(-3),
    "zero": np.float32(0),
    "whole": np.float32([1, -20, 300]),
    "zeros": np.float32([0, -0.0]),
    "fractions": np.float32([[0.5, -1.25], [100.125, 0]]),
    "tiny": np.float32([1e-5, 2e-5]),
    "huge": np.float32([1e9, 2e9]),
    "wide range": np.float32([1, 0, -1001]),
    "three-digit exponents": np.float64([1e-300, 1, 1e300]),
    "only non-finite": np.float32([NAN, INF, -INF]),
    "non-finite among whole": np.float32([NAN, 1, -INF]),
    "non-finite among fractions": np.float32([NAN, 0.5, INF]),
    "non-finite among scientific": np.float32([NAN, 1e-9, -INF]),
    "int64": np.int64([[1, -200], [2**62, 4]]),
    "int32": np.int32([1, -2]),
    "uint8": np.uint8([0, 255]),
    "bool": np.array([[True, False]]),
    "empty": np.zeros(0, np.float32),
    "empty matrix": np.zeros((2, 0, 3), np.float64),
    "empty int64": np.zeros(0, np.int64),
    "empty bool": np.zeros((0, 2), bool),
    "wrapped": np.linspace(-1, 1, 50, dtype=np.float32),
    "wrapped zeros": np.zeros((2, 60), np.float32),
    "four dimensions": np.arange(24).reshape(2, 2, 3, 2),
    "at the threshold": np.arange(1000),
    "long": np.arange(1001),
    "long in one dimension": np.linspace(0, 5, 1200).reshape(2, 100, 6),
    "long in all dimensions": np.linspace(-5, 5, 1331, dtype=np.float32).reshape(11, 11, 11),
    "hidden outlier": np.float32([1] * 600 + [1e-20] + [2] * 600),
}
OPTIONS = [
    {},
    {"precision": 0},
    {"precision": 9, "linewidth": 30},
    {"threshold": 0, "edgeitems": 1},
    {"threshold": 3, "edgeitems": 0},
    {"sci_mode": True},
    {"sci_mode": False},
    {"profile": "short"},
    {"profile": "full", "linewidth": 200},
]


@pytest.fixture(autouse=True)
def default_options():
    yield
    for library in (gradsmith, torch):
        library.set_printoptions(profile="default")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_values_print_as_in_pytorch(options):
    gradsmith.set_printoptions(**options)
    torch.set_printoptions(**options)
    for name, values in VALUES.items():
        array = np.array(values)
        assert repr(gradsmith.from_numpy(array)) == repr(torch.from_numpy(array)), name


def test_dtype_and_autograd_notes_wrap_as_in_pytorch():
    def texts(library, length):
        leaf = library.ones(length, dtype=library.float64, requires_grad=True)
        return repr(leaf), repr(leaf * 2), repr(leaf * 12.5), repr(library.nn.Parameter(leaf))

    for length in range(40):
        assert texts(gradsmith, length) == texts(torch, length)


def test_only_the_edges_of_a_huge_tensor_are_read():
    ours, theirs = (library.ones(1).expand(2**20, 2**20) for library in (gradsmith, torch))
    assert repr(ours) == repr(theirs)


def test_options_last_until_they_are_changed():
    gradsmith.set_printoptions(precision=1)
    gradsmith.set_printoptions(linewidth=100)
    assert repr(gradsmith.tensor([0.5])) == "tensor([0.5])"


def test_an_unknown_profile_is_refused():
    with pytest.raises(ValueError, match="'long'"):
        gradsmith.set_printoptions(profile="long")
