"""With the same seed, each sampler gives PyTorch's numbers and leaves the stream where PyTorch does."""

import pytest
from agreement import assert_agree

SAMPLERS = {
    "dropout": lambda t: t.nn.functional.dropout(t.ones(40, 50).t(), 0.3),
    "channel dropout": lambda t: t.nn.functional.dropout2d(t.ones(5, 6, 2, 2), 0.3),
    "bernoulli": lambda t: t.bernoulli(t.linspace(0, 1, 50)),
    "bernoulli of one p": lambda t: t.empty(700).long().bernoulli_(0.2),
    "normal": lambda t: t.normal(t.arange(20.0).double(), t.arange(20.0).double()),
    "exponential": lambda t: t.empty(30).exponential_(2),
    "log-normal": lambda t: t.empty(30).double().log_normal_(),
    "one of many": lambda t: t.multinomial(t.arange(60.0).view(6, 10), 1),
    "without replacement": lambda t: t.multinomial(t.arange(10.0), 7),
    "with replacement": lambda t: t.multinomial(t.arange(20.0).view(2, 10), 50, True),
    "gumbel": lambda t: t.nn.functional.gumbel_softmax(t.arange(12.0).view(3, 4), 0.5, hard=True),
    "whole numbers": lambda t: [t.empty(9).random_(3, 80), t.empty(9).long().random_(7), t.randint_like(t.ones(4), 9)],
    "all that a dtype holds": lambda t: [
        t.empty(9, dtype=dtype).random_() for dtype in (t.bool, t.uint8, t.int32, t.int64, t.float32, t.float64)
    ],
    "no chance at all": lambda t: t.multinomial(t.zeros(3), 1),
    "a negative weight": lambda t: t.multinomial(t.tensor([1.0, -1.0]), 1),
    "too many": lambda t: t.multinomial(t.ones(2), 3),
    "no probability": lambda t: t.bernoulli(t.tensor([1.5])),
    "gamma": lambda t: [t._standard_gamma(t.logspace(-2, 4, 3000, dtype=dtype)) for dtype in (t.float32, t.float64)],
    "gamma, transposed": lambda t: t._standard_gamma(t.arange(12.0).view(3, 4).t()),
    "dirichlet": lambda t: [
        t._sample_dirichlet(t.logspace(-3, 2, 600, dtype=d).view(-1, 3)) for d in (t.float, t.double)
    ],
    "poisson": lambda t: [
        t.poisson(t.linspace(0, top, 3000, dtype=d)) for top in (30, 1e5) for d in (t.float, t.double)
    ],
    "binomial": lambda t: [
        t.binomial(t.arange(4000, dtype=dtype) % top, t.linspace(-0.1, 1.1, 4000).to(dtype))
        for top in (60, 1500)
        for dtype in (t.float32, t.float64)
    ],
    "a negative rate": lambda t: t.poisson(t.tensor([1.0, -1.0])),
    "whole rates": lambda t: t.poisson(t.tensor([1])),
    "whole counts": lambda t: t.binomial(t.tensor([4]), t.tensor([0.5])),
    "counts of another dtype": lambda t: t.binomial(t.tensor([4.0]).double(), t.tensor([0.5])),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_as_in_pytorch(name):
    def program(t):
        t.manual_seed(11)
        return SAMPLERS[name](t), t.rand(2)

    assert_agree(program)
