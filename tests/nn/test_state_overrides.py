"""The two methods through which modules and loaders take part in saving and loading."""

import pytest

import gradsmith
from gradsmith import nn


class Caching(nn.Linear):
    def _load_from_state_dict(self, *arguments):
        super()._load_from_state_dict(*arguments)
        self.doubled = self.weight.detach() * 2
        self.bias.data.clamp_(max=1)


def state(prefix=""):
    return {f"{prefix}weight": gradsmith.full((1, 1), 3.0), f"{prefix}bias": gradsmith.full((1,), 5.0)}


@pytest.mark.parametrize("assign", [False, True])
def test_an_override_sees_what_was_loaded_and_keeps_its_changes(assign):
    model = nn.Sequential(Caching(1, 1))
    model.load_state_dict(state("0."), assign=assign)
    assert (model[0].doubled.item(), model[0].bias.item()) == (6, 1)


@pytest.mark.parametrize("assign", [False, True])
def test_a_failed_load_puts_back_what_an_override_loaded(assign):
    model = Caching(1, 1)
    weight, before = model.weight, model.weight.item()
    with pytest.raises(RuntimeError, match="stray"):
        model.load_state_dict(state() | {"stray": 1}, assign=assign)
    assert model.weight is weight
    assert weight.item() == before


def test_a_loader_may_call_each_module_itself():
    layer, missing, unexpected, errors = nn.Linear(1, 1), [], [], []
    given = {"a.weight": gradsmith.full((1, 1), 3.0), "a.stray": 1, "b.weight": 1}
    layer._load_from_state_dict(given, "a.", {}, True, missing, unexpected, errors)
    assert (layer.weight.item(), missing, unexpected, errors) == (3, ["a.bias"], ["a.stray"], [])


def test_an_override_chooses_what_is_saved():
    class Biasless(nn.Linear):
        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            del destination[f"{prefix}bias"]

    assert list(nn.Sequential(Biasless(1, 1)).state_dict()) == ["0.weight"]
