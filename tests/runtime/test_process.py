"""What gradsmith does to the process: its imports, its threads and its memory."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from child_process import isolated, run_python

import gradsmith as torch


def test_importing_and_training_load_neither_the_compiler_nor_any_dependency():
    program = (
        "import sys, gradsmith; gradsmith.nn.Linear(2, 2)(gradsmith.ones(2)).sum().backward(); print(*sys.modules)"
    )
    unwanted = {"gradsmith.compiler", "numpy", "jinja2", "yaml", "cffi", "setuptools", "scipy_openblas32", "torch"}
    assert unwanted.isdisjoint(run_python(program).split())


def test_importing_compiles_no_annotation():
    """A NamedTuple or TypeVar with a type in quotes starts Python's syntax trees, which takes a millisecond."""
    program = "import typing; typing.ForwardRef.__init__ = None; import gradsmith; print(gradsmith.ones(()).item())"
    assert float(run_python(program)) == 1


@pytest.mark.parametrize(("setting", "expected"), [("3", 3), ("5,2", 5), ("", 1), ("0", 1), ("many", 1)])
def test_the_thread_count_comes_from_the_environment_or_else_the_usable_cpus(setting, expected):
    program = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import gradsmith; "
    assert int(run_python(program + "print(gradsmith.get_num_threads())", OMP_NUM_THREADS=setting)) == expected


@isolated
def test_set_num_threads_bounds_the_threads_that_run():
    before = len(os.listdir("/proc/self/task"))
    for count in (1, 3):
        torch.set_num_threads(count)
        x = torch.ones(600, 600)
        assert (x @ x.exp()).sum().isfinite()
        assert (torch.get_num_threads(), len(os.listdir("/proc/self/task"))) == (count, before + count - 1)
    with pytest.raises(RuntimeError):
        torch.set_num_threads(0)


@isolated
def test_python_threads_compute_at_once():
    def work(scale):
        x = torch.full((300, 300), float(scale), requires_grad=True)
        for _ in range(10):
            ((x @ x) * 2).sum().backward()
        return x.grad.min().item(), x.grad.max().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [(12_000 * scale,) * 2 for scale in range(8)]


@isolated
def test_an_op_raises_before_the_threads_stack_runs_out():
    x = torch.randn(2, 4, 32, 32, requires_grad=True)
    mask, total = x > 0, (x * x).sum()
    uses = [lambda: (x.mT * x).sum(1), lambda: x[mask], lambda: x.detach().mT.add_(1), lambda: x.mT @ x]
    uses += [lambda: total.grad_fn(torch.ones(())), lambda: torch.autograd.grad(x.mT.softmax(1).std(), x)]

    def descend(use):
        use()
        return list(map(descend, [use]))  # through C, so that each level takes some of the stack

    for kibibytes, use in itertools.product((64, 128, 256, 320), uses):
        threading.stack_size(kibibytes * 1024)
        with ThreadPoolExecutor(1) as pool, pytest.raises(RecursionError, match="thread's stack"):
            pool.submit(descend, use).result()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (x * 0 + 1).sum().item()).result() == x.numel()


@isolated
def test_forked_worker_can_compute_after_the_parent_used_threads():
    def work():
        x = torch.ones(512, 512, requires_grad=True)
        (x @ x).sum().backward()
        return x.grad.min().item(), (torch.ones(2_000_000) * 2).sum().item()

    torch.set_num_threads(2)
    assert work() == (1024, 4_000_000)
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            signal.alarm(20)  # A deadlocked worker ends itself.
            torch.set_num_threads(1)  # As data loading workers do.
            status = 0 if work() == (1024, 4_000_000) else 2
        finally:
            os._exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
    assert work() == (1024, 4_000_000)


def expect_errors(errors, attempts):
    for name, attempt in attempts.items():
        try:
            attempt()
        except errors:
            continue
        raise AssertionError(f"{name}: no exception was raised")


@isolated
def test_absurd_allocations_raise_an_exception():
    column, row = torch.ones(2**20, 1), torch.ones(1, 2**20)
    attempts = {
        "empty": lambda: torch.empty(2**50),
        "zeros": lambda: torch.zeros(2**25, 2**25),
        "randn": lambda: torch.randn(2**45),
        "arange": lambda: torch.arange(2**50),
        "negative size": lambda: torch.ones(3, -2),
        "contiguous": lambda: torch.ones(1).expand(2**42).contiguous(),
        "broadcast": lambda: column + row,
        "matmul": lambda: column @ row,
        "layer": lambda: torch.nn.Linear(2**25, 2**25),
    }
    expect_errors((RuntimeError, MemoryError, ValueError), attempts)
    assert (torch.ones(3) * 2).tolist() == [2, 2, 2]


@pytest.mark.parametrize("size", [1000, 3_000_000])
@pytest.mark.own_allocator
def test_a_freed_block_is_reused_and_a_live_one_is_not(size):
    view = torch.empty(size)[1:]
    address = view.data_ptr() - 4
    other = torch.empty(size)
    assert other.data_ptr() != address
    assert address % 64 == 0
    del view
    assert torch.empty(size).data_ptr() == address


@isolated
def test_the_cache_of_freed_blocks_is_bounded():
    """Together these blocks, all of different sizes, are larger than the child's address space."""
    for megabytes in range(100, 2000, 50):
        torch.empty(megabytes << 20, dtype=torch.uint8)


@isolated
def test_steps_and_failed_calls_leave_no_memory_behind():
    x = torch.ones(100, 100, requires_grad=True)
    before = torch._C.allocated_bytes()
    for _ in range(3):
        (x.exp() @ x[:, [1, 2]]).softmax(0).var().backward()
        x.grad = None
        attempts = {
            "mm": lambda: x.exp() @ x[:3],
            "index": lambda: x[[0, 100]],
            "cat": lambda: torch.cat([x * 2, x[0]]),
        }
        expect_errors((RuntimeError, IndexError), attempts)
    assert torch._C.allocated_bytes() == before


@isolated
def test_out_of_range_indices_raise_an_exception():
    functional = torch.nn.functional
    x = torch.zeros(4, 4)

    def attempts(bad):
        index = torch.tensor([bad])
        return {
            f"read [{bad}]": lambda: x[bad],
            f"read [tensor {bad}]": lambda: x[:, index],
            f"write [tensor {bad}]": lambda: x.__setitem__(index, 1.0),
            f"index_select {bad}": lambda: x.index_select(0, index),
            f"gather {bad}": lambda: x.gather(1, index.view(1, 1)),
            f"scatter_add_ {bad}": lambda: x.scatter_add_(1, index.view(1, 1), torch.ones(1, 1)),
            f"embedding {bad}": lambda: functional.embedding(index, x),
            f"cross_entropy {bad}": lambda: functional.cross_entropy(x[:1], index),
        }

    for bad in (4, -5, 2**32, 2**62, -(2**62)):
        expect_errors((IndexError, RuntimeError), attempts(bad))
    np.testing.assert_array_equal(x.numpy(), np.zeros((4, 4), "float32"), strict=True)
