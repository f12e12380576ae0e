"""Each schedule gives PyTorch's rates and momenta, also after it is saved and resumed."""

import inspect
import io
import pickle

import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith

SCHEDULES = [
    lambda s, o: s.StepLR(o, 3, 0.5),
    lambda s, o: s.MultiStepLR(o, [2, 5, 5, 11]),
    lambda s, o: s.ExponentialLR(o, 0.9),
    lambda s, o: s.ConstantLR(o, 0.2, 9),
    lambda s, o: s.LinearLR(o, 0.1, 0.8, 9),
    lambda s, o: s.PolynomialLR(o, 10, 2.0),
    lambda s, o: s.CosineAnnealingLR(o, 4, 0.01),
    lambda s, o: s.LambdaLR(o, [lambda epoch: 1 / (1 + epoch), lambda epoch: epoch]),
    lambda s, o: s.MultiplicativeLR(o, lambda epoch: 0.9 + epoch / 100),
    lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    lambda s, o: s.OneCycleLR(o, [1.0, 2.0], 15),
    lambda s, o: s.OneCycleLR(o, 1.0, epochs=3, steps_per_epoch=5, anneal_strategy="linear", three_phase=True),
    lambda s, o: s.CyclicLR(o, 0.1, [1.0, 2.0], 2, 3, "triangular2"),
    lambda s, o: s.CyclicLR(o, 0.1, 1.0, 3, mode="exp_range", gamma=0.9, cycle_momentum=False),
    lambda s, o: s.CyclicLR(o, 0.1, 1.0, 3, scale_fn=lambda cycle: 1 / cycle),
    lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
    lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1, 1.0, 3), s.CosineAnnealingLR(o, 6), s.StepLR(o, 2)], [3, 9]),
    lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.CosineAnnealingWarmRestarts(o, 3)], [4]),
    lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=[0.002, 0]),
    lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 0, 1.5, "abs"),
]


def start(library, schedule, kind="SGD"):
    groups = [{"params": [library.ones(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.5)]
    optimizer = getattr(library.optim, kind)(groups)
    return optimizer, schedule(library.optim.lr_scheduler, optimizer)


def follow(optimizer, scheduler, epochs):
    history = []
    for epoch in epochs:
        optimizer.step()
        scheduler.step(*[abs(epoch - 3.0)] * ("Plateau" in type(scheduler).__name__))
        settings = [(g["lr"], g["betas"][0] if "betas" in g else g["momentum"]) for g in optimizer.param_groups]
        history.append([scheduler.get_last_lr(), *settings])
    return history


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_rates_and_momenta_are_pytorchs(schedule, kind):
    ours, theirs = start(gradsmith, schedule, kind), start(torch, schedule, kind)
    assert_allclose(ours[1].get_last_lr(), theirs[1].get_last_lr(), rtol=1e-12)
    assert_allclose(follow(*ours, range(14)), follow(*theirs, range(14)), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("writer", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_saved_schedule_resumes(schedule, writer):
    old, new = start(writer, schedule), start(gradsmith, schedule)
    follow(*old, range(7))
    writer.save([part.state_dict() for part in old], file := io.BytesIO())
    for part, state in zip(new, gradsmith.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    assert_allclose(follow(*new, range(7, 14)), follow(*old, range(7, 14)), rtol=1e-12, atol=1e-15)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("schedule", SCHEDULES[:10])
def test_jumping_to_an_epoch(schedule):
    def rates(library):
        _, scheduler = start(library, schedule)
        return [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in (6, 2, 12)]

    assert_allclose(rates(gradsmith), rates(torch), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    "make",
    [
        lambda s, o: s.StepLR(o, 2, last_epoch=3),
        lambda s, o: s.ExponentialLR(o, 0.5, 3),
        lambda s, o: s.LinearLR(o, total_iters=8, last_epoch=3),
        lambda s, o: s.CosineAnnealingLR(o, 9, last_epoch=3),
        lambda s, o: s.LambdaLR(o, lambda epoch: 1 / epoch, 3),
    ],
)
def test_resuming_by_last_epoch(make):
    def rates(library):
        optimizer, first = start(library, SCHEDULES[2])
        follow(optimizer, first, range(4))
        return follow(optimizer, make(library.optim.lr_scheduler, optimizer), range(4))

    assert_allclose(rates(gradsmith), rates(torch), rtol=1e-12)


def test_a_rate_that_is_a_tensor_changes_in_place_and_a_scheduler_pickles():
    rate = gradsmith.tensor(1.0)
    scheduler = gradsmith.optim.lr_scheduler.StepLR(gradsmith.optim.SGD([gradsmith.ones(1)], rate), 1, 0.5)
    scheduler.step()
    assert (rate.item(), scheduler.base_lrs[0].item(), pickle.loads(pickle.dumps(scheduler)).last_epoch) == (0.5, 1, 1)


@pytest.mark.parametrize("name", gradsmith.optim.lr_scheduler.__all__)
def test_signatures_are_pytorchs(name):
    ours, theirs = (inspect.signature(getattr(t.optim.lr_scheduler, name)).parameters for t in (gradsmith, torch))
    assert [(p.name, p.default) for p in ours.values()] == [(p.name, p.default) for p in theirs.values()]


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize(
    ("schedule", "error"),
    [
        (lambda s, o: s.StepLR([], 1), TypeError),
        (lambda s, o: s.StepLR(o, 1, last_epoch=2), KeyError),
        (lambda s, o: s.LambdaLR(o, [abs]), ValueError),
        (lambda s, o: s.LinearLR(o, 0), ValueError),
        (lambda s, o: s.OneCycleLR(o, 1.0), ValueError),
        (lambda s, o: follow(o, s.OneCycleLR(o, 1.0, 5), range(6)), ValueError),
        (lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [3]), ValueError),
        (lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]), ValueError),
        (lambda s, o: s.ReduceLROnPlateau(o, "least"), ValueError),
    ],
)
def test_bad_settings_raise_what_pytorch_raises(library, schedule, error):
    with pytest.raises(error):
        start(library, schedule)
