"""What a script finds when it looks around: names that are absent, modules that load late, and switches."""

import pickle
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import jedi
import numpy as np
import pytest
import torch
from agreement import DTYPES, assert_agree
from child_process import run_python

import gradsmith


@pytest.mark.parametrize(
    ("owner", "name", "shown"),
    [
        (gradsmith, "fake_quantize_per_tensor_affine", "torch.fake_quantize_per_tensor_affine"),
        (gradsmith, "package", "torch.package"),
        (gradsmith.nn, "qat", "torch.nn.qat"),
        (gradsmith.nn.functional, "scaled_grouped_mm", "torch.nn.functional.scaled_grouped_mm"),
        (gradsmith.utils.data, "DFIterDataPipe", "torch.utils.data.DFIterDataPipe"),
        (gradsmith.nn.ReLU(), "ipu", "torch.nn.Module.ipu"),
        (gradsmith.ones(1), "to_mkldnn", "torch.Tensor.to_mkldnn"),
        (gradsmith.nn.Parameter, "to_mkldnn", "torch.Tensor.to_mkldnn"),
    ],
)
def test_a_name_of_pytorchs_is_said_to_be_lacking(owner, name, shown):
    with pytest.raises(AttributeError, match=f"gradsmith lacks {shown};"):
        getattr(owner, name)
    with pytest.raises(AttributeError, match="has no attribute 'misspelt'"):
        owner.misspelt
    assert isinstance(owner, type) or name not in dir(owner)


def test_the_compatibility_tables_are_current():
    script = Path(__file__).parents[2] / "docs" / "compatibility.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_editor_completes_ops_methods_and_late_modules(tmp_path):
    # An editor sees the installed layout, as mypy does.
    (tmp_path / "gradsmith").symlink_to(Path(gradsmith.__file__).parent)
    project = jedi.Project(tmp_path, sys_path=[str(tmp_path)], smart_sys_path=False)
    typed = {
        "torch.logsum": "logsumexp",
        "torch.sav": "save",
        "torch.ones(1).exp().masked_f": "masked_fill",
        "torch.ones(1).repeat_i": "repeat_interleave",
        "torch.nn.ConvTranspose2": "ConvTranspose2d",
        "torch.nn.functional.cross_en": "cross_entropy",
        "torch.optim.lr_scheduler.OneC": "OneCycleLR",
        "torch.utils.data.DataL": "DataLoader",
    }
    for text, name in typed.items():
        script = jedi.Script(f"import gradsmith as torch\n{text}", project=project)
        assert name in [completion.name for completion in script.complete()], text


def test_a_bare_import_is_light_and_still_exposes_everything():
    program = """
import sys, gradsmith as torch
print([name for name in ("numpy", "zipfile", "multiprocessing", "gradsmith.optim", "jinja2") if name in sys.modules])
torch.nn.functional, torch.nn.init, torch.optim.SGD, torch.utils.data.DataLoader, torch.backends.cudnn, torch.load
torch.version.cuda, torch.nn.utils, torch.optim.lr_scheduler, torch.distributions, torch.cuda.amp
print("optim" in dir(torch))
"""
    assert run_python(program) == "[]\nTrue\n"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("other", [np, torch])
def test_dlpack_shares_strided_memory_both_ways(other, dtype):
    ours = gradsmith.zeros(4, 6, dtype=getattr(gradsmith, dtype))[1:, ::2].t()
    theirs = other.from_dlpack(ours)
    back = gradsmith.from_dlpack(theirs)
    back[0, 1] = 1
    assert (back.data_ptr(), back.stride(), back.dtype) == (ours.data_ptr(), ours.stride(), ours.dtype)
    assert ours[0, 1] == 1 and theirs[0, 1] == 1
    assert gradsmith.from_dlpack(theirs, copy=True).data_ptr() != ours.data_ptr()


def test_a_capsule_opens_once_and_owns_its_memory():
    array = np.zeros(3)
    owner, capsule = weakref.ref(array), torch.utils.dlpack.to_dlpack(torch.from_numpy(array))
    tensor = gradsmith.utils.dlpack.from_dlpack(capsule).add_(1)
    del array
    with pytest.raises(RuntimeError, match="not yet used"):
        gradsmith.from_dlpack(capsule)
    assert torch.from_dlpack(gradsmith.utils.dlpack.to_dlpack(tensor)).tolist() == owner().tolist() == [1, 1, 1]
    del tensor
    assert owner() is None


