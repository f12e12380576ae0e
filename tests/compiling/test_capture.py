"""A captured function gives what the plain one does, with its Python stopped, or else it raises."""

import copy
import dataclasses
import itertools
import random

import numpy as np
import pytest
from test_compile import assert_same, batch, data, frozen, network, training_step

import gradsmith as torch
from gradsmith import nn, optim
from gradsmith.nn import functional
from gradsmith.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CALLS = 14


def check(scenario, most_runs):
    """`scenario(wrap)` gives the same when captured, and the function's Python then runs only so often."""
    runs = []

    def captured(fn):
        return torch.capture(lambda *args, **kwargs: runs.append(1) or fn(*args, **kwargs))

    results = []
    for wrap in (lambda fn: fn, captured):
        torch.manual_seed(0)
        results.append(frozen(scenario(wrap)))
    assert_same(results[1], results[0])
    assert 2 <= len(runs) <= most_runs


OPTIMIZERS = [optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam, optim.Adagrad]


@pytest.mark.parametrize("kind", [*OPTIMIZERS, optim.Adadelta, optim.RMSprop])
def test_optimizers_schedulers_and_clipping_are_live(kind):
    def scenario(wrap):
        model = network()
        optimizer = kind(model.parameters(), lr=0.05)
        scheduler, losses = optim.lr_scheduler.StepLR(optimizer, 5), []

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            loss = functional.mse_loss(model(x), y)
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 20.0)
            optimizer.step()
            scheduler.step()
            return {"loss": loss, "norm": norm}

        for call in range(CALLS):
            x, y = batch(call)
            losses.append([step(x, y * (1000 if call == 8 else 1)), model[0].weight.grad])
            optimizer.param_groups[0]["weight_decay"] = call / 100
        return losses, model.state_dict(), optimizer.state_dict()["state"], scheduler.last_epoch

    check(scenario, 3)


def test_buffers_generators_and_modes_are_live():
    def scenario(wrap):
        model, own = network(nn.BatchNorm1d(5), nn.Dropout(0.3)), torch.Generator().manual_seed(3)
        inner = training_step(model, optim.SGD(model.parameters(), 0.1, 0.9))
        step, losses = wrap(lambda x, y: inner(x + torch.randn(4, generator=own), y)), []
        for call in range(2 * CALLS):
            model.train(call % 7 < 4)
            if call == 20:
                torch.manual_seed(9)
            losses.append(step(*batch(call)))
        return losses, model.state_dict(), torch.rand(2), torch.rand(2, generator=own)

    check(scenario, 5)


def test_a_mode_that_is_read_with_no_call_of_the_module_is_live():
    model = nn.Identity()
    function = torch.capture(lambda x: x * (2 if model.training else 3))
    assert [function(torch.ones(2))[0] for _ in range(4) for _ in [model.train()]] == [2] * 4
    model.eval()
    assert function(torch.ones(2))[0] == 3


def test_replaced_weights_layers_and_state_are_used():
    def scenario(wrap):
        model = network()
        optimizer = optim.Adam(model.parameters(), 0.05)
        step, losses = wrap(training_step(model, optimizer)), []
        for call in range(2 * CALLS):
            if call == 2:
                saved = copy.deepcopy(optimizer.state_dict())
            if call == 6:
                model[0].weight.data = data(99, 5, 4)
            if call == 12:
                model[1] = nn.ReLU()
            if call == 17:
                optimizer.load_state_dict(saved)
            if call == 21:
                model[2].bias.requires_grad_(False)
            losses.append(step(*batch(call)))
        return losses, model.state_dict()

    check(scenario, 13)


def test_added_layers_and_parameter_groups_are_used():
    def scenario(wrap):
        model = network()
        optimizer = optim.SGD(model[0].parameters(), 0.05)
        step, losses = wrap(training_step(model, optimizer)), []
        for call in range(2 * CALLS):
            if call == 8:
                model.append(nn.Tanh())
            if call == 16:
                optimizer.add_param_group({"params": list(model[2].parameters())})
            losses.append(step(*batch(call)))
        return losses, model.state_dict()

    check(scenario, 10)


