"""Parameter groups, clearing gradients, and saving an optimizer."""

import copy
import pickle

import pytest
import torch

import gradsmith
from gradsmith import nn, optim


def leaf(library=gradsmith):
    return library.ones(2, requires_grad=True)


def take_steps(model, optimizer, count):
    for _ in range(count):
        optimizer.zero_grad()
        output = model(gradsmith.ones(1, 2, dtype=model.weight.dtype))
        (output * output).sum().backward()
        optimizer.step()
    return model.weight.tolist()


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize(
    ("error", "params"),
    [
        (TypeError, lambda x: x),
        (TypeError, lambda x: [1.0]),
        (TypeError, lambda x: [{"params": {x}}]),
        (TypeError, lambda x: [{"params": [x]}, x]),
        (ValueError, lambda x: []),
        (ValueError, lambda x: [x * 2]),
        (ValueError, lambda x: [{"params": [x]}, {"params": [x]}]),
        (ValueError, lambda x: [("name", x), x.detach()]),
        (ValueError, lambda x: [{"params": [("name", x)]}, {"params": [x.detach()]}]),
    ],
)
def test_bad_parameters_raise_what_pytorch_raises(library, error, params):
    with pytest.raises(error):
        library.optim.SGD(params(leaf(library)))


def test_a_repeated_parameter_draws_a_warning():
    with pytest.warns(UserWarning, match="duplicate"):
        optim.SGD([leaf()] * 2)


def test_named_and_added_groups_are_saved_as_in_pytorch():
    def saved(library):
        optimizer = library.optim.SGD(library.nn.Linear(1, 1).named_parameters(), lr=0.5)
        optimizer.add_param_group({"params": [("extra", leaf(library))], "momentum": 0.9, "note": "kept"})
        return optimizer.state_dict()

    assert saved(gradsmith) == saved(torch)


def test_zero_grad_can_zero_in_place_and_cuts_a_gradients_graph():
    plain, differentiable, unused = leaf(), leaf(), leaf()
    plain.grad = gradient = gradsmith.ones(2)
    differentiable.grad = leaf() * 2
    optim.SGD([plain, differentiable, unused]).zero_grad(set_to_none=False)
    assert plain.grad is gradient and gradient.tolist() == differentiable.grad.tolist() == [0, 0]
    assert not differentiable.grad.requires_grad and unused.grad is None


@pytest.mark.parametrize(("kind", "settings"), [(optim.SGD, {"momentum": 0.9}), (optim.AdamW, {"amsgrad": True})])
def test_training_resumes_exactly_from_a_state_dict_a_copy_or_a_pickle(kind, settings):
    model = nn.Linear(2, 2)
    optimizer = kind(model.parameters(), lr=0.05, **settings)
    take_steps(model, optimizer, 3)

    restored = copy.deepcopy(model)
    fresh = kind(restored.parameters())
    fresh.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    pairs = [(restored, fresh), copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))]
    expected = take_steps(model, optimizer, 3)
    assert [take_steps(*pair, 3) for pair in pairs] == [expected] * 3


def test_loaded_state_is_converted_for_its_new_parameters():
    model = nn.Linear(2, 2)
    source = optim.Adam(model.parameters())
    take_steps(model, source, 2)
    saved = source.state_dict()
    saved["state"][1]["step"] = 2
    del saved["param_groups"][0]["maximize"]

    optimizer = optim.AdamW(model.double().parameters())
    optimizer.load_state_dict(saved)
    take_steps(model, optimizer, 1)
    assert optimizer.param_groups[0]["decoupled_weight_decay"]
    for parameter in model.parameters():
        state = optimizer.state[parameter]
        assert state["exp_avg"].dtype == gradsmith.float64
        assert state["step"].dtype == gradsmith.float32 and state["step"].tolist() == 3


def test_state_for_other_parameters_is_refused():
    optimizer = optim.SGD([leaf()], lr=0.5)
    with pytest.raises(ValueError, match=r"\[2\].*\[1\]"):
        optimizer.load_state_dict(optim.SGD([leaf(), leaf()]).state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.5


def test_an_option_that_is_required_must_be_set_by_each_group():
    defaults, parameters = {"lr": gradsmith.optim.optimizer.required}, [gradsmith.ones(1)]
    assert gradsmith.optim.Optimizer([{"params": parameters, "lr": 2}], defaults).param_groups[0]["lr"] == 2
    with pytest.raises(ValueError, match="required option 'lr'"):
        gradsmith.optim.Optimizer(parameters, defaults)