def test_dlpack_respects_read_only_memory_and_history():
    with pytest.raises(RuntimeError, match="read-only"):
        gradsmith.from_dlpack(np.frombuffer(bytes(8))).add_(1)
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(gradsmith.ones(1, requires_grad=True))


@pytest.mark.parametrize(
    "program",
    [
        lambda t: [t.ones(1).long().new(2, 3).shape, t.ones(1).double().new([1, 2]), t.ones(2).new()],
        lambda t: [(x := t.ones(2, 3)[1]).nbytes, x.itemsize, x.untyped_storage().nbytes(), x.is_xpu, str(x.layout)],
        lambda t: [t.is_floating_point(t.ones(1)), t.ones(1).long().is_floating_point(), t.ones(1).is_shared()],
        lambda t: pickle.loads(pickle.dumps(t.ones(2, 3, 4).permute(1, 2, 0))).stride(),
        lambda t: pickle.loads(pickle.dumps(t.arange(24).view(2, 3, 4).permute(1, 2, 0)[1:])),
        lambda t: t.frombuffer(bytearray(range(16)), dtype=t.int32, count=2, offset=4),
        lambda t: [repr(t.finfo(t.float32)), repr(t.iinfo(t.int32))],
        lambda t: t.ones(1).pin_memory() if not gradsmith.cuda.is_available() else None,
    ],
)
def test_tensor_details(program):
    assert_agree(program)


def test_a_buffer_registers_itself():
    def program(t):
        module = t.nn.Module()
        module.kept, module.left = t.nn.Buffer(t.ones(1)), t.nn.Buffer(t.ones(2), persistent=False)
        return [list(module.state_dict()), list(module.double().buffers()), type(module.kept) is t.Tensor]

    assert_agree(program)


@pytest.mark.parametrize("enabled", [False, True])
def test_grad_scaler_skips_backs_off_and_grows(enabled):
    def program(t):
        weight, scaler = t.ones(2, requires_grad=True), t.amp.GradScaler("cpu", growth_interval=2, enabled=enabled)
        optimizer, history = t.optim.SGD([weight], 0.1), []
        for step, factor in enumerate([1, 2, 1e36, 3, 1, 1]):
            optimizer.zero_grad()
            scaler.scale((weight * factor).sum()).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            scaler.load_state_dict(scaler.state_dict())
            history += [weight.detach().clone(), scaler.state_dict()]
        return history

    assert_agree(program)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda t: (t.ones(2), t.ones(2) + 1e-6, {}),
        lambda t: (t.ones(2, 2), t.ones(2, 2) + 1e-4, {}),
        lambda t: (t.ones(2).double(), t.ones(2).double() + 1e-6, {}),
        lambda t: (t.ones(2), t.ones(2) + 1e-4, {"rtol": 0, "atol": 1e-3}),
        lambda t: (t.ones(2), t.ones(2), {"rtol": 0}),
        lambda t: (t.ones(2), t.ones(1), {}),
        lambda t: (t.ones(2), t.ones(2).double(), {}),
        lambda t: (t.ones(2), t.ones(2).double(), {"check_dtype": False}),
        lambda t: (t.ones(2, 2), t.ones(2, 2).t(), {"check_stride": True}),
        lambda t: (t.tensor(t.nan), t.tensor(t.nan), {}),
        lambda t: (t.tensor([t.nan, t.inf]), t.tensor([t.nan, t.inf]), {"equal_nan": True}),
        lambda t: (t.tensor(2**60), t.tensor(2**60 + 1), {}),
        lambda t: (t.tensor(2**60), t.tensor(2**60 + 1), {"equal_nan": True}),
        lambda t: ({"a": [1.0, None]}, {"a": [1.0, None]}, {}),
        lambda t: (1.0, 1, {}),
        lambda t: ({"a": [1.0]}, {"a": [1.1]}, {}),
        lambda t: ([1], [1, 2], {}),
        lambda t: (np.ones(2), np.ones(2), {}),
        lambda t: (t.ones(2), np.ones(2), {}),
        lambda t: ("a", "a", {}),
    ],
)
def test_assert_close_judges_as_pytorch_does(arguments):
    def program(t):
        actual, expected, options = arguments(t)
        return t.testing.assert_close(actual, expected, **options)

    with warnings.catch_warnings(action="error"):
        assert_agree(program)
