"""A Python function's number may be learnt, or be of a looser type than its private entry's."""

import pytest
import torch
from agreement import assert_same_results

import gradsmith
from gradsmith.nn import functional

LEARNT = {
    "triplet": lambda lib, x, k: lib.nn.functional.triplet_margin_with_distance_loss(x, x * 2, x.flip(0), margin=k),
    "lp_pool": lambda lib, x, k: lib.nn.functional.lp_pool1d(x, k, 2),
}
CLASSES = gradsmith.tensor([0, 2])
RELEASED = {
    "multi_margin": lambda x, k: functional.multi_margin_loss(x, CLASSES, margin=k),
    "pairwise_distance": lambda x, k: functional.pairwise_distance(x, x.flip(0), eps=k),
    "trapezoid": lambda x, k: gradsmith.trapezoid(x, dx=k),
}


@pytest.mark.parametrize("name", LEARNT)
def test_a_learnt_number_gets_pytorchs_gradient(name):
    def program(lib):
        x, k = lib.linspace(1, 2, 8).view(2, 4).requires_grad_(), lib.tensor(3.0, requires_grad=True)
        result = LEARNT[name](lib, x, k)
        return [result, LEARNT[name](lib, x, 3.0), *lib.autograd.grad(result.sum(), (x, k))]

    assert_same_results(program)


@pytest.mark.parametrize("name", RELEASED)
def test_a_number_that_could_be_learnt_in_the_release_still_can(name):
    x, k = gradsmith.rand(2, 4).double(), gradsmith.tensor(3.0).double().requires_grad_()
    assert gradsmith.allclose(RELEASED[name](x, k), RELEASED[name](x, 3.0))
    assert gradsmith.autograd.gradcheck(RELEASED[name], (x, k))


def test_numbers_of_a_looser_type_are_taken():
    x = gradsmith.rand(2, 4)
    assert functional.multi_margin_loss(x, CLASSES, p=2.0) == functional.multi_margin_loss(x, CLASSES, p=2)
    assert functional.gumbel_softmax(x, hard=1).round().sum() == 2
    assert gradsmith.allclose(gradsmith.cov(x, correction=0.5) * 3.5, gradsmith.cov(x) * 3)


@pytest.mark.parametrize("power", [float("inf"), -float("inf")])
def test_pooling_by_an_infinite_power_takes_the_extreme_size(power):
    assert_same_results(lambda lib: [lib.nn.functional.lp_pool1d(lib.linspace(-2, 3, 8).view(2, 4), power, 2)])


@pytest.mark.parametrize("bounds", [(-1.2190476, 1.2190476, 128), (0.1, 7.3, 33)])
def test_the_step_of_a_float32_linspace_is_pytorchs(bounds):
    ours, theirs = (library.linspace(*bounds)[:3].tolist() for library in (gradsmith, torch))
    assert ours == theirs


def test_scaled_terms_of_16_bits_are_rounded_once():
    def program(t):
        one = t.ones(1, 1, dtype=t.bfloat16)
        return [t.addmm(one, one, one, beta=1.001, alpha=-1)]

    assert_same_results(program, (0.01, 0))


def test_backward_takes_its_gradient_in_a_list():
    def program(t):
        x = t.ones(2, requires_grad=True)
        (3 * x).backward([t.tensor([1.0, 2.0])])
        return [x.grad]

    assert_same_results(program)
