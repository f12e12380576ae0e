"""Parametrized tensors, against PyTorch."""

import copy
import importlib
import pickle

import pytest
from agreement import assert_agree, assert_same_results

import gradsmith


def tools(T):
    return [importlib.import_module(f"{T.__name__}.nn.utils.{name}") for name in ("parametrize", "parametrizations")]


def symmetric(T):
    class Symmetric(T.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x.triu() + x.triu(1).t()

        def right_inverse(self, x):
            return x.triu()

    return Symmetric()


@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm", "stacked"])
def test_training_saving_and_removing(kind):
    def program(T):
        parametrize, ready_made = tools(T)
        layer = T.nn.Linear(4, 4) if kind == "stacked" else T.nn.ConvTranspose1d(3, 4, 2)
        if kind == "stacked":
            parametrize.register_parametrization(layer, "weight", symmetric(T))
            parametrize.register_parametrization(layer, "weight", T.nn.Tanh())
            parametrize.register_parametrization(layer, "bias", T.nn.Softplus())
        else:
            getattr(ready_made, kind)(layer)
        optimizer, x = T.optim.SGD(layer.parameters(), 0.1), T.randn(2, 3, 4)
        for _ in range(3):
            optimizer.zero_grad()
            (layer(x).square().mean() + layer(x).mean()).backward()
            optimizer.step()
        state = {name: value.clone() for name, value in layer.state_dict().items()}
        name = type(layer).__name__
        parametrize.remove_parametrizations(layer.eval(), "weight")
        return name, list(state), *state.values(), type(layer).__name__, list(layer.state_dict()), layer(x)

    assert_same_results(program)


def test_assignment_caching_and_the_parameters_identity():
    def program(T):
        parametrize, layer, step = tools(T)[0], T.nn.Linear(2, 2), symmetric(T)
        weight = layer.weight
        parametrize.register_parametrization(layer, "weight", step)
        layer.weight = T.tensor([[1.0, 2.0], [2.0, 3.0]])
        with parametrize.cached():
            same = layer.weight is layer.weight
        found = [same, layer.weight is layer.weight, step.calls, layer.weight]
        parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
        return *found, layer.weight is weight, weight

    assert_same_results(program)


def test_a_copy_is_independent_of_the_original():
    parametrize, ready_made = tools(gradsmith)
    layer = ready_made.weight_norm(gradsmith.nn.Linear(2, 2))
    duplicate = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight")
    assert parametrize.is_parametrized(duplicate, "weight") and duplicate.weight.equal(layer.weight)


def test_the_older_weight_norms_state_loads():
    older, newer = gradsmith.nn.utils.weight_norm(gradsmith.nn.Linear(3, 2)), gradsmith.nn.Linear(3, 2)
    tools(gradsmith)[1].weight_norm(newer).load_state_dict(older.state_dict())
    assert newer.weight.equal(older.weight)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda T, P, layer: P.register_parametrization(layer, "missing", T.nn.Tanh()),
        lambda T, P, layer: P.register_parametrization(layer, "weight", T.nn.Flatten(0)),
        lambda T, P, layer: P.remove_parametrizations(layer, "weight"),
        lambda T, P, layer: pickle.dumps(P.register_parametrization(layer, "weight", T.nn.Tanh())),
        lambda T, P, layer: setattr(P.register_parametrization(layer, "bias", T.nn.Tanh()), "bias", T.ones(2)),
    ],
)
def test_misuse_raises_as_in_pytorch(misuse):
    assert_agree(lambda T: misuse(T, tools(T)[0], T.nn.Linear(2, 2)))
