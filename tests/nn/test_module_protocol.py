"""Subclasses, hooks and hand-made copies take part in a module's life as they do in PyTorch."""

import copy
import inspect
import io
import pickle

import pytest
import torch
from agreement import assert_same_results, difference, outcome

import gradsmith

pytestmark = pytest.mark.filterwarnings("ignore")
SCENARIOS = []
scenario = SCENARIOS.append


@scenario
def the_instance_dict_has_the_same_tables(t):
    return [sorted((name, type(value).__name__) for name, value in vars(t.nn.Linear(1, 1)).items())]


@scenario
def a_member_gives_way_to_the_instance_and_then_the_class(t):
    class Base(t.nn.Module):
        pass

    class Mixin:
        pass

    class Layer(Base, Mixin):
        pass

    layer, seen = Layer(), []
    layer.register_buffer("x", t.ones(1))
    for owner in (Base, Mixin):
        seen.append(layer.x)
        owner.x = owner.__name__
        seen.append(layer.x)
        del owner.x
    vars(layer)["x"] = "own"
    seen.append(layer.x)
    del vars(layer)["x"]
    Base.__getattr__ = lambda self, name: "patched"
    return [*seen, layer.x]


@scenario
def a_class_can_be_swapped_for_one_with_a_property(t):
    layer = t.nn.Linear(2, 2, bias=False)
    before = layer(t.ones(2))
    layer.__class__ = type("Twice", (t.nn.Linear,), {"weight": property(lambda self: 2 * self._parameters["weight"])})
    return before, layer(t.ones(2))


@scenario
def a_table_may_be_of_a_class_of_its_own(t):
    class Doubling(dict):
        def __getitem__(self, name):
            return 2 * super().__getitem__(name)

    layer = t.nn.Linear(2, 2)
    layer._parameters = Doubling(layer._parameters)
    return [layer(t.ones(2))]


@scenario
def a_wrapper_may_delegate_its_attributes(t):
    class Wrapper(t.nn.Module):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

    wrapper = Wrapper()
    wrapper.inner = t.nn.Linear(2, 3)
    return wrapper.out_features, wrapper.weight, hasattr(wrapper, "absent"), "inner" in dir(wrapper)


@scenario
def a_sequential_iterates_over_itself(t):
    class Backwards(t.nn.Sequential):
        def __iter__(self):
            return reversed(self._modules.values())

    model = Backwards(t.nn.Linear(2, 2), t.nn.ReLU(), t.nn.Linear(2, 2), t.nn.Tanh())
    outputs = [model(t.ones(2)), model[1:](t.ones(2))]
    del model[1]
    return [*outputs, model(t.ones(2))]


@scenario
def a_call_goes_through_every_replacement(t):
    class Inner(t.nn.Identity):
        def _call_impl(self, x):
            return super()._call_impl(x) + 1

    model = t.nn.Sequential(Inner(), t.nn.Identity(), t.nn.Identity())
    model[1].forward = lambda x: x * 3
    model[2]._forward_pre_hooks[0] = lambda module, args: args[0] - 10
    return [model(t.ones(1))]


@scenario
def zero_grad_asks_for_the_parameters(t):
    class Hiding(t.nn.Linear):
        def parameters(self, recurse=True):
            return iter([self.bias])

    layer = Hiding(1, 1)
    layer(t.ones(1)).backward()
    layer.zero_grad()
    return layer.weight.grad, layer.bias.grad


@scenario
def hooks_on_every_module_run_first(t):
    module, log, x = t.nn.modules.module, [], t.ones(1, requires_grad=True)
    layer = t.nn.Sequential(t.nn.Tanh())
    layer.register_forward_hook(lambda *_: log.append("own"))
    with (
        module.register_module_forward_pre_hook(lambda m, args: log.append(m._get_name())),
        module.register_module_forward_hook(lambda m, args, kwargs, y: log.append("all") or 2 * y, with_kwargs=True),
        module.register_module_full_backward_pre_hook(lambda m, grads: (3 * grads[0],)),
        module.register_module_buffer_registration_hook(lambda m, name, buffer: buffer + 1),
    ):
        layer(x).backward()
        layer.register_buffer("shifted", t.zeros(1))
    return log, x.grad, layer.shifted, layer(x)


@scenario
def the_older_backward_hook_can_replace_a_gradient(t):
    layer, x = t.nn.ReLU(inplace=True), t.tensor([-1.0, 2.0], requires_grad=True)
    layer.register_backward_hook(lambda module, grad_input, grad_output: (grad_input[0] + grad_output[0],))
    layer(x * 1).sum().backward()
    with pytest.raises(RuntimeError):
        layer.register_full_backward_hook(print)
    return [x.grad]


