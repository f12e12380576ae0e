"""Optimizers' hooks fire in PyTorch's order, and averaged models and Muon follow PyTorch's."""

import copy
import importlib

import pytest
from agreement import assert_same_results

import gradsmith


@pytest.mark.parametrize("is_foreign", [False, True])
def test_hooks_fire_in_order_and_may_change_what_passes(is_foreign):
    def program(t):
        class Mixin:
            def step(self, closure=None):
                return closure and closure()

        class Foreign(Mixin, t.optim.Optimizer):
            pass

        home, seen = importlib.import_module(f"{t.__name__}.optim.optimizer"), []
        optimizer = Foreign([t.ones(1)], {"lr": 1}) if is_foreign else t.optim.SGD([t.ones(1)])

        def note(label, result=None):
            return lambda *args: seen.append((label, len(args))) or result

        optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: 7}))
        optimizer.register_step_post_hook(note("post"))
        with (
            optimizer.register_step_pre_hook(note("pre")),
            home.register_optimizer_step_pre_hook(note("every pre")),
            home.register_optimizer_step_post_hook(note("every post")),
        ):
            seen.append(optimizer.step())
        seen += [optimizer.step(), copy.deepcopy(optimizer).step()]
        state = optimizer.state_dict()
        for event in ("state_dict_pre", "state_dict_post", "load_state_dict_pre", "load_state_dict_post"):
            getattr(optimizer, f"register_{event}_hook")(note(event))
            getattr(optimizer, f"register_{event}_hook")(note("first", state | {"extra": 1}), prepend=True)
        optimizer.load_state_dict({})
        return [list(optimizer.state_dict()), seen]

    assert_same_results(program)


def test_hooks_fire_once_through_a_subclass_and_a_wrapper():
    class Subclass(gradsmith.optim.SGD):
        def step(self):
            super().step()

    class Wrapper(gradsmith.optim.Optimizer):
        def __init__(self, inner):
            self.inner = inner

        def step(self):
            self.inner.step()

    inner, seen = Subclass([gradsmith.ones(1)]), []
    with gradsmith.optim.optimizer.register_optimizer_step_post_hook(lambda optimizer, *_: seen.append(optimizer)):
        Wrapper(inner).step()
    assert seen == [inner]


@pytest.mark.parametrize(("strategy", "epochs", "is_ema"), [("cos", 3, False), ("linear", 4, True), ("cos", 0, True)])
def test_weight_averaging(strategy, epochs, is_ema):
    def program(t):
        swa, model, rates = t.optim.swa_utils, t.nn.Sequential(t.nn.Linear(2, 3), t.nn.BatchNorm1d(3)), []
        options = {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True} if is_ema else {}
        averaged, optimizer = swa.AveragedModel(model, **options), t.optim.SGD(model.parameters(), 0.1)
        schedule = swa.SWALR(optimizer, 0.02, epochs, strategy)
        for _ in range(6):
            model(t.randn(4, 2)).sin().sum().backward()
            optimizer.step()
            schedule.step()
            averaged.update_parameters(model)
            rates += schedule.get_last_lr()
        before = copy.deepcopy(list(averaged.state_dict().items()))
        swa.update_bn([(t.randn(4, 2), None) for _ in range(3)], averaged)
        return [t.tensor(rates), before, list(averaged.state_dict().items())]

    assert_same_results(program)


@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 2}])
def test_muon(settings):
    def program(t):
        weights = [t.randn(shape, requires_grad=True) for shape in ((6, 3), (3, 6))]
        optimizer = t.optim.Muon(weights, 0.1, **settings)
        for _ in range(3):
            for weight in weights:
                weight.grad = t.randn_like(weight)
            optimizer.step()
        return weights

    # The iteration is in bfloat16, which has two or three digits, and each step is about 0.05.
    assert_same_results(program, (0, 5e-3))


def test_parallel_lists_are_grouped_by_dtype():
    def program(t):
        tensors = [t.ones(1), t.ones(2).float(), t.ones(3)]
        groups = t.optim.Optimizer._group_tensors_by_device_and_dtype([tensors, [None, *tensors[1:]], []], True)
        return [groups[t.device("cpu"), dtype] for dtype in (t.float64, t.float32)]

    assert_same_results(program)
