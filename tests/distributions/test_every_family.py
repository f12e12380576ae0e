"""Every distribution and every KL formula of PyTorch's gives the same values and gradients, from the same seed."""

import inspect
import math
import pickle

import pytest
import torch
from agreement import assert_same_results, outcome

import gradsmith


def spread(t, a):
    return a.unsqueeze(-1) * a.unsqueeze(-2) + t.eye(3)


# The arguments of each, made of two (2, 3) tensors. A dict at the end holds keywords.
ARGUMENTS = {
    **dict.fromkeys(
        ("Normal", "Cauchy", "Laplace", "Gumbel", "LogNormal", "LogisticNormal", "VonMises"),
        lambda t, a, b: (a, b[0].exp()),
    ),
    **dict.fromkeys(
        ("Beta", "Gamma", "InverseGamma", "Kumaraswamy", "Pareto", "Weibull", "FisherSnedecor"),
        lambda t, a, b: (a.exp() + 0.3, 3 * b[0].exp()),
    ),
    **dict.fromkeys(
        ("Chi2", "Dirichlet", "Exponential", "HalfCauchy", "HalfNormal", "Poisson"),
        lambda t, a, b: (a.exp() + b.exp(),),
    ),
    **dict.fromkeys(
        ("Bernoulli", "ContinuousBernoulli", "Geometric", "Categorical", "OneHotCategorical"),
        lambda t, a, b: ((a + b).sigmoid(),),
    ),
    **dict.fromkeys(("Binomial", "NegativeBinomial", "Multinomial"), lambda t, a, b: (7, {"logits": a * b})),
    **dict.fromkeys(
        ("RelaxedBernoulli", "RelaxedOneHotCategorical"), lambda t, a, b: (b[0, 0].exp() + 1, {"logits": a})
    ),
    "OneHotCategoricalStraightThrough": lambda t, a, b: ({"logits": a + b},),
    "Uniform": lambda t, a, b: (a.sigmoid() / 2, a.sigmoid() / 2 + b.sigmoid()),
    "StudentT": lambda t, a, b: (2 * a.exp(), b, a[0].exp()),
    "GeneralizedPareto": lambda t, a, b: (a, b.exp(), a * b),
    "LKJCholesky": lambda t, a, b: (4, a.exp() + b.exp()),
    "MultivariateNormal": lambda t, a, b: (a[:, None], spread(t, b)),
    "LowRankMultivariateNormal": lambda t, a, b: (a, b.t(), a.exp()),
    "Wishart": lambda t, a, b: (3 + a[:, 0].exp(), {"precision_matrix": spread(t, b)}),
    "Independent": lambda t, a, b: (t.distributions.Gamma(a.exp(), b.exp()), 1),
    "TransformedDistribution": lambda t, a, b: (t.distributions.Normal(a, b.exp()), t.distributions.TanhTransform()),
    "MixtureSameFamily": lambda t, a, b: (t.distributions.Categorical(logits=a), t.distributions.Normal(b, a.exp())),
}
PROPERTIES = (
    "mean",
    "mode",
    "variance",
    "stddev",
    "probs",
    "logits",
    "scale_tril",
    "covariance_matrix",
    "precision_matrix",
)
FROM_GAMMAS = [
    "Beta",
    "Chi2",
    "Dirichlet",
    "FisherSnedecor",
    "Gamma",
    "Independent",
    "InverseGamma",
    "StudentT",
    "Wishart",
]
# Each of these has a test of its own below.
DIFFERENT = {
    **{name: {"rsample's gradient"} for name in FROM_GAMMAS},
    "Kumaraswamy": {"mode"},
    "VonMises": {"log_prob", "variance", "stddev"},
}


def make(t, name, a, b):
    *arguments, last = ARGUMENTS[name](t, a, b)
    kind = getattr(t.distributions, name)
    return kind(*arguments, **last) if isinstance(last, dict) else kind(*arguments, last)


def with_gradients(t, value, inputs):
    """Those of the finite elements, unless PyTorch's own may be poisoned by the others."""
    if not isinstance(value, t.Tensor) or not value.requires_grad or not value.isfinite().all():
        return value
    weighted = (value * t.arange(value.numel()).view(value.shape).cos()).sum()
    return value, outcome(t.autograd.grad, weighted, inputs, retain_graph=True, materialize_grads=True)


