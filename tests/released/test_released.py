"""The two promises: what the release at commit 04de411 offered is still there, and what it stored still opens.

That release wrote the files in this folder. They are never written again, because a later build would only agree
with itself.
"""

import importlib
import inspect
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gradsmith as torch
from gradsmith import nn

HERE = Path(__file__).parent


def parameters(thing):
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        p.name for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD, p.POSITIONAL_ONLY) and p.name != "self"
    ]


def trained():
    torch.manual_seed(0)
    model = nn.Sequential(nn.utils.weight_norm(nn.Linear(3, 4)), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
    optimizer = torch.optim.AdamW(model.parameters(), 0.1)
    return model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 2)


def step(model, optimizer, scheduler):
    optimizer.zero_grad()
    loss = model(torch.randn(5, 3)).pow(2).mean()
    loss.backward()
    optimizer.step()
    scheduler.step()
    return loss.item()


def test_every_released_name_and_argument_is_still_there():
    lost = []
    for path, arguments in json.loads((HERE / "names.json").read_text()).items():
        module, members = path.split(":")
        try:
            thing = importlib.import_module(module)
            for member in members.split("."):
                thing = getattr(thing, member)
        except (ImportError, AttributeError):
            lost.append(path)
            continue
        if now := parameters(thing):
            lost += [f"{path}({argument})" for argument in arguments if argument not in now]
    assert not lost


def test_a_checkpoint_resumes_where_it_stopped():
    saved, parts = torch.load(HERE / "checkpoint.pt"), trained()
    for part, state in zip(parts, saved["states"], strict=True):
        part.load_state_dict(state)
    torch.set_rng_state(saved["random"])
    assert [step(*parts) for _ in range(3)] == pytest.approx(saved["losses"], rel=1e-4)


def test_whole_pickled_objects_go_on_training():
    parts = torch.load(HERE / "whole.pt", weights_only=False)
    saved = torch.load(HERE / "checkpoint.pt")
    torch.set_rng_state(saved["random"])
    assert [step(*parts) for _ in range(3)] == pytest.approx(saved["losses"], rel=1e-4)


def test_a_plain_pickle_opens():
    tensor, dtype, size, device = pickle.loads((HERE / "plain.pickle").read_bytes())
    assert (tensor.tolist(), dtype, size, device) == (
        [[0, 3], [1, 4], [2, 5]],
        torch.float64,
        (2, 3),
        torch.device("cpu"),
    )


def test_a_module_with_hooks_and_a_state_of_its_own_goes_on_working():
    module = pickle.loads((HERE / "hooked.pickle").read_bytes()).double()
    x = torch.ones(1, dtype=torch.float64, requires_grad=True)
    (y := module(x)).backward()
    assert (y.item(), x.grad.item(), module.calls.dtype) == (18, 30, torch.float64)
    module.handle.remove()
    module.layer = nn.Identity()
    assert (module(x).item(), module.state_dict()["calls"].item()) == (3, 2)


def test_an_op_file_loads():
    assert torch.load_ops(HERE / "ops.yaml").snake(torch.tensor(0.5), 2.0).item() == pytest.approx(0.85404, abs=1e-5)


def test_another_packages_wheel_runs_without_a_compiler(tmp_path):
    zipfile.ZipFile(next(HERE.glob("*.whl"))).extractall(tmp_path)
    code = (
        "import activations, gradsmith as g; x = g.ones(3, requires_grad=True); "
        "activations.squared_relu(3 * x).sum().backward(); print(x.grad[0].item())"
    )
    env = {"CC": "false", "GRADSMITH_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == 18


def test_every_function_and_class_that_a_released_pickle_can_name_is_found():
    """A model's attributes and a data set's transforms are pickled so, and the path is often a private module's."""
    paths = json.loads((HERE / "pickled_paths.json").read_text())
    for module, names in paths.items():
        for name in names.split():
            assert callable(pickle.loads(f"\x80\x04c{module}\n{name}\n.".encode("latin-1")))
    assert "from_numpy" in paths["gradsmith._numpy"]


def test_a_programs_own_distributions_expand_print_and_skip_validation():
    families = torch.distributions

    class Shifted(families.Distribution):
        arg_constraints = {"loc": families.constraints.real}  # noqa: RUF012

        def __init__(self, loc):
            self.loc, self.note = loc, "kept"
            super().__init__(loc.shape)

    class Unit(families.Normal):
        def __init__(self, loc):
            self.note = "kept"
            super().__init__(loc, 1.0, validate_args=False)

    class Bare(families.Distribution):
        pass

    for kind in (Shifted, Unit):
        wide = kind(torch.zeros(2)).expand((3, 2))
        assert (type(wide), wide.batch_shape, wide.loc.shape, wide.note) == (kind, (3, 2), (3, 2), "kept")
    assert wide.sample().shape == (3, 2)
    wide._validate_sample(torch.tensor(torch.nan))
    assert repr(Bare()) == "Bare()"