def test_a_call_that_switches_the_mode_is_not_replayed_in_the_new_one():
    def scenario(wrap):
        model, results = nn.Dropout(), []
        function = wrap(lambda x: (model(x), model.eval().training))
        for call in range(CALLS):
            model.train(call < 5)
            results.append(function(torch.ones(20)))
        return results

    check(scenario, 7)


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_a_checkpoint_is_replayed_unless_it_draws_random_numbers(use_reentrant):
    def scenario(wrap, rate=0.0):
        model = network(nn.Dropout(rate))

        @wrap
        def backward(x):
            checkpoint(model, x.clone().requires_grad_(), use_reentrant=use_reentrant).sum().backward()

        return [(backward(batch(call)[0]), model[0].weight.grad.clone()) for call in range(CALLS)]

    check(scenario, 4)
    with pytest.raises(RuntimeError, match=r"random numbers inside a checkpoint.* \S*test_capture.py"):
        scenario(torch.capture, 0.5)


def test_a_rate_that_the_function_sets_is_refused():
    model = network()
    optimizer = optim.SGD(model.parameters(), 0.05)
    inner = training_step(model, optimizer)

    @torch.capture
    def step(x, y):
        optimizer.param_groups[0]["lr"] *= 0.9
        return inner(x, y)

    with pytest.raises(RuntimeError, match="changes an optimizer's param_groups"):
        for call in range(CALLS):
            step(*batch(call))


def test_a_buffer_that_every_call_replaces_is_refused():
    model = nn.Identity()
    model.register_buffer("last", torch.zeros(3))
    function = torch.capture(lambda x: setattr(model, "last", x * 2))
    with pytest.raises(RuntimeError, match="replaces a module's 'last'"):
        for _ in range(CALLS):
            function(torch.ones(3))


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradients_accumulate_until_they_are_cleared_outside(set_to_none):
    def scenario(wrap):
        model, grads = network(), []
        backward = wrap(lambda x, y: functional.mse_loss(model(x), y).backward())
        for call in range(2 * CALLS):
            x, y = batch(call)
            backward(x.requires_grad_(), y)
            grads.append(frozen([model[0].weight.grad, x.grad]))
            if call % 3 == 2:
                model.zero_grad(set_to_none)
        return grads

    check(scenario, 7)


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    power: int


def test_new_shapes_dtypes_arguments_and_grad_mode_record_again():
    def scenario(wrap):
        function = wrap(lambda given, shift=0.0: (given.x**given.power + shift).sum(0) * torch.is_grad_enabled())
        forms = [lambda x: x, lambda x: x[:2], lambda x: x.t(), lambda x: x.double()]
        results = []
        for call, form, power, mode in itertools.product(range(5), forms, (2, 4), (True, False)):
            with torch.set_grad_enabled(mode):
                results.append(function(Batch(form(data(call, 3, 3)), power), shift=0.25))
        return results

    check(scenario, 2 * 16)


def test_arguments_that_share_memory_are_not_taken_for_separate_ones():
    def scenario(wrap):
        kept, results = torch.ones(4), []
        function = wrap(lambda a, b: a.mul_(2) + b + kept)
        for call in range(CALLS):
            base = data(call, 8)
            a, b = {7: (base[:4],) * 2, 8: (base[:4], base[2:6]), 9: (kept, base[:4])}.get(call, (base[:4], data(0, 4)))
            results.append(frozen([function(a, b), base, kept]))
        return results

    check(scenario, 5)


def test_an_argument_that_the_function_also_closes_over_is_not_redirected():
    first = torch.ones(3)
    function = torch.capture(lambda x: x + first)
    assert [function(first)[0] for _ in range(4)] == [2] * 4 and function(torch.zeros(3))[0] == 1


def test_distributions_are_captured_with_their_checks():
    def scenario(wrap):
        @wrap
        def act(logits, scale):
            choice, noise = torch.distributions.Categorical(logits=logits), torch.distributions.Normal(logits, scale)
            action, coin = choice.sample(), torch.distributions.Bernoulli(logits=logits).sample()
            return action, choice.log_prob(action), choice.entropy(), noise.log_prob(noise.rsample()), coin

        results = [act(data(call, 6, 3), torch.ones(3)) for call in range(CALLS)]
        with pytest.raises(ValueError):
            act(data(0, 6, 3), -torch.ones(3))
        return results

    check(scenario, 2)


