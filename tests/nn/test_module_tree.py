"""Members, traversal, conversion, copying and printing of modules."""

import copy
import gc
import pickle
import weakref

import pytest
import torch

import gradsmith
from gradsmith import nn


def tied_model(library):
    model = library.nn.Module()
    model.first = library.nn.Linear(2, 2)
    model.body = library.nn.Sequential(library.nn.Linear(2, 2, bias=False), library.nn.ReLU(), model.first)
    model.again = model.first
    model.body[0].weight = model.first.weight
    model.scale = library.nn.Parameter(library.ones(1))
    model.register_buffer("count", library.tensor([3]))
    model.body.register_buffer("cache", library.ones(2), persistent=False)
    model.add_module("absent", None)
    return model


def names(pairs):
    return [name for name, _ in pairs]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("named_parameters", {}),
        ("named_parameters", {"recurse": False, "prefix": "net"}),
        ("named_parameters", {"remove_duplicate": False}),
        ("named_buffers", {"prefix": "net"}),
        ("named_modules", {}),
        ("named_modules", {"remove_duplicate": False}),
        ("named_children", {}),
    ],
)
def test_members_come_in_pytorchs_order(method, options):
    ours, theirs = (names(getattr(tied_model(library), method)(**options)) for library in (gradsmith, torch))
    assert ours == theirs


def test_apply_visits_children_first():
    ours, theirs = [], []
    tied_model(gradsmith).apply(lambda module: ours.append(type(module).__name__))
    tied_model(torch).apply(lambda module: theirs.append(type(module).__name__))
    assert ours == theirs


def test_the_tree_prints_as_in_pytorch():
    assert repr(tied_model(gradsmith)) == repr(tied_model(torch))


def test_members_are_found_by_path():
    model = tied_model(gradsmith)
    assert model.get_submodule("") is model
    assert model.get_submodule("body.2") is model.first
    assert model.get_parameter("body.0.weight") is model.first.weight
    assert model.get_buffer("body.cache") is model.body.cache
    for find in (model.get_submodule, model.get_parameter, model.get_buffer):
        with pytest.raises(AttributeError, match="training"):
            find("first.training")


def test_assignment_moves_a_name_between_kinds():
    module = nn.Module()
    module.x = 1
    module.register_buffer("y", gradsmith.ones(1), persistent=False)
    module.x = nn.ReLU()
    module.x = module.y = parameter = nn.Parameter(gradsmith.ones(1))
    assert module.x is parameter
    assert list(module.state_dict()) == ["x", "y"]
    assert not list(module.children()) and not list(module.buffers())
    module.x = None
    del module.y
    assert module.x is None and not hasattr(module, "y") and not list(module.parameters())


def test_replacing_a_member_keeps_its_place_and_persistence():
    model = tied_model(gradsmith)
    keys = list(model.state_dict())
    model.first.weight = nn.Parameter(gradsmith.ones(2, 2))
    model.body.cache = gradsmith.zeros(2)
    model.first = nn.Linear(2, 2)
    assert list(model.state_dict()) == keys
    assert model.body.cache.tolist() == [0, 0]


