"""The same edits leave each container as they leave PyTorch's."""

import operator
from collections import OrderedDict

import pytest
import torch

import gradsmith
from gradsmith import nn

LIST_EDITS = {
    "index": lambda nn, modules: modules[-2],
    "slice": lambda nn, modules: modules[1:],
    "reverse": lambda nn, modules: list(reversed(modules)),
    "set": lambda nn, modules: operator.setitem(modules, -1, nn.SiLU()),
    "delete": lambda nn, modules: operator.delitem(modules, 0),
    "delete a slice": lambda nn, modules: operator.delitem(modules, slice(1, 3)),
    "append": lambda nn, modules: modules.append(nn.Tanh()),
    "extend": lambda nn, modules: modules.extend([nn.SiLU(), nn.SiLU()]),
    "insert": lambda nn, modules: [modules.insert(1, nn.SiLU()), modules.insert(5, nn.SiLU())].clear(),
    "pop": lambda nn, modules: modules.pop(1),
    "add": lambda nn, modules: modules + modules[:1],
    "add in place": lambda nn, modules: operator.iadd(modules, modules[:1]),
}


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
@pytest.mark.parametrize("edit", LIST_EDITS)
def test_list_edits_match_pytorch(kind, edit):
    def outcome(nn):
        layers = [nn.Linear(1, 2), nn.Sequential(nn.ReLU()), nn.Sequential(nn.ReLU()), nn.Tanh()]
        modules = nn.Sequential(*layers) if kind == "Sequential" else nn.ModuleList(layers)
        result = LIST_EDITS[edit](nn, modules)
        return repr(result), repr(modules), list(modules.state_dict()), [hasattr(modules, str(n)) for n in range(7)]

    assert outcome(nn) == outcome(torch.nn)


def test_sequential_takes_names_from_an_ordered_dict():
    model = nn.Sequential(OrderedDict(squash=nn.Tanh(), cut=nn.ReLU()))
    assert model.cut is model[1] is model[1:].cut
    assert model(gradsmith.tensor([-1.0, 0.0, 100.0])).tolist() == [0, 0, 1]
    assert list(2 * model) == [model.squash, model.cut] * 2


def test_appending_to_a_slice_replaces_nothing():
    tail = nn.Sequential(nn.ReLU(), nn.Tanh())[1:].append(nn.SiLU())
    assert [type(module) for module in tail] == [nn.Tanh, nn.SiLU]


@pytest.mark.parametrize("container", [nn.Sequential, nn.ModuleList, nn.ParameterList])
def test_an_index_out_of_range_raises(container):
    with pytest.raises(IndexError, match="-1"):
        container()[-1]


def test_only_modules_go_into_module_containers():
    model = nn.Sequential(nn.ReLU())
    for mistake in (lambda: nn.Sequential([model]), lambda: nn.ModuleList([len]), lambda: model.insert(0, len)):
        with pytest.raises(TypeError):
            mistake()
    assert len(model) == 1


def test_module_dict_matches_pytorch():
    def outcome(nn):
        modules = nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.ReLU()})
        modules.update([("c", nn.Tanh()), ("d", nn.Tanh())])
        modules.update(nn.ModuleDict({"b": nn.Linear(2, 2)}))
        del modules["d"]
        removed = modules.pop("a")
        facts = [modules.c is modules["c"], "a" in modules, hasattr(modules, "a"), len(modules), list(modules)]
        return facts, repr([removed, modules, *modules.items(), *modules.values()]), list(modules.state_dict())

    assert outcome(nn) == outcome(torch.nn)


def test_parameter_list_matches_pytorch():
    def outcome(library):
        values = library.nn.ParameterList([library.ones(2, 3), "label"])
        values.append(library.nn.Parameter(library.zeros(1), requires_grad=False))
        values += [library.ones(1)]
        values[-1] = library.ones(4)
        return repr([values, values[:1], *values]), list(values.state_dict())

    assert outcome(gradsmith) == outcome(torch)