def test_the_table_has_every_family():
    theirs = {name for name in torch.distributions.__all__ if hasattr(getattr(torch.distributions, name), "log_prob")}
    assert theirs - {"Distribution", "ExponentialFamily"} == set(ARGUMENTS)
    assert set(gradsmith.distributions.__all__) == set(torch.distributions.__all__)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_family_agrees(name):
    def program(t):
        inputs = [t.randn(2, 3, requires_grad=True) for _ in range(2)]
        p = make(t, name, *inputs)
        one, many, wider = p.sample(), p.sample((5, 2)), p.expand((4, *p.batch_shape))
        shares = t.rand(one.shape)
        probes = {each: lambda each=each: getattr(p, each, None) for each in PROPERTIES} | {
            "log_prob": lambda: p.log_prob(many),
            "entropy": p.entropy,
            "cdf": lambda: (
                p.cdf(many).detach() if isinstance(getattr(p, "base_dist", p), t.distributions.Gamma) else p.cdf(many)
            ),
            "icdf": lambda: p.icdf(shares),
            "enumerate_support": lambda: [p.enumerate_support(), wider.enumerate_support(False)],
            "rsample": lambda: p.rsample((3,)).detach(),
            "rsample's gradient": lambda: wider.rsample(),
        }
        found = [
            (label, with_gradients(t, outcome(probe), inputs))
            for label, probe in probes.items()
            if label not in DIFFERENT.get(name, ())
        ]
        facts = [p.has_rsample, p.has_enumerate_support, p.support.is_discrete, p.support.event_dim, one.requires_grad]
        facts += [type(p.support).__name__, list(p.arg_constraints), list(inspect.signature(type(p)).parameters)]
        shapes = [tuple(each) for each in (p.batch_shape, p.event_shape, wider.batch_shape, wider.log_prob(one).shape)]
        return [one, many, *found, facts, shapes, wider.sample((2,)), type(p).__module__.partition(".")[2]]

    assert_same_results(program)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_family_keeps_float32_and_pickles(name):
    p = make(gradsmith, name, gradsmith.randn(2, 3) / 3, gradsmith.randn(2, 3) / 3)
    value, thawed = p.sample(), pickle.loads(pickle.dumps(p))
    assert value.dtype is (gradsmith.int64 if name == "Categorical" else gradsmith.float32)
    assert p.log_prob(value).dtype is gradsmith.float32
    assert thawed.expand((1, *p.batch_shape)).log_prob(value)[0].allclose(p.log_prob(value), atol=1e-5)


PAIRS = sorted(
    (p.__name__, q.__name__)
    for p, q in torch.distributions.kl._KL_REGISTRY
    if q.__name__ in ARGUMENTS and p.__module__.startswith("torch.") and q.__module__.startswith("torch.")
)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_divergence_agrees(first, second):
    def program(t):
        inputs = [t.randn(2, 3, requires_grad=True) for _ in range(4)]
        # Narrow, so that some of the supports lie inside the other's.
        p = make(t, first, inputs[0], inputs[1] - 2 * (first == "Uniform" and second != "Pareto"))
        return [with_gradients(t, t.distributions.kl_divergence(p, make(t, second, *inputs[2:])), inputs)]

    assert_same_results(program)


@pytest.mark.parametrize("name", FROM_GAMMAS)
def test_the_gradient_of_a_gamma_sample_is_within_the_error_of_pytorchs_fit(name):
    def program(t):
        inputs = [t.randn(2, 3, requires_grad=True) for _ in range(2)]
        return with_gradients(t, make(t, name, *inputs).rsample(), inputs)

    # PyTorch fits the quantile's slope with rational functions, good to three or four digits. gradsmith's is exact.
    assert_same_results(program, (2e-3, 1e-3))


def test_the_von_mises_distribution_has_exact_bessel_functions():
    concentration, angles = (
        torch.tensor([0.01, 2.0, 500.0]).double(),
        torch.arange(4000).double()[:, None] * math.tau / 4000,
    )
    p = gradsmith.distributions.VonMises(0.0, gradsmith.from_numpy(concentration.numpy()))
    shares = p.log_prob(gradsmith.from_numpy(angles.numpy())).exp().numpy() * math.tau / 4000
    assert shares.sum(0) == pytest.approx(1, rel=1e-10)
    assert p.variance.numpy() == pytest.approx(1 - (shares * angles.cos().numpy()).sum(0), rel=1e-8)


