"""What programs expect of `torch.compile` and `torch.compiler`, and the bounds on what is cached."""

import copy
import inspect
import os
import pickle
import subprocess
import sys
import textwrap

import pytest
import torch as pytorch

import gradsmith as torch
from gradsmith import _C, nn
from gradsmith._deferral import planner, plans

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Watcher(nn.Linear):
    def forward(self, x, scale=1):
        self.was_deferred = _C.is_deferring()
        return super().forward(x) * scale


def is_compiled(model):
    model(torch.ones(2))
    return model.was_deferred


@pytest.fixture
def built(monkeypatch):
    """The structures for which a plan was asked."""
    found, plan_of = [], plans.plan_of
    monkeypatch.setattr(plans, "plan_of", lambda structure: found.append(structure) or plan_of(structure))
    return found


def test_it_takes_pytorchs_arguments():
    options = {"fullgraph": True, "dynamic": False, "backend": "inductor", "mode": "max-autotune", "options": None}
    assert set(options) <= set(inspect.signature(pytorch.compile).parameters)
    assert is_compiled(torch.compile(Watcher(2, 2), **options)) and is_compiled(torch.compile(**options)(Watcher(2, 2)))
    assert is_compiled(torch.compiler.compile(Watcher(2, 2)))
    assert not is_compiled(torch.compile(Watcher(2, 2), disable=True))
    with pytest.raises(TypeError, match="fast"):
        torch.compile(abs, fast=True)


def test_a_compiled_module_shares_all_with_the_original():
    model = Watcher(2, 2)
    compiled = torch.compile(model)
    assert compiled._orig_mod is model and isinstance(compiled, Watcher) and torch.compile(compiled) is compiled
    assert is_compiled(compiled) and not is_compiled(model) and repr(compiled) == repr(model)
    compiled.eval().bias = None
    assert not model.training and list(model.state_dict()) == list(compiled.state_dict()) == ["weight"]
    compiled.forward(torch.ones(2), scale=2)
    assert model.was_deferred and list(inspect.signature(compiled.forward).parameters) == ["x", "scale"]


def test_a_compiled_container_is_still_one():
    compiled = torch.compile(nn.Sequential(nn.Identity(), Watcher(2, 2)))
    assert len(compiled) == 2 and type(compiled)(compiled[1])(torch.ones(2)).shape == (2,) and compiled[1].was_deferred
    assert compiled[1:](torch.ones(2)).shape == (2,)


def test_it_loads_what_a_module_that_pytorch_compiled_saved(tmp_path):
    theirs = pytorch.nn.Sequential(pytorch.nn.BatchNorm1d(2))
    theirs[0].running_mean += 3
    pytorch.save(pytorch.compile(theirs, backend="eager").state_dict(), tmp_path / "state.pt")
    ours = torch.compile(nn.Sequential(nn.BatchNorm1d(2)))
    ours.load_state_dict(torch.load(tmp_path / "state.pt"))
    assert ours[0].running_mean.tolist() == [3, 3]


def test_copies():
    compiled, in_place = torch.compile(Watcher(2, 2)), Watcher(2, 2)
    in_place.compile(mode="default")
    assert is_compiled(copy.deepcopy(compiled)) and copy.deepcopy(compiled).weight is not compiled.weight
    assert is_compiled(in_place) and not is_compiled(copy.deepcopy(in_place))
    assert type(pickle.loads(pickle.dumps(compiled))) is type(pickle.loads(pickle.dumps(in_place))) is Watcher


def test_a_whole_compiled_module_loads_as_safely_as_a_plain_one(tmp_path):
    torch.save(torch.compile(nn.Linear(2, 3)), tmp_path / "model.pt")
    with torch.serialization.safe_globals([nn.Linear]):
        assert torch.load(tmp_path / "model.pt")(torch.ones(2)).shape == (3,)


