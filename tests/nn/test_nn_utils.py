"""Clipping, flattening, reparametrised weights and padded sequences."""

import math

import pytest
from agreement import assert_same_results

import gradsmith


def with_gradients(t):
    model = t.nn.Sequential(t.nn.Linear(3, 4), t.nn.Linear(4, 2), t.nn.Linear(1, 1))
    model[:2](t.randn(5, 3)).square().sum().backward()
    return model


@pytest.mark.parametrize("arguments", [(0.5,), (1e3,), (0.5, 1), (0.1, math.inf), (0.1, "inf"), (0.5, 3.0)])
def test_clipping_by_norm(arguments):
    def program(t):
        model = with_gradients(t)
        return [t.nn.utils.clip_grad_norm_(model.parameters(), *arguments), *(p.grad for p in model.parameters())]

    assert_same_results(program)


def test_clipping_by_value_and_of_nothing():
    def program(t):
        model = with_gradients(t)
        t.nn.utils.clip_grad_value_(model[0].weight, 0.3)
        return [model[0].weight.grad, t.nn.utils.clip_grad_norm_(model[2].parameters(), 1.0)]

    assert_same_results(program)


def test_a_norm_that_is_not_finite_raises_on_request_and_changes_nothing():
    weight = gradsmith.ones(2, requires_grad=True)
    weight.grad = gradsmith.tensor([math.inf, 1.0])
    with pytest.raises(RuntimeError, match="non-finite"):
        gradsmith.nn.utils.clip_grad_norm_([weight], 1.0, error_if_nonfinite=True)
    assert weight.grad.tolist() == [math.inf, 1]


def test_parameters_as_one_vector():
    def program(t):
        model = with_gradients(t)
        vector = t.nn.utils.parameters_to_vector(model.parameters())
        t.nn.utils.vector_to_parameters(vector * 2, model.parameters())
        return [vector, vector.requires_grad, *model.parameters()]

    assert_same_results(program)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("weight_norm", {"dim": dim}) for dim in (0, 1, None)),
        ("weight_norm", {"name": "bias"}),
        ("spectral_norm", {}),
        ("spectral_norm", {"n_power_iterations": 3, "dim": 2}),
    ],
)
@pytest.mark.parametrize("layer_name", ["Conv1d", "ConvTranspose1d"])
def test_a_reparametrised_weight_trains_saves_and_is_removed(layer_name, kind, options):
    def program(t):
        layer, x = getattr(t.nn.utils, kind)(getattr(t.nn, layer_name)(3, 4, 2), **options), t.randn(2, 3, 5)
        optimizer = t.optim.SGD(layer.parameters(), 0.01)
        for _ in range(2):
            (layer(x) * layer(2 * x)).sum().backward()
            optimizer.step()
        results = [layer.eval()(x), list(layer.state_dict()), *(v.clone() for v in layer.state_dict().values())]
        getattr(t.nn.utils, f"remove_{kind}")(layer, options.get("name", "weight"))
        return [*results, list(layer.state_dict()), layer(x)]

    assert_same_results(program)


@pytest.mark.parametrize("options", [{}, {"batch_first": True, "padding_value": -1.0, "padding_side": "left"}])
def test_padding_and_packing_lists(options):
    def program(t):
        rnn, sequences = t.nn.utils.rnn, [t.randn(length, 2, requires_grad=True) for length in (2, 4, 1)]
        padded, packed = rnn.pad_sequence(sequences, **options), rnn.pack_sequence(sequences, False)
        gradients = t.autograd.grad((padded * t.rand(padded.shape)).sum(), sequences)
        return [padded, padded.is_contiguous(), gradients, tuple(packed.to(t.float32))[1:], rnn.unpack_sequence(packed)]

    assert_same_results(program)