@scenario
def state_dict_hooks_and_versions(t):
    model, log = t.nn.Sequential(t.nn.BatchNorm1d(1), t.nn.utils.spectral_norm(t.nn.Linear(1, 1))), []

    def hide(module, state, prefix, metadata):
        state[f"{prefix}gain"] = state.pop(f"{prefix}weight")

    def restore(module, state, prefix, metadata, *rest):
        log.append((sorted(state), repr(metadata)))
        state[f"{prefix}weight"] = state.pop(f"{prefix}gain") * 5

    model[0].register_state_dict_pre_hook(lambda module, prefix, keep_vars: log.append(prefix))
    model[0].register_state_dict_post_hook(hide)
    model[0].register_load_state_dict_pre_hook(restore)
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
    state, twin = model.state_dict(), copy.deepcopy(model)
    state["stray"] = 1
    del state["0.num_batches_tracked"]
    keys = twin.load_state_dict(state, strict=False)
    return log, repr(state._metadata), tuple(keys), twin[0].weight, model[0].weight


@scenario
def an_override_may_make_the_members_that_it_loads(t):
    class Growing(t.nn.Module):
        def _load_from_state_dict(self, state, prefix, *rest):
            self.head = t.nn.Linear(1, len(state[f"{prefix}head.bias"]))
            super()._load_from_state_dict(state, prefix, *rest)

    model = Growing()
    model.load_state_dict({"head.weight": t.ones(3, 1), "head.bias": t.ones(3)})
    return [model.head(t.ones(1))]


@scenario
def a_spectral_norm_of_the_first_version_is_converted(t):
    layer = t.nn.utils.spectral_norm(t.nn.Linear(3, 3, bias=False)).eval()
    state = {"weight": 0.5 * layer.weight_orig.detach(), "weight_orig": layer.weight_orig, "weight_u": layer.weight_u}
    layer.load_state_dict(state)
    outputs = [layer(t.ones(3)), layer.weight_v]
    return [*outputs, repr(t.nn.utils.remove_spectral_norm(layer).state_dict()._metadata)]


@scenario
def a_module_has_a_signature(t):
    class Own(t.nn.Module):
        def __call__(self, x): ...

    return [list(inspect.signature(each).parameters) for each in (t.nn.ReLU(), Own(), t.nn.ReLU)]


@scenario
def apply_hands_over_the_parameters_themselves_without_recording(t):
    layer, seen = t.nn.Linear(2, 2), []
    layer._apply(lambda tensor: seen.append(t.is_grad_enabled()) or (2 * tensor if tensor is layer.bias else tensor))
    return seen, layer.weight, layer.bias, layer.bias.is_leaf


@scenario
def sharing_memory_goes_through_an_override_of_apply(t):
    class Keeping(t.nn.Linear):
        def _apply(self, fn):
            self.kept = fn(self.kept)
            return super()._apply(fn)

    layer = Keeping(1, 1)
    layer.kept = t.ones(1)
    return layer.share_memory().kept.is_shared(), layer.weight.is_shared()


@scenario
def an_assigned_buffer_stays_persistent_under_an_override_with_another_default(t):
    class Forgetful(t.nn.Module):
        def register_buffer(self, name, tensor, persistent=False):
            super().register_buffer(name, tensor, persistent)

    module = Forgetful()
    module.register_buffer("kept", t.ones(1), True)
    module.kept = t.zeros(1)
    return [list(module.state_dict())]


@scenario
def versions_lose_a_wrappers_prefix_with_the_keys(t):
    state = t.nn.DataParallel(t.nn.Sequential(t.nn.BatchNorm1d(1))).state_dict()
    t.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    return list(state), repr(sorted(state._metadata.items()))


@scenario
def the_versions_may_be_none(t):
    state = t.nn.Linear(1, 1).state_dict()
    state._metadata = None
    return t.nn.Linear(1, 1).load_state_dict(state)


@scenario
def an_instance_norm_does_not_drop_an_old_files_statistics(t):
    old, new = {"running_mean": t.ones(2)}, t.nn.InstanceNorm1d(2, track_running_stats=True).state_dict()
    load = t.nn.InstanceNorm1d(2).load_state_dict
    return type(outcome(load, old, strict=False)).__name__, list(old), load(new, strict=False).unexpected_keys


@scenario
def a_load_hook_keeps_its_name(t):
    layer = t.nn.Identity()
    layer.register_load_state_dict_pre_hook(scaled_input)
    return [hook.__name__ for hook in layer._load_state_dict_pre_hooks.values()]


@scenario
def the_tables_of_global_hooks_can_be_edited(t):
    table = t.nn.modules.module._global_forward_hooks
    table[-1] = lambda module, args, output: output + 1
    try:
        return t.nn.Identity()(t.ones(1)), t.nn.Identity()._wrapped_call_impl(t.ones(1))
    finally:
        del table[-1]


@scenario
def a_replica_has_tables_of_its_own(t):
    layer = t.nn.BatchNorm1d(2)
    replica = layer._replicate_for_data_parallel()
    replica.running_mean = t.ones(2)
    return list(replica.state_dict()), layer.running_mean, replica.eps