def test_a_compiled_method_binds():
    class Model:
        @torch.compile
        def run(self, x):
            """Its words."""
            return self, _C.is_deferring(), x

    model = Model()
    assert model.run(x=3) == (model, True, 3) and Model.run.__doc__ == "Its words."


def test_disable_runs_its_ops_at_once():
    inner = torch.compiler.disable(lambda x: (x.sin().cos(), _C.is_deferring()))
    explanation = torch.explain(lambda x: inner(x * 2 + 1), torch.ones(9))
    assert [kernel.ops for kernel in explanation.kernels] == [("mul", "add")] and explanation.result[1] is False
    assert not torch.compiler.is_compiling()


def test_a_plan_is_built_when_its_structure_comes_again_whatever_the_numbers(built):
    function = torch.compile(lambda x, rate: x * rate + 7)
    counts = [(function(torch.ones(5000), rate)[0].item() - rate, len(built)) for rate in (0.25, 0.75, 8.0, 9.0)]
    assert counts == [(7, 0), (7, 1), (7, 1), (7, 1)]
    torch.compiler.reset()
    assert not planner._plans


def test_shapes_that_keep_changing_do_not_compile_without_end(built):
    function = torch.compile(lambda x: x * 2 + 1)
    for length in [*range(5000, 5180)] * 5:
        assert function(torch.ones(length)).sum() == 3 * length
    assert 1 <= len(built) <= 6


def test_plans_and_their_libraries_leave_memory_and_disk(monkeypatch, tmp_path):
    def libraries():
        with open("/proc/self/maps") as maps:
            return len({line.split()[5] for line in maps if ".loading-" in line})

    monkeypatch.setenv("GRADSMITH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(planner, "MOST_PLANS", 2)
    monkeypatch.setattr(plans, "MOST_STORED_BYTES", 50_000)
    before = libraries()
    for length in range(20, 27):
        torch.explain(lambda x: x * 2 + 1, torch.ones(length))
    assert len(planner._plans) == 2 and libraries() <= before + 2
    assert 0 < sum(entry.stat().st_size for entry in (tmp_path / "steps").glob("*.so")) <= 50_000


def run(program, tmp_path, *command, **settings):
    (tmp_path / "program.py").write_text(textwrap.dedent(program))
    environment = os.environ | {"GRADSMITH_CACHE_DIR": str(tmp_path)} | settings
    return subprocess.check_output([sys.executable, *command, tmp_path / "program.py"], env=environment, text=True)


CALLS = """
    import sys, warnings, gradsmith
    function = gradsmith.compile(lambda x: (x * 2 + 1).sum())
    with warnings.catch_warnings(record=True, action="always") as seen:
        print([function(gradsmith.ones(1000 * count)).item() / 1000 for count in (6, 6, 6, 5, 5)])
    print([str(each.message).count("no-compiler") for each in seen], "jinja2" in sys.modules)
"""


def test_with_no_compiler_it_warns_once_and_runs_plainly(tmp_path):
    assert run(CALLS, tmp_path, CC="no-compiler") == "[18.0, 18.0, 18.0, 15.0, 15.0]\n[1] True\n"


def test_a_second_process_finds_its_plans_on_disk(tmp_path):
    assert [run(CALLS, tmp_path).splitlines()[1] for _ in range(2)] == ["[] True", "[] False"]


def test_run_compiles_a_whole_script(tmp_path):
    program = """
        import torch
        weight = torch.zeros(5000, requires_grad=True)
        optimizer = torch.optim.SGD([weight], 0.25)
        for _ in range(5):
            optimizer.zero_grad()
            ((weight - 1) ** 2).sum().backward()
            optimizer.step()
        print(weight[0].item())
    """
    assert run(program, tmp_path, "-m", "gradsmith", "run") == "0.96875\n" and not (tmp_path / "steps").exists()
    assert run(program, tmp_path, "-m", "gradsmith", "run", "--compile") == "0.96875\n"
    assert len(list((tmp_path / "steps").glob("*.so"))) == 1
