"""The float32 functions that gradsmith writes out itself, against float64, over the whole range of floats."""

import numpy as np
import pytest
import scipy.special

import gradsmith


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "sin", "cos", "erf"])
def test_the_error_is_at_most_four_units_in_the_last_place(name):
    rng = np.random.default_rng(0)
    every_size = rng.integers(0, 2**32, 300_000, dtype=np.uint32).view(np.float32)
    near_zeros = (np.arange(-20_000, 20_000) * np.pi / 2).astype(np.float32)
    special = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4e38, -3.4e38, 88.72, 88.73, -103.9, -104.1]
    x = np.concatenate(
        [every_size, near_zeros, *(rng.uniform(-r, r, 100_000) for r in (1, 4, 110)), special], dtype=np.float32
    )
    with np.errstate(all="ignore"):
        exact = getattr(scipy.special if name == "erf" else np, name)(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    found = getattr(gradsmith.from_numpy(x), name)().numpy()
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert (np.abs(found[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= 4
    np.testing.assert_array_equal(np.signbit(found[x == 0]), np.signbit(rounded[x == 0]))


def test_exact_values_are_exact():
    zero, one = gradsmith.zeros(1), gradsmith.ones(1)
    assert [zero.exp().item(), zero.cos().item(), one.log().item(), (one * 30).tanh().item()] == [1, 1, 0, 1]
