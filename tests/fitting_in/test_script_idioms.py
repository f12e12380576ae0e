"""Small things that scripts do around their training loops."""

import pickle
import subprocess
import sys

import pytest
import torch

import gradsmith
from gradsmith._compat.release import Release


def test_the_version_is_ordered_by_its_numbers(tmp_path):
    check = "import torch; v = torch.__version__; assert v >= '2.4' and v > (2, 9) and v <= '2.13' and v < '10.0'"
    check += "; torch.nn.modules.utils._pair; import torch.nn.common_types"
    (tmp_path / "script.py").write_text(check)
    subprocess.run([sys.executable, "-m", "gradsmith", "run", tmp_path / "script.py"], check=True)


def test_the_version_is_saved_as_a_plain_string():
    assert type(pickle.loads(pickle.dumps(Release("2.13.0")))) is str


def test_torchscript_marks_change_nothing():
    for mark in (gradsmith.jit.script, gradsmith.jit.export, gradsmith.jit.ignore, gradsmith.jit.ignore()):
        assert mark(abs) is abs
    assert not gradsmith.jit.is_scripting()


def test_fork_rng_puts_the_stream_back():
    with gradsmith.random.fork_rng():
        inside = gradsmith.rand(3)
    assert gradsmith.equal(inside, gradsmith.rand(3))


def test_the_ctc_layer_passes_on_its_options():
    def loss(lib):
        scores = lib.arange(24.0).cos().reshape(4, 2, 3).log_softmax(2)
        return lib.nn.CTCLoss(2, "sum", True)(scores, lib.tensor([[0, 1], [1, 1]]), (4, 2), (2, 2)).item()

    assert loss(gradsmith) == pytest.approx(loss(torch))
