"""The same seed gives PyTorch's numbers, and leaves the stream where PyTorch leaves it."""

import copy
import pickle

import pytest
from agreement import assert_agree

import gradsmith

# PyTorch draws normal samples in another way from 16 elements on, and its state holds 624 words.
SIZES = (0, 1, 3, 15, 16, 17, 33, 625, 70_001)
DRAWS = {
    "rand": lambda library, n, options: library.rand(n, **options),
    "uniform_": lambda library, n, o: library.empty(n, dtype=o["dtype"]).uniform_(-3, 0.7, generator=o["generator"]),
    "randn": lambda library, n, options: library.randn(n, **options),
    "normal_": lambda library, n, o: library.empty(n, dtype=o["dtype"]).normal_(1, 0.3, generator=o["generator"]),
    "randint": lambda library, n, options: library.randint(-5, 1000, (n,), **options),
    "randperm": lambda library, n, options: library.randperm(n, **options),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", [0, 2**40 + 5, -1])
def test_draws_of_every_size_in_a_row(name, dtype, seed):
    def program(library):
        options = {"generator": library.Generator().manual_seed(seed), "dtype": getattr(library, dtype)}
        return [DRAWS[name](library, size, options) for size in SIZES], library.rand(2, **options)

    assert_agree(program, (0, 0) if name in ("rand", "randint", "randperm") else None)


@pytest.mark.parametrize("high", [2, 2**24, 2**28 - 1, 2**28, 2**32 - 1, 2**32, 2**32 + 1, 2**63 - 1])
def test_whole_numbers_from_wide_ranges(high):
    assert_agree(lambda library: library.randint(high, (9,), generator=library.Generator().manual_seed(3)))


def test_the_default_generator_and_strided_targets():
    def program(library):
        library.manual_seed(42)
        x = library.zeros(6, 8)
        draws = [x.t().uniform_().clone(), x[:, ::2].normal_().clone(), x.t().normal_().clone()]
        return draws, library.rand_like(x.t()), library.randn_like(x), library.initial_seed()

    assert_agree(program)


@pytest.mark.parametrize("ends", [(1, 0), (0, 1e300), (-3e38, 3e38), (0, float("nan"))])
def test_a_range_that_float32_cannot_hold_is_refused(ends):
    with pytest.raises(RuntimeError):
        gradsmith.ones(2).uniform_(*ends)


def test_a_saved_state_replays_the_stream_even_between_a_pair_of_normals():
    gradsmith.manual_seed(1)
    gradsmith.randn(1)
    state, twin = gradsmith.get_rng_state(), copy.deepcopy(gradsmith.default_generator)
    first = gradsmith.randn(5)
    gradsmith.set_rng_state(state)
    assert gradsmith.randn(5).equal(first)
    assert gradsmith.randn(5, generator=twin).equal(first)


def test_a_damaged_state_is_refused():
    state = gradsmith.get_rng_state()
    for damaged in (state[:-1], gradsmith.full_like(state, 255)):
        with pytest.raises(RuntimeError):
            gradsmith.Generator().set_state(damaged)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_copied_generator_repeats_the_stream_on_its_own(duplicate):
    generator = gradsmith.Generator().manual_seed(5)
    twin = duplicate(generator)
    assert gradsmith.rand(3, generator=generator).equal(gradsmith.rand(3, generator=twin))


def test_a_damaged_generator_is_refused():
    generator = gradsmith.Generator()
    generator._state[:] = b"\xff" * len(generator._state)
    with pytest.raises(RuntimeError, match="not the state"):
        pickle.loads(pickle.dumps(generator))
    with pytest.raises(RuntimeError, match="damaged"):
        gradsmith.rand(3, generator=generator)