def test_a_bad_label_raises_names_the_line_and_updates_nothing():
    model = nn.Linear(4, 2)
    optimizer = optim.SGD(model.parameters(), 0.1)

    @torch.capture
    def step(x, labels):
        optimizer.zero_grad()
        functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    for call in range(5):
        step(data(call, 2, 4), torch.tensor([0, 1]))
    before = model.weight.detach().clone()
    with pytest.raises(IndexError) as caught:
        step(data(0, 2, 4), torch.tensor([0, 2]))
    assert "cross_entropy(model(x), labels)" in caught.value.__notes__[0] and model.weight.equal(before)


def test_a_replay_counts_as_a_change_in_place():
    weight = torch.ones(3, requires_grad=True)
    halve = torch.capture(lambda: weight.detach().mul_(0.5))
    for _ in range(4):
        halve()
    loss = (weight * weight).sum()
    halve()
    with pytest.raises(RuntimeError, match="in.?place"):
        loss.backward()


STATE, COUNTER, WEIGHT = {"last": torch.ones(3)}, itertools.count(), torch.ones(3, requires_grad=True)


def swallows_the_refusal(x):
    try:
        return x * x.sum().item()
    except RuntimeError:
        return x


REFUSED = {
    "reads a tensor's value": [
        lambda x: x * x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: torch.tensor(x.tolist()),
        lambda x: x[: x.long()[0]],
        swallows_the_refusal,
    ],
    "takes a tensor's memory": [lambda x: torch.tensor(np.sort(x.numpy()))],
    "size depends on values": [lambda x: x[x > 0], lambda x: x.nonzero()],
    "random generator": [lambda x: torch.manual_seed(0) and x],
    "different generators": [lambda x: x + torch.rand(3, generator=torch.Generator())],
    "closure": [lambda x: optim.LBFGS([WEIGHT]).step(lambda: x)],
    "another number or another tensor": [
        lambda x: x * random.random(),
        lambda x: STATE.update(last=STATE["last"] + x),
    ],
    "different things": [
        lambda x: x.exp() if next(COUNTER) % 2 else x.sin(),
        lambda x: x + torch.tensor(random.random()),
    ],
}


@pytest.mark.parametrize(("cause", "function"), [(cause, each) for cause in REFUSED for each in REFUSED[cause]])
def test_what_cannot_be_replayed_raises_and_names_the_line(cause, function):
    captured, line = torch.capture(function), function.__code__.co_firstlineno + 2 * (function is swallows_the_refusal)
    with pytest.raises(RuntimeError, match=rf"{cause}.* \S*test_capture.py:{line}\n"):
        for _ in range(4):
            captured(torch.ones(3))


@pytest.mark.parametrize(
    ("function", "argument", "error", "cause"),
    [
        (lambda x: x * WEIGHT, torch.ones(3), RuntimeError, "later backward"),
        (lambda x: x.detach(), WEIGHT * 2, RuntimeError, "graph of its own"),
        (lambda x: Batch(x, 1), torch.ones(3), RuntimeError, "returns a Batch"),
        (lambda x: next(COUNTER), torch.ones(3), RuntimeError, "different Python values"),
        (torch.tensor, np.ones(3), TypeError, "ndarray"),
    ],
)
def test_arguments_and_results_that_cannot_be_replayed_raise(function, argument, error, cause):
    captured = torch.capture(function)
    with pytest.raises(error, match=cause):
        for _ in range(4):
            captured(argument)


def test_inside_a_compiled_or_captured_call_it_is_part_of_that():
    inner = torch.capture(lambda x: x * 2 + 1)
    for outer in (torch.compile(lambda x: inner(x + 1)), torch.capture(lambda x: inner(x + 1))) * 2:
        assert [outer(torch.full((9,), float(value)))[0] for value in range(5)] == [3, 5, 7, 9, 11]
        assert [inner(torch.full((9,), float(value)))[0] for value in range(5)] == [1, 3, 5, 7, 9]