def test_writing_to_the_tables_changes_the_attributes():
    module, child = nn.Linear(1, 1), nn.ReLU()
    module._modules["a"] = child
    module._modules.update(b=child)
    module._modules.setdefault("c", child)
    module._modules |= {"d": child}
    assert module.a is module.b is module.c is module.d is child
    del module._modules["a"]
    module._modules.pop("b")
    module._modules.popitem()
    assert [hasattr(module, name) for name in "abcd"] == [False, False, True, False]
    module._modules = {"e": child}
    module._parameters.clear()
    assert module.e is child and not hasattr(module, "c") and not hasattr(module, "weight")


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (TypeError, lambda library, model: setattr(model, "scale", library.ones(1))),
        (TypeError, lambda library, model: setattr(model, "scale", library.nn.ReLU())),
        (TypeError, lambda library, model: setattr(model, "first", 3)),
        (TypeError, lambda library, model: setattr(model, "count", 3)),
        (TypeError, lambda library, model: model.add_module(1, None)),
        (TypeError, lambda library, model: model.to(library.int64)),
        (KeyError, lambda library, model: model.register_buffer("a.b", None)),
        (KeyError, lambda library, model: model.register_parameter("", None)),
        (KeyError, lambda library, model: model.register_buffer("scale", None)),
        (KeyError, lambda library, model: model.add_module("train", None)),
        (ValueError, lambda library, model: model.train("yes")),
        (AttributeError, lambda library, model: model.missing),
        (AttributeError, lambda library, model: delattr(model, "missing")),
        (AttributeError, lambda library, model: setattr(object.__new__(type(model)), "early", model)),
        (NotImplementedError, lambda library, model: model()),
    ],
)
def test_mistakes_raise_what_pytorch_raises(library, error, mistake):
    model = tied_model(library)
    with pytest.raises(error):
        mistake(library, model)


def test_modes_reach_the_whole_tree():
    model = tied_model(gradsmith)
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    assert not any(parameter.requires_grad for parameter in model.requires_grad_(False).parameters())


def test_zero_grad_drops_or_zeroes_gradients():
    model = tied_model(gradsmith)
    model.first(gradsmith.ones(1, 2)).sum().backward()
    gradient = model.first.bias.grad
    model.zero_grad(set_to_none=False)
    assert model.first.bias.grad is gradient and gradient.tolist() == [0, 0] and model.scale.grad is None
    model.zero_grad()
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize(
    "convert",
    [
        lambda model: model.double(),
        lambda model: model.to(gradsmith.float64),
        lambda model: model.to("cpu", gradsmith.float64),
        lambda model: model.to(dtype=gradsmith.float64, non_blocking=True),
        lambda model: model.to(gradsmith.ones(1, dtype=gradsmith.float64)),
    ],
)
def test_conversion_keeps_parameters_and_leaves_integers_alone(convert):
    model = tied_model(gradsmith)
    weight = model.first.weight
    model.first(gradsmith.ones(1, 2)).sum().backward()
    assert convert(model) is model
    assert model.first.weight is weight and weight.is_leaf and weight.requires_grad
    assert weight.dtype == weight.grad.dtype == model.body.cache.dtype == gradsmith.float64
    assert model.count.dtype == gradsmith.int64
    model.first(gradsmith.ones(1, 2, dtype=gradsmith.float64)).sum().backward()
    assert weight.grad.tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_independent_and_keeps_its_ties(duplicate):
    model = tied_model(gradsmith)
    model.scale.requires_grad = False
    model.scale.tag = "frozen"
    other = duplicate(model)
    assert type(other.scale) is nn.Parameter and not other.scale.requires_grad and other.scale.tag == "frozen"
    assert other.first.weight is other.body[0].weight is other.get_parameter("first.weight")
    assert other.first.weight.tolist() == model.first.weight.tolist()
    nn.init.zeros_(other.scale)
    other.extra = nn.ReLU()
    assert model.scale.item() == 1 and not hasattr(model, "extra") and other.extra in other.children()


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
def test_a_shallow_copy_shares_its_tables_but_not_its_settings(library):
    layer = library.nn.Linear(1, 1)
    other = copy.copy(layer)
    other.bias, other.in_features = None, 7
    assert other.weight is layer.weight and other.bias is layer.bias is None and layer.in_features == 1


def test_a_model_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        model = tied_model(gradsmith)
        alive = weakref.ref(model.first)
        del model
        assert alive() is None
    finally:
        gc.enable()


def test_a_parameter_is_a_leaf_on_the_same_storage():
    source = gradsmith.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(source)
    assert parameter.is_leaf and parameter.requires_grad and type(parameter * 2) is gradsmith.Tensor
    nn.init.zeros_(parameter)
    assert source.tolist() == [0, 0]
    assert nn.Parameter().shape == (0,)
    with pytest.raises(TypeError, match="list"):
        nn.Parameter([1.0])
