"""What is missing, mixed, too large or out of range gets a clear error, and the device stays usable."""

import os
import subprocess
import sys

import pytest
from child_process import run_python
from on_device import is_stand_in

import gradsmith as torch
from gradsmith import nn
from gradsmith._cuda import card
from gradsmith._disk import disk_cache

ASK = """
import sys, warnings
warnings.simplefilter("error")
{}
import gradsmith as torch
assert not torch.cuda.is_available() and torch.cuda.device_count() == 0
torch.cuda.manual_seed_all(0), torch.cuda.empty_cache()
try:
    torch.ones(1).cuda()
except RuntimeError as error:
    print(error)
"""
PARTS = {"pycuda": "pycuda is not installed", "driver": "NVIDIA driver", "NVRTC": "NVRTC was not", "card": "nvidia-smi"}


@pytest.mark.parametrize("part", PARTS)
def test_asking_for_the_device_says_what_is_missing(part, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    first, variables = {
        "pycuda": ("sys.modules['pycuda'] = None", {}),
        "driver": ("", {"LD_LIBRARY_PATH": str(tmp_path)}),
        "NVRTC": ("import gradsmith._cuda.toolkit as t; t._MAJOR_VERSIONS = (1,)", {}),
        "card": ("", {"CUDA_VISIBLE_DEVICES": "", "STAND_IN_CARDS": "0"}),
    }[part]
    done = subprocess.run(
        [sys.executable, "-c", ASK.format(first)], env=os.environ | variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [name for name, advice in PARTS.items() if advice in done.stdout] == [part]


MIXED = {
    "pointwise": lambda near, far: near + far,
    "in place": lambda near, far: near.add_(far),
    "scalar written in place": lambda near, far: near.sum().add_(far.sum()),
    "product": lambda near, far: far @ near,
    "list": lambda near, far: torch.cat([far, near]),
    "layer": lambda near, far: nn.Linear(2, 2)(far),
    "rowwise": lambda near, far: nn.functional.layer_norm(far, (2,), near[0]),
    "index": lambda near, far: near[far.long()],
    "written index": lambda near, far: far.index_put_((far[0].long(),), near),
    "assigned grad": lambda near, far: setattr(near, "grad", far),
    "root gradient": lambda near, far: (far.requires_grad_() * 2).backward(near),
    "tangent": lambda near, far: torch.func.jvp(torch.sin, (far,), (near,)),
}


@pytest.mark.parametrize("call", MIXED.values(), ids=MIXED)
def test_mixed_devices_are_both_named(call):
    with pytest.raises(RuntimeError, match=r"(?s)(?=.*cuda:0)(?=.*cpu)"):
        call(torch.ones(2, 2), torch.ones(2, 2, device="cuda"))


def test_a_gradient_from_python_is_checked_for_its_device():
    class Stray(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad.cpu())

    x = torch.ones(2, device="cuda", requires_grad=True)
    hooked = x * 2
    hooked.register_hook(lambda grad: grad.cpu())
    for attempt in (Stray.apply(x).sum().backward, hooked.sum().backward, lambda: (x * x).grad_fn(torch.ones(2))):
        with pytest.raises(RuntimeError, match=r"expected (device )?cuda:0,? but got cpu"):
            attempt()


@pytest.mark.parametrize("use", [torch.mul, torch.mm])
def test_moving_a_saved_tensor_is_noticed(use):
    x, w = (torch.ones(2, 2, device="cuda", requires_grad=True) for _ in range(2))
    y = use(x, w).sum()
    w.data = w.data.cpu()
    with pytest.raises(RuntimeError, match=r"(?s)(?=.*cuda:0)(?=.*cpu)"):
        y.backward()


def test_numpy_needs_a_copy_on_the_host():
    with pytest.raises(TypeError, match=r"Tensor.cpu\(\)"):
        torch.ones(1, device="cuda").numpy()


def test_an_index_out_of_range_is_skipped_and_raised_at_the_next_wait():
    x = torch.zeros(5, device="cuda")
    x[1:4][torch.tensor([0, 3, -4], device="cuda")] = 7
    with pytest.raises(IndexError, match=r"index (3|-4) is out of bounds for dimension 0 with size 3"):
        torch.cuda.synchronize()
    assert x.tolist() == [0, 7, 0, 0, 0]
    picked = x[torch.tensor([2**40], device="cuda")]
    with pytest.raises(IndexError, match="out of bounds"):
        picked.item()


def test_a_broken_requirement_is_raised_at_the_next_wait():
    loss = nn.functional.cross_entropy(torch.zeros(2, 3, device="cuda"), torch.tensor([0, 3], device="cuda"))
    with pytest.raises(IndexError, match="still usable"):
        loss.item()
    assert torch.ones(1, device="cuda").item() == 1


def test_out_of_memory_frees_the_cache_then_raises():
    torch.cuda.empty_cache()
    before, (free, total) = torch.cuda.memory_allocated(), torch.cuda.mem_get_info()
    for share in (0.45, 0.7):  # the second fits only once the first has left the cache
        assert torch.empty(int(free * share), dtype=torch.uint8, device="cuda").is_cuda
    with pytest.raises(torch.cuda.OutOfMemoryError, match="CUDA out of memory. Tried to allocate"):
        torch.empty(total + 1, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_allocated() == before and (torch.ones(2, device="cuda") * 2).tolist() == [2, 2]


@pytest.mark.parametrize("before", ["x = torch.ones(2, device='cuda') * 2", "torch.cuda.is_available(); x = None"])
def test_use_after_fork_raises_and_both_processes_exit_cleanly(before):
    program = f"""
import os, sys, gradsmith as torch
{before}
if not os.fork():
    for use in [lambda: torch.empty(2, device="cuda"), torch.cuda.synchronize] + [lambda: x * 2, lambda: x.cpu()] * (x is not None):
        try:
            use()
        except RuntimeError as error:
            assert "forked subprocess" in str(error) and "spawn" in str(error), error
        else:
            sys.exit(1)
    sys.exit(torch.ones(1).item() != 1)
assert os.wait()[1] == 0
kept = [torch.ones(2, device="cuda", requires_grad=True) * 2]
kept.append(kept)
"""  # noqa: E501
    done = subprocess.run([sys.executable, "-W", "ignore::DeprecationWarning", "-c", program], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_process_keeps_to_one_card():
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device=f"cuda:{torch.cuda.device_count()}")
    if not is_stand_in() and torch.cuda.device_count() < 2:
        pytest.skip("there is one card")
    program = """
import gradsmith as torch
torch.cuda.set_device(1)
print(torch.ones(1).cuda().device)
try:
    torch.ones(1, device="cuda:0")
except RuntimeError as error:
    print(error)
"""
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, env=os.environ | {"STAND_IN_CARDS": "2"}, text=True)
    assert output.startswith("cuda:1\n") and "one card for each process" in output


def test_kernels_are_compiled_once_and_a_damaged_one_again(tmp_path):
    log = tmp_path / "log"
    program = f"""
import gradsmith as g
from gradsmith._cuda.nvrtc import Compiler
compile = Compiler.compile
Compiler.compile = lambda *args: print("compiled", file=open({str(log)!r}, "a")) or compile(*args)
print(g.tensor([2.0, 3.0]).cuda().neg().tolist())
"""

    def compilations():
        variables = os.environ | {"GRADSMITH_CACHE_DIR": str(tmp_path)}
        assert subprocess.check_output([sys.executable, "-c", program], env=variables) == b"[-2.0, -3.0]\n"
        return log.read_text().count("compiled")

    assert [compilations(), compilations()] == [1, 1]
    (entry,) = (tmp_path / "cuda").iterdir()
    entry.write_bytes(entry.read_bytes()[:1000])
    assert compilations() == 2
    disk_cache.write(entry, bytes(1000))  # whole, but of no use to this driver
    assert [compilations(), compilations()] == [3, 3]


def test_a_failed_compilation_is_reported():
    with pytest.raises(RuntimeError, match="(?s)could not compile 'broken'.*undeclared_name"):
        card.start(None).kernels.find_in('extern "C" __global__ void f() { undeclared_name(); }', "broken", ["f"])


def test_importing_gradsmith_leaves_the_card_alone():
    program = "import sys, gradsmith as g; g.manual_seed(0); g.ones(1).to('cpu'); print('pycuda' in sys.modules)"
    assert run_python(program) == "False\n"
