"""Constraints accept what PyTorch's do, and transforms have its values, inverses and Jacobians."""

import pickle

import pytest
import torch
from agreement import assert_same_results, outcome

CONSTRAINTS = [
    *(
        lambda c, name=name: getattr(c, name)
        for name in torch.distributions.constraints.__all__
        if isinstance(getattr(torch.distributions.constraints, name), torch.distributions.constraints.Constraint)
    ),
    lambda c: c.greater_than(0.5),
    lambda c: c.greater_than_eq(1),
    lambda c: c.less_than(1),
    lambda c: c.interval(-1, 1),
    lambda c: c.half_open_interval(0, 1),
    lambda c: c.integer_interval(0, 1),
    lambda c: c.independent(c.positive, 2),
    lambda c: c.cat([c.positive, c.unit_interval], -1, [1, 2]),
    lambda c: c.stack([c.positive, c.real, c.less_than(0)], -1),
]


def probe(t, transform):
    x = t.randn(2, 3, 3, requires_grad=True)
    y = transform(x)
    found = [
        y,
        transform.inv(y),
        outcome(transform.log_abs_det_jacobian, x, y),
        outcome(transform.inv.log_abs_det_jacobian, y, x),
    ]
    gradients = [
        t.autograd.grad(each.sin().sum(), x, retain_graph=True)
        for each in found
        if getattr(each, "requires_grad", False)
    ]
    thawed = pickle.loads(pickle.dumps(transform))
    facts = [
        transform.bijective,
        transform.domain.event_dim,
        transform.codomain.event_dim,
        transform.inv.inv is transform,
    ]
    facts += [thawed == transform, outcome(lambda: transform.sign), repr(transform.inv), repr(transform.codomain)]
    shapes = [tuple(transform.forward_shape(x.shape)), tuple(transform.inverse_shape(y.shape))]
    cached = transform.with_cache()
    return [*found, gradients, facts, shapes, thawed(x), cached.inv(cached(x)) is x]


@pytest.mark.parametrize("make", CONSTRAINTS)
def test_a_constraint_and_the_transforms_onto_it(make):
    def program(t):
        d, noise = t.distributions, t.randn(3, 3)
        constraint = make(d.constraints)
        values = [
            noise,
            noise.softmax(-1),
            t.eye(3),
            noise.abs().tril(),
            noise @ noise.mT,
            noise + noise.mT,
            noise.round(),
        ]
        found = [repr(constraint), *(outcome(constraint.check, value) for value in values)]
        for registry in (d.biject_to, d.transform_to):
            transform = outcome(registry, constraint)
            found += [transform] if isinstance(transform, Exception) else probe(t, transform)
        return found

    assert_same_results(program)


@pytest.mark.parametrize(
    "make",
    [
        lambda t, d: d.AbsTransform(),
        lambda t, d: d.TanhTransform(),
        lambda t, d: d.SoftplusTransform(),
        lambda t, d: d.ComposeTransform([d.ExpTransform(), d.PowerTransform(t.randn(3))]),
        lambda t, d: d.AffineTransform(t.randn(3), t.randn(3, 3), 2),
        lambda t, d: d.ReshapeTransform((3, 3), (9,)),
        lambda t, d: d.CumulativeDistributionTransform(d.Normal(0.0, 2.0)),
        lambda t, d: d.CatTransform([d.AffineTransform(1, 2, 1), d.ExpTransform()], -1, [2, 1]),
        lambda t, d: d.ComposeTransform([d.TanhTransform(), d.CorrCholeskyTransform(), d.AffineTransform(0, -2)]),
    ],
)
def test_the_other_transforms(make):
    assert_same_results(lambda t: probe(t, make(t, t.distributions)))


@pytest.mark.parametrize("diag", range(-3, 3))
def test_triangles_as_vectors(diag):
    def program(t):
        vector = t.distributions.utils.tril_matrix_to_vec(t.randn(2, 4, 4), diag)
        return [vector, t.distributions.utils.vec_to_tril_matrix(vector, diag)]

    assert_same_results(program)
