"""`gradsmith run`, on scripts that know only PyTorch."""

import os
import pickle
import subprocess
import sys
import textwrap

import pytest
from child_process import run_python

import gradsmith

MODULES = """
    nn nn.functional nn.init nn.parallel nn.modules.module distributed multiprocessing backends.cudnn optim
    optim.lr_scheduler nn.utils.rnn nn.utils.weight_norm distributions.categorical
    utils.data utils.data.dataloader utils.data.sampler autograd.gradcheck cuda linalg amp testing serialization
    onnx fx.graph_module hub utils._pytree
"""


def run(folder, source, *arguments, command=("script.py",), **variables):
    (folder / "script.py").write_text(textwrap.dedent(source))
    line = [sys.executable, "-m", "gradsmith", "run", *command, *arguments]
    return subprocess.run(line, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=90)


def output_of(*args, **options):
    done = run(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_submodule_is_gradsmiths_own(tmp_path):
    script = """
        import importlib, sys
        for path in sys.argv[1:]:
            module = importlib.import_module("torch." + path)
            assert module is sys.modules["gradsmith." + path] and module.__spec__.name == "gradsmith." + path
        import gradsmith, torch
        from torch.autograd.gradcheck import gradcheck
        from torch.distributed import destroy_process_group, init_process_group
        from torch.nn.parallel import DistributedDataParallel
        assert torch is gradsmith and torch.autograd.gradcheck is gradcheck
        assert "libtorch" not in open("/proc/self/maps").read()
        try:
            import torch.package
        except ModuleNotFoundError as error:
            print(error, torch.__version__)
    """
    assert output_of(tmp_path, script, *MODULES.split()).startswith("No module named 'torch.package' 2.13.0+gradsmith")


PROBES = """
import importlib.metadata, importlib.util, sys
specs = [importlib.util.find_spec(name) for name in ("torch", "torch.nn", "torch.misspelt")]
print(importlib.metadata.version("torch"), [bool(spec and spec.origin) for spec in specs], end=" ")
print(__import__("torch").nn.__name__)
"""


@pytest.mark.parametrize("first_line", ["", "import gradsmith; gradsmith.replace_torch()"])
def test_probes_for_torch_are_answered_in_child_processes_too(tmp_path, first_line):
    script = (
        f"{first_line}{PROBES}import subprocess; sys.stdout.flush(); subprocess.run([sys.executable, '-c', {PROBES!r}])"
    )
    printed = run_python(script) if first_line else output_of(tmp_path, script)
    assert printed == "2.13.0+gradsmith [True, True, False] gradsmith.nn\n" * 2


def test_pytorch_cannot_be_replaced_once_it_has_loaded():
    import torch  # noqa: F401

    with pytest.raises(RuntimeError, match="already been imported"):
        gradsmith.replace_torch()


@pytest.mark.parametrize("command", [("script.py",), ("-m", "script")])
def test_arguments_and_exit_status_are_the_scripts(tmp_path, command):
    script = "import sys; print(__name__, sys.argv[1:]); sys.exit(7)"
    done = run(tmp_path, script, "--help", "-m", "--", "a b", command=command)
    assert (done.returncode, done.stdout) == (7, "__main__ ['--help', '-m', '--', 'a b']\n")


def test_children_get_gradsmith_and_share_its_shared_tensors(tmp_path):
    script = """
        import subprocess, sys
        import torch.multiprocessing as mp
        import torch.nn as nn

        def child(layer, private):
            print(nn.__name__, flush=True)
            layer.bias.data += 1
            private += 1

        if __name__ == "__main__":
            layer = nn.Linear(1, 1).share_memory()
            private = nn.init.zeros_(layer.bias).detach().clone()
            for method in ("fork", "spawn"):
                process = mp.get_context(method).Process(target=child, args=(layer, private))
                process.start()
                process.join()
            subprocess.run([sys.executable, "-c", "import torch.optim as o; print(o.__name__)"], check=True)
            print(layer.bias.item(), private.item(), layer.bias.is_shared(), private.is_shared())
    """
    assert output_of(tmp_path, script) == "gradsmith.nn\ngradsmith.nn\ngradsmith.optim\n2.0 1.0 True True\n"


def test_safetensors_torch_makes_gradsmiths_tensors(tmp_path):
    script = """
        from safetensors import safe_open
        from safetensors.torch import load_file, save_file
        import torch
        save_file({"a": torch.ones(2)}, "a.safetensors")
        with safe_open("a.safetensors", framework="pt") as ours, safe_open("a.safetensors", "np") as arrays:
            print(load_file("a.safetensors")["a"] + ours.get_tensor("a"), type(arrays.get_tensor("a")).__name__)
    """
    assert output_of(tmp_path, script) == "tensor([2., 2.]) ndarray\n"


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import builtins; builtins.greeting = 'hello'")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    assert output_of(tmp_path, "print(greeting)", PYTHONPATH=path) == "hello\n"


def test_a_plain_pickle_of_pytorchs_tensors_opens(tmp_path):
    import torch

    values = [torch.arange(4.0).view(2, 2).t(), torch.nn.Parameter(torch.ones(1)), torch.strided]
    (tmp_path / "values.pickle").write_bytes(pickle.dumps(values))
    script = """
        import pickle
        tensor, parameter, layout = pickle.load(open("values.pickle", "rb"))
        print(tensor.tolist(), type(parameter).__module__, layout)
    """
    assert output_of(tmp_path, script) == "[[0.0, 2.0], [1.0, 3.0]] gradsmith.nn.parameter torch.strided\n"