def test_the_mode_of_kumaraswamy_is_where_the_slope_is_zero():
    p = gradsmith.distributions.Kumaraswamy(gradsmith.tensor(2.5).double(), 4.0)
    mode = p.mode.requires_grad_()
    assert gradsmith.autograd.grad(p.log_prob(mode), mode)[0].item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", ["Beta", "Dirichlet"])
def test_the_gradient_of_a_sample_from_the_simplex_is_unbiased(name):
    gradsmith.manual_seed(0)
    count, values = 20_000, gradsmith.tensor([0.3, 2.0], dtype=gradsmith.float64)
    concentration = values.expand(count, 2).clone().requires_grad_()
    p = getattr(gradsmith.distributions, name)(*(concentration.unbind(1) if name == "Beta" else [concentration]))
    drawn, exact = (
        gradsmith.autograd.grad(x.view(count, -1)[:, 0].sum(), concentration, retain_graph=True)[0]
        for x in (p.rsample().square(), p.variance + p.mean.square())
    )
    assert ((drawn.mean(0) - exact[0]).abs() < 4 * drawn.std(0) / count**0.5).all()


def test_tiny_concentrations_give_samples_inside_the_simplex_and_finite_gradients():
    concentration = gradsmith.full((500, 3), 1e-3, requires_grad=True)
    sample = gradsmith.distributions.Dirichlet(concentration).rsample()
    sample[:, 0].sum().backward()
    assert ((sample > 0) & (sample < 1)).all() and concentration.grad.isfinite().all()


def test_an_exponential_family_gets_a_differentiable_entropy_and_divergence():
    d, inputs = (
        gradsmith.distributions,
        [gradsmith.rand(3, dtype=gradsmith.float64).add(1).requires_grad_() for _ in range(3)],
    )
    generic = d.kl._KL_REGISTRY[d.ExponentialFamily, d.ExponentialFamily]
    for kind in (d.Normal, d.Gamma):
        p, q = kind(*inputs[:2]), kind(*inputs[1:])
        for pair in ((d.ExponentialFamily.entropy(p), p.entropy()), (generic(p, q), d.kl_divergence(p, q))):
            gradsmith.testing.assert_close(*(with_gradients(gradsmith, each, inputs) for each in pair))


def test_the_continuous_bernoulli_is_smooth_across_one_half():
    probs = gradsmith.tensor([0.4992, 0.5008], dtype=gradsmith.float64)
    series, exact = (
        gradsmith.distributions.ContinuousBernoulli(probs, lims=lims) for lims in ((0.499, 0.501), (0.5, 0.5))
    )
    x = gradsmith.tensor(0.3, dtype=gradsmith.float64)
    gradsmith.testing.assert_close(*([p.mean, p.variance, p.entropy(), p.cdf(x), p.icdf(x)] for p in (series, exact)))


def test_a_transformed_subclass_with_its_own_constructor_needs_its_own_expand():
    class Shifted(gradsmith.distributions.LogNormal):
        def __init__(self, shift):
            super().__init__(shift, 1.0)

    with pytest.raises(NotImplementedError, match="its own expand"):
        Shifted(1.0).expand((2,))
    assert Shifted(1.0).expand((2,), Shifted.__new__(Shifted)).loc.tolist() == [1, 1]


def test_a_multivariate_normal_that_the_first_release_pickled_opens():
    p = gradsmith.distributions.MultivariateNormal(gradsmith.zeros(2), 4 * gradsmith.eye(2))
    vars(p)["_factor"] = vars(p).pop("_unbroadcasted_scale_tril")
    assert pickle.loads(pickle.dumps(p)).variance.tolist() == [4, 4]


@pytest.mark.parametrize(
    ("factors", "vectors"), [((), ()), ((), (4, 2)), ((2,), ()), ((2, 1), (5, 1, 4)), ((1, 2), (0, 2))]
)
def test_mahalanobis_distances_broadcast(factors, vectors):
    factor, x = gradsmith.rand(*factors, 3, 3).tril() + gradsmith.eye(3), gradsmith.randn(*vectors, 3)
    found = gradsmith.distributions.multivariate_normal._batch_mahalanobis(factor, x)
    gradsmith.testing.assert_close(found, (factor.inverse() @ x.unsqueeze(-1)).square().sum((-2, -1)))