@scenario
def layers_have_the_private_methods_that_subclasses_use(t):
    class Unpadded(t.nn.Embedding):
        def _fill_padding_idx_with_zero(self):
            pass

    up, x = t.nn.ConvTranspose1d(1, 1, 3, 2), t.ones(1, 1, 2)
    return Unpadded(2, 1, 0).weight, [up._output_padding(x, size, [2], [0], [3], 1) for size in (None, [6])]


@scenario
def a_recurrent_layers_flat_weights_follow_its_attributes(t):
    layer = t.nn.GRU(2, 2, bidirectional=True)
    layer.weight_hh_l0 = t.nn.Parameter(t.ones(6, 2))
    seen = list(layer._flat_weights)
    layer._flat_weights = [getattr(layer, name) for name in layer._flat_weights_names]
    return layer._flat_weights_names, seen, layer(t.ones(2, 2))


@scenario
def a_module_list_may_append_by_extending(t):
    class Stack(t.nn.ModuleList):
        def append(self, module):
            return self.extend([module, t.nn.ReLU()])

    return [repr(Stack([t.nn.Tanh()]).append(t.nn.ELU()))]


@scenario
def a_sequential_is_repeated_in_place(t):
    model = alias = t.nn.Sequential(t.nn.ReLU(), t.nn.Tanh())
    model *= 2
    return [repr(alias)]


@scenario
def a_parameter_dict_has_the_rest_of_a_dicts_methods(t):
    table = t.nn.ParameterDict([("b", t.ones(1)), ("a", t.zeros(1))])
    twin, seen = table.copy(), [table.setdefault("c", t.ones(2)), table.setdefault("b"), list(reversed(table))]
    seen += [list(twin | table), list(twin), twin["b"] is table["b"], list(table.fromkeys("yx"))]
    twin |= table
    seen += [table.popitem(), table.clear(), list(table.state_dict()), list(twin.state_dict())]
    return seen


@pytest.mark.parametrize("program", SCENARIOS, ids=lambda program: program.__name__)
def test_it_goes_as_in_pytorch(program):
    assert_same_results(program)


def scaled_input(module, args, kwargs):
    return (args[0] * 3,), kwargs


def doubled_gradient(module, grad_input, grad_output):
    return (2 * grad_input[0],)


def hooked(t):
    layers = [t.nn.utils.weight_norm(t.nn.Linear(2, 3)), t.nn.Tanh(), t.nn.utils.spectral_norm(t.nn.Linear(3, 2))]
    model = t.nn.Sequential(*layers)
    model.handle = model.register_forward_pre_hook(scaled_input, with_kwargs=True)
    model[1].register_full_backward_hook(doubled_gradient)
    return model


def trained(t, model):
    optimizer = t.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(t.ones(2)).pow(2).sum().backward()
        optimizer.step()
    model.handle.remove()
    model.load_state_dict(model.state_dict())
    return [model(t.ones(2)), *model.state_dict().values()]


@pytest.mark.parametrize(("writer", "reader"), [(gradsmith, torch), (torch, gradsmith)])
def test_a_whole_saved_module_keeps_its_hooks_and_trains_in_the_other_library(writer, reader):
    writer.manual_seed(0)
    writer.save(model := hooked(writer), file := io.BytesIO())
    loaded = reader.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert difference(trained(reader, loaded), trained(writer, model)) is None


class Remembering(gradsmith.nn.Linear):
    note = "old"

    def get_extra_state(self):
        return self.note

    def set_extra_state(self, state):
        self.note = state


def test_a_failed_load_puts_back_extra_state_and_what_a_hook_loaded():
    model, other = Remembering(1, 1), gradsmith.nn.Linear(1, 1)
    model.register_load_state_dict_post_hook(lambda *_: other.load_state_dict(state, strict=False) and None)
    before = pickle.dumps([model.state_dict(), other.state_dict()])
    state = {"weight": gradsmith.full((1, 1), 9.0), "_extra_state": "new"}
    with pytest.raises(RuntimeError, match="bias"):
        model.load_state_dict(state)
    assert pickle.dumps([model.state_dict(), other.state_dict()]) == before


def test_flat_weights_that_a_recurrent_layer_would_not_read_draw_a_warning():
    layer = gradsmith.nn.RNN(1, 1)
    with pytest.warns(UserWarning, match="by name"):
        layer._flat_weights = [2 * weight for weight in layer._flat_weights]


def test_a_plain_load_that_fails_writes_to_no_tensor():
    model = gradsmith.nn.Sequential(gradsmith.nn.Linear(2, 2), gradsmith.nn.BatchNorm1d(2))
    versions = [tensor._version for tensor in model.parameters()]
    with pytest.raises(RuntimeError, match="stray"):
        model.load_state_dict(model.state_dict() | {"stray": 1})
    assert [tensor._version for tensor in model.parameters()] == versions
