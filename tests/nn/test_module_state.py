"""state_dict and load_state_dict."""

import pytest
import torch

import gradsmith
from gradsmith import nn


def make_model(library=gradsmith):
    model = library.nn.Sequential(library.nn.Linear(2, 2), library.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.register_buffer("steps", library.tensor(0))
    model.register_buffer("cache", library.ones(1), persistent=False)
    return model


def values(model):
    return {key: tensor.tolist() for key, tensor in model.state_dict().items()}


def test_keys_are_pytorchs():
    assert list(make_model().state_dict(prefix="net.")) == list(make_model(torch).state_dict(prefix="net."))


def test_values_are_detached_but_share_storage():
    model = make_model()
    bias = model.state_dict()["0.bias"]
    bias.fill_(7)
    assert not bias.requires_grad and model[0].bias.tolist() == [7, 7]
    assert model.state_dict(keep_vars=True)["0.bias"] is model[0].bias


def test_loading_copies_in_place():
    model, source = make_model(), make_model().double()
    weight = model[0].weight
    assert repr(model.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert model[0].weight is weight and weight.dtype == gradsmith.float32 and weight.is_leaf
    assert values(model) == values(source)


def test_assign_adopts_the_tensors():
    model, source = make_model().requires_grad_(False), make_model().double()
    model.load_state_dict(source.state_dict(), assign=True)
    nn.init.ones_(source[0].bias)
    assert isinstance(model[0].bias, nn.Parameter) and not model[0].bias.requires_grad
    assert model[0].bias.dtype == gradsmith.float64 and model[0].bias.tolist() == [1, 1]


def test_every_problem_is_listed_before_anything_changes():
    model, state = make_model(), make_model().state_dict()
    before = values(model)
    del state["steps"]
    state.update({"cache": gradsmith.ones(1), "1.weight": gradsmith.ones(3), "1.bias": [0.0, 0.0]})
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*steps.*Unexpected.*cache.*1\.weight.*\[3\].*1\.bias.*list"):
        model.load_state_dict(state)
    assert values(model) == before


def test_without_strict_odd_keys_are_returned_but_shapes_are_checked():
    model = make_model()
    result = model.load_state_dict({"steps": gradsmith.tensor([5]), "other": gradsmith.ones(1)}, strict=False)
    assert result.missing_keys == ["0.weight", "0.bias", "1.weight", "1.bias"]
    assert result.unexpected_keys == ["other"]
    assert model.steps.tolist() == 5
    with pytest.raises(RuntimeError, match=r"size mismatch for 0\.bias"):
        model.load_state_dict({"0.bias": gradsmith.ones(1)}, strict=False)


def test_only_a_mapping_can_be_loaded():
    with pytest.raises(TypeError, match="Sequential"):
        make_model().load_state_dict(make_model())


def test_extra_state_travels_with_the_tensors():
    class Vocabulary(nn.Module):
        words = ()

        def get_extra_state(self):
            return self.words

        def set_extra_state(self, state):
            self.words = state

    model = nn.Sequential(Vocabulary())
    model.load_state_dict({"0._extra_state": ("a", "b")})
    assert model.state_dict() == {"0._extra_state": ("a", "b")}
