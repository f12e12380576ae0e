"""Each optimizer follows PyTorch's trajectory and keeps PyTorch's state."""

import inspect

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "eps": 0.01, "amsgrad": True}),
    ("Adam", {"weight_decay": 0.1, "maximize": True}),
    ("Adam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "foreach": True}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.5, "amsgrad": True, "maximize": True}),
    *((name, {}) for name in ("RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam")),
    *((name, {}) for name in ("ASGD", "Rprop", "Adafactor")),
    ("ASGD", {"lambd": 0.1, "alpha": 0.5, "t0": 2, "weight_decay": 0.1, "maximize": True}),
    ("Rprop", {"etas": (0.3, 2), "step_sizes": (0.02, 0.3), "maximize": True}),
    ("Adafactor", {"beta2_decay": -0.5, "eps": (0.5, 0.9), "d": 1.1, "weight_decay": 0.1, "maximize": True}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.7, "centered": True, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 2, "weight_decay": 0.1, "maximize": True}),
    ("Adadelta", {"rho": 0.5, "eps": 0.1, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {"betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"momentum_decay": 0.3, "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"betas": (0.5, 0.9), "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
]


def train(library, name, settings, dtype):
    """Six steps with two groups, a changing rate, and a parameter that sometimes has no gradient."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        return library.from_numpy(np.array(rng.normal(size=shape), dtype=dtype))

    busy, rare, scalar = parameters = [library.nn.Parameter(draw(*shape)) for shape in ((3, 7), (5,), ())]
    groups = [{"params": [busy, rare]}, {"params": scalar, "lr": 0.3}]
    optimizer = getattr(library.optim, name)(groups, lr=0.1, **settings)
    for step in range(6):
        optimizer.zero_grad()
        for parameter in parameters if step in (2, 4) else (busy, scalar):
            parameter.grad = draw(*parameter.shape)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    results = {"busy": busy, "rare": rare, "scalar": scalar, "gradient": busy.grad}
    saved = optimizer.state_dict()
    results |= {(index, key): value for index, state in saved["state"].items() for key, value in state.items()}
    return {key: value.detach().numpy() for key, value in results.items()}, saved["param_groups"], repr(optimizer)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(("name", "settings"), SETTINGS, ids=str)
def test_parameters_and_state_follow_pytorch(name, settings, dtype, tolerance):
    ours, *our_description = train(gradsmith, name, settings, dtype)
    theirs, *their_description = train(torch, name, settings, dtype)
    assert our_description == their_description
    assert list(ours) == list(theirs)
    for key in theirs:
        assert_allclose(ours[key], theirs[key], rtol=tolerance, atol=tolerance, err_msg=str(key), strict=True)


@pytest.mark.parametrize("name", ["LBFGS", "Muon", *dict(SETTINGS)])
def test_signatures_are_pytorchs(name):
    def signature(library):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(getattr(library.optim, name)).parameters.values()
        ]

    assert signature(gradsmith) == signature(torch)


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "torch"])
@pytest.mark.parametrize(
    ("name", "settings", "error"),
    [
        ("SGD", {"lr": -1}, ValueError),
        ("SGD", {"momentum": -1}, ValueError),
        ("SGD", {"weight_decay": -1}, ValueError),
        ("SGD", {"nesterov": True}, ValueError),
        ("SGD", {"nesterov": True, "momentum": 0.9, "dampening": 0.1}, ValueError),
        ("Adam", {"lr": float("nan")}, ValueError),
        ("Adam", {"eps": -1}, ValueError),
        ("Adam", {"betas": (0.9, 1.0)}, ValueError),
        ("AdamW", {"betas": (-0.1, 0.9)}, ValueError),
        ("AdamW", {"fused": True, "foreach": True}, RuntimeError),
    ],
)
def test_bad_settings_raise_what_pytorch_raises(library, name, settings, error):
    with pytest.raises(error):
        getattr(library.optim, name)([library.ones(1, requires_grad=True)], **settings)


@pytest.mark.parametrize("flag", ["differentiable", "capturable"])
def test_unsupported_flags_are_refused(flag):
    parameters = [gradsmith.ones(1, requires_grad=True)]
    with pytest.raises(NotImplementedError, match=flag):
        gradsmith.optim.Adam(parameters, **{flag: True})
    with pytest.raises(NotImplementedError, match=flag):
        gradsmith.optim.Adam([{"params": parameters, flag: True}])


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_closure_runs_with_gradients_on_and_the_rate_may_be_a_tensor(name):
    x = gradsmith.ones(1, requires_grad=True)
    optimizer = getattr(gradsmith.optim, name)([x], lr=gradsmith.tensor(0.25))

    def closure():
        loss = x.sum()
        loss.backward()
        return loss

    with gradsmith.no_grad():
        assert optimizer.step(closure).item() == 1
    assert x.item() == pytest.approx(0.75) and x.is_leaf


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_step_invalidates_graphs_that_saved_the_parameter(name):
    x = gradsmith.ones(1, requires_grad=True)
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    getattr(gradsmith.optim, name)([x]).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.1, "max_iter": 5},
        {"lr": 0.2, "history_size": 2, "max_eval": 4},
        {"line_search_fn": "strong_wolfe", "max_iter": 7},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 6, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "lr": 1e-3, "max_iter": 3, "max_eval": 20},
        {"line_search_fn": "strong_wolfe", "lr": 1e-3, "max_iter": 2},
        {"line_search_fn": "strong_wolfe", "max_iter": 200, "tolerance_grad": 1e-3},
    ],
    ids=str,
)
def test_lbfgs_visits_the_points_that_pytorchs_does(settings):
    def losses(library):
        x, y, unused = (library.tensor(v, dtype=library.float64, requires_grad=True) for v in ([-1.2, 0.3], 1.0, 0.0))
        optimizer, seen = library.optim.LBFGS([x, y, unused], **settings), []

        def closure():
            optimizer.zero_grad()
            loss = (10 * (y - x * x) ** 2 + (1 - x) ** 2).sum()
            loss.backward()
            seen.append(loss.item())
            return loss

        for _ in range(3):
            seen.append(optimizer.step(closure).item())
            optimizer.load_state_dict(optimizer.state_dict())
        return [*seen, *x.tolist(), y.item()]

    assert_allclose(losses(gradsmith), losses(torch), rtol=1e-7, atol=1e-12)
