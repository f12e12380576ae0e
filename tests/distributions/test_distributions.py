"""From the same seed, each distribution has PyTorch's samples, densities and gradients."""

import math

import numpy as np
import pytest
import torch
from agreement import assert_same_results

import gradsmith


def covariance(t, a):
    return a.mT @ a + t.eye(3)


# Each makes a distribution of two (2, 3) tensors.
MAKERS = [
    lambda t, d, a, b: d.Normal(a, b[0].exp()),
    lambda t, d, a, b: d.Normal(a * b, 2),
    lambda t, d, a, b: d.Uniform(-a.exp(), b.exp()),
    lambda t, d, a, b: d.Bernoulli((a * b).sigmoid()),
    lambda t, d, a, b: d.Bernoulli(logits=a + b),
    lambda t, d, a, b: d.Categorical((a + b).exp()),
    lambda t, d, a, b: d.Categorical(logits=a[0] * b[1]),
    lambda t, d, a, b: d.Categorical(logits=(a + b).masked_fill(t.tensor([False, True, False]), -1e9)),
    lambda t, d, a, b: d.Independent(d.Normal(a, b.exp()), 1),
    lambda t, d, a, b: d.Independent(d.Bernoulli(logits=a * b), 2),
    lambda t, d, a, b: d.MultivariateNormal(a, covariance(t, b)),
    lambda t, d, a, b: d.MultivariateNormal(a[0], precision_matrix=covariance(t, b[:, None])),
    lambda t, d, a, b: d.MultivariateNormal(a, scale_tril=covariance(t, b).tril()),
]


@pytest.mark.parametrize("make", MAKERS)
def test_samples_densities_moments_and_their_gradients(make):
    def program(t):
        a, b, c = (t.randn(2, 3, requires_grad=True) for _ in range(3))
        p, q = make(t, t.distributions, a, b), make(t, t.distributions, b + 1, c)
        one, many = p.sample(), p.sample((7, 2))
        values = [p.log_prob(one), p.log_prob(many), p.entropy(), t.distributions.kl_divergence(p, q)]
        values += [p.rsample((3,))] if p.has_rsample else []
        gradients = [
            t.autograd.grad(v.sum(), [a, b], retain_graph=True, materialize_grads=True)
            for v in values
            if v.requires_grad
        ]
        wider = p.expand((4, *p.batch_shape))
        shapes = [tuple(p.batch_shape), tuple(p.event_shape), one.requires_grad]
        return [one, many, *values, gradients, shapes, p.mean, p.mode, p.stddev, wider.sample(), wider.log_prob(one)]

    assert_same_results(program)


def test_derived_parameters_and_edge_cases():
    def program(t):
        d, x = t.distributions, t.tensor([0.2, 0.7])
        masked = d.Categorical(logits=t.tensor([0.0, -math.inf, 1.0]))
        joint = d.MultivariateNormal(t.zeros(2, 3), covariance(t, t.randn(2, 3)))
        return [
            [masked.probs, masked.logits, masked.entropy(), d.Categorical(t.tensor([0.0, 2.0])).logits, repr(masked)],
            [d.kl_divergence(masked, d.Categorical(t.ones(3))), d.kl_divergence(d.Categorical(t.ones(3)), masked)],
            [d.kl_divergence(d.Bernoulli(t.tensor([0.0, 1.0, 0.5, 0.0])), d.Bernoulli(t.tensor([0.5, 0.5, 1.0, 0.0])))],
            [d.kl_divergence(d.Uniform(0, 1), other) for other in (d.Uniform(-1, 2), d.Normal(1, 2))],
            [d.Categorical(t.ones(2, 3)).enumerate_support(expand) for expand in (True, False)],
            [joint.scale_tril, joint.precision_matrix, joint.covariance_matrix, repr(d.Normal(0, 1))],
            *([p.cdf(x), p.icdf(x)] for p in (d.Normal(1, 2), d.Uniform(-1, 3))),
        ]

    assert_same_results(program)


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda t, d: d.Normal(0, -1),
        lambda t, d: d.Normal(math.nan, 1),
        lambda t, d: d.Normal(t.zeros(2), 1).log_prob(t.zeros(3)),
        lambda t, d: d.Normal(0, 1).log_prob(0.5),
        lambda t, d: d.Uniform(1, 0),
        lambda t, d: d.Uniform(0, 1).log_prob(t.tensor(2.0)),
        lambda t, d: d.Bernoulli(),
        lambda t, d: d.Bernoulli(0.5).log_prob(t.tensor(0.5)),
        lambda t, d: d.Categorical(t.tensor([-1.0, 2.0])),
        lambda t, d: d.Categorical(logits=t.tensor([math.nan, 2.0])),
        lambda t, d: d.Categorical(t.ones(2)).log_prob(t.tensor(2)),
        lambda t, d: d.Independent(d.Normal(0, 1), 1),
        lambda t, d: d.MultivariateNormal(t.zeros(2), -t.eye(2)),
        lambda t, d: d.MultivariateNormal(t.zeros(2), scale_tril=t.ones(2, 2)),
    ],
)
def test_values_out_of_range_raise(library, mistake):
    torch.distributions.Distribution.set_default_validate_args(True)  # any use of torch.compile turns it off
    with pytest.raises(ValueError):
        mistake(library, library.distributions)


@pytest.mark.parametrize("name", ["Exp", "Sigmoid", "Softplus", "Tanh"])
@pytest.mark.parametrize("event_dim", [0, 1])
def test_transformed_distributions(name, event_dim):
    def program(T):
        D, loc, scale = T.distributions, T.randn(3, requires_grad=True), T.randn(2, 3, requires_grad=True)
        squash = getattr(D, f"{name}Transform")(cache_size=1)
        parts = [D.AffineTransform(0.5, scale, event_dim), squash, D.ComposeTransform([D.AffineTransform(1, 3)]).inv]
        made = D.TransformedDistribution(D.Normal(loc, 0.5), parts)
        drawn = made.rsample((4,))
        found = [tuple(made.batch_shape), tuple(made.event_shape), drawn, made.log_prob(drawn), made.sample()]
        found += [
            made.expand((5, *made.batch_shape)).log_prob(drawn[0]),
            *T.autograd.grad(found[3].sum(), (loc, scale)),
        ]
        whole = D.ComposeTransform(parts)
        found.append(whole.log_abs_det_jacobian(scale, whole(scale)))
        return found if event_dim else [*found, made.cdf(drawn)]

    assert_same_results(program)


def test_the_quantiles_of_a_falling_transform_invert_its_cdf():
    D, shares = gradsmith.distributions, gradsmith.tensor([0.1, 0.6])
    made = D.TransformedDistribution(D.Normal(0.0, 1.0), D.AffineTransform(1.0, -2.0))
    assert made.icdf(shares).allclose(D.Normal(1.0, 2.0).icdf(shares))
    assert made.cdf(made.icdf(shares)).allclose(shares)


def test_numpy_numbers_are_parameters_too():
    assert_same_results(lambda t: t.distributions.utils.broadcast_all(np.float64(0.5), 2, True, t.ones(2)))
