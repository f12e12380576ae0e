"""Faults in modules that users have reported of other libraries, and their neighbours."""

import copy

import pytest
from reported import assert_values, filled, submodule

import gradsmith as torch
from gradsmith import nn

pytestmark = pytest.mark.filterwarnings("ignore")

# A module that takes part in loading its own state


class Stored(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(filled(1))
        self.register_buffer("table", filled(0))


def test_what_a_load_override_stores_is_not_overwritten():
    """A module that converts its weight while loading, without the base method, keeps the converted value."""

    class Doubling(Stored):
        def _load_from_state_dict(self, state, prefix, *rest):
            self.weight.data.copy_(state[prefix + "weight"] * 2)

    module = Doubling()
    module.load_state_dict({"weight": filled(3), "table": filled(0)})
    assert_values(module.weight, [6, 6])


def test_a_load_override_sees_which_keys_were_missing():
    """After the base method, missing_keys names the absent buffer, so that the module can rebuild it."""

    class Rebuilding(Stored):
        def _load_from_state_dict(self, state, prefix, metadata, strict, missing, *rest):
            super()._load_from_state_dict(state, prefix, metadata, strict, missing, *rest)
            if prefix + "table" in missing:
                self.table.copy_(self.weight.detach() ** 2)

    module = Rebuilding()
    module.load_state_dict({"weight": filled(3)}, strict=False)
    assert_values(module.table, [9, 9])


def test_a_load_override_can_forgive_keys():
    """Keys that the module strikes from the missing and unexpected lists do not fail a strict load."""

    class Forgiving(Stored):
        def _load_from_state_dict(self, state, prefix, metadata, strict, missing, unexpected, errors):
            super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)
            missing[:] = [key for key in missing if key != prefix + "table"]
            unexpected[:] = [key for key in unexpected if key != prefix + "retired"]

    module = Forgiving()
    module.load_state_dict({"weight": filled(3), "retired": filled(5)})
    assert_values(module.weight, [3, 3])


class Versioned(Stored):
    """Version 1 stored the weight, and version 2 stores its logarithm."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version", 1) < 2:
            state[prefix + "weight"] = state[prefix + "weight"].log()
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def test_a_versioned_module_does_not_upgrade_its_own_state_dict():
    """A state dict carries its modules' versions, so the conversion for old files is not applied to a new one."""
    module = Versioned()
    module.load_state_dict(Versioned().state_dict())
    assert_values(module.weight, [1, 1])


def test_state_dict_takes_its_arguments_by_position():
    """An override may pass destination, prefix and keep_vars on in order."""

    class Wrapper(nn.Linear):
        def state_dict(self, destination=None, prefix="", keep_vars=False):
            return super().state_dict(destination, prefix, keep_vars)

    assert list(nn.Sequential(Wrapper(2, 2)).state_dict()) == ["0.weight", "0.bias"]


# Copies of modules


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Identity()
        self.register_buffer("count", torch.zeros(()))

    def forward(self):
        self.count = self.count + 1
        return self.head(self.count)


class OwnSetState(Counting):
    def __setstate__(self, state):
        self.__dict__.update(state)


class OwnGetAndSetState(OwnSetState):
    def __getstate__(self):
        return dict(self.__dict__)


class OwnDeepCopy(Counting):
    def __deepcopy__(self, memo):
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__ = copy.deepcopy(self.__dict__, memo)
        return twin


@pytest.mark.parametrize("kind", [OwnGetAndSetState, OwnDeepCopy, OwnSetState])
def test_a_copy_made_through_the_instance_dict_takes_assignments(kind):
    """With the usual hand-written copying methods, a buffer or a layer that is assigned later is the one in use."""
    module = copy.deepcopy(kind())
    assert [module().item() for _ in range(3)] == [1, 2, 3]
    module.head = nn.Hardtanh()
    assert module().item() == 1


def test_a_layer_that_adopts_anothers_dict_takes_a_new_weight():
    """A subclass that takes over an existing layer's attributes computes with the weight that it is then given."""

    class Adopted(nn.Linear):
        def __init__(self, layer):
            self.__dict__.update(layer.__dict__)

    layer = Adopted(nn.Linear(2, 1, bias=False))
    layer.weight = nn.Parameter(torch.tensor([[3.0, 4.0]]))
    assert_values(layer(filled(1)), [7])


def test_a_getattr_override_sees_reads_of_parameters():
    """A subclass that masks its weight in __getattr__ computes with the masked weight."""

    class Masked(nn.Linear):
        def __getattr__(self, name):
            value = super().__getattr__(name)
            return value.tril() if name == "weight" else value

    layer = Masked(2, 2, bias=False)
    nn.init.ones_(layer._parameters["weight"])
    assert_values(layer(filled(1)), [1, 2])


# Hooks


def test_hooks_move_to_a_replacement_layer_with_their_table():
    """A layer that is given another's table of forward hooks runs them."""
    old, new = nn.Identity(), nn.Identity()
    old.register_forward_hook(lambda module, args, output: output + 1)
    new._forward_hooks = old._forward_hooks
    assert_values(new(filled(1)), [2, 2])


def test_a_hook_table_holds_the_hooks_themselves():
    """Code that looks through the pre-hooks for weight normalisation, in order to remove it, finds it."""
    layer = nn.utils.weight_norm(nn.Linear(2, 2))
    assert [type(hook).__name__ for hook in layer._forward_pre_hooks.values()] == ["WeightNorm"]


def test_sequential_calls_a_layer_whose_call_was_patched():
    """A __call__ that is put on a layer's class afterwards, as profilers do, also runs inside a Sequential."""

    class Layer(nn.Identity):
        pass

    Layer.__call__ = lambda self, x: self.forward(x) + 1
    assert_values(nn.Sequential(Layer())(filled(1)), [2, 2])


def test_the_older_backward_hook_works_on_an_in_place_relu():
    """Saliency code uses register_backward_hook, because the full hook refuses in-place layers."""
    layer, seen = nn.ReLU(inplace=True), []
    layer.register_backward_hook(lambda module, grad_input, grad_output: seen.append(grad_input[0]))
    layer(torch.tensor([-1.0, 1.0], requires_grad=True) * 1).sum().backward()
    assert_values(seen[0], [0, 1])


def test_weight_norm_as_a_parametrization_loads_current_checkpoints():
    """The form of weight normalisation that PyTorch recommends exists, with its keys."""
    layer = submodule("nn.utils.parametrizations").weight_norm(nn.Linear(2, 1, bias=False))
    parts = {"original0": torch.tensor([[10.0]]), "original1": torch.tensor([[3.0, 4.0]])}
    layer.load_state_dict({f"parametrizations.weight.{name}": part for name, part in parts.items()})
    assert_values(layer.weight, [[6, 8]])
