"""Cases in which autograd engines tend to go wrong. LIB names the library under test."""

import functools
import gc
import importlib
import os
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

torch = importlib.import_module(os.environ.get("LIB", "gradsmith"))
LIB = os.environ.get("LIB", "gradsmith")

CHILD_SECONDS = 60
CHILD_PROGRAM = """
import importlib, inspect, os, resource, sys
if "ASAN_OPTIONS" not in os.environ:  # the sanitizer reserves terabytes, and has a limit of its own
    resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
inspect.unwrap(getattr(importlib.import_module(sys.argv[1]), sys.argv[2]))()
"""


def start_child(function):
    """Run a function of this file in a fresh interpreter with a limited address space."""
    here = Path(__file__).resolve()
    env = dict(os.environ, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1", MALLOC_ARENA_MAX="2")
    env["PYTHONPATH"] = os.pathsep.join([str(here.parent), *sys.path])
    command = [sys.executable, "-c", CHILD_PROGRAM, here.stem, function.__name__]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def expect_clean_exit(child):
    try:
        output, _ = child.communicate(timeout=CHILD_SECONDS)
    finally:
        child.kill()
    assert child.returncode == 0, f"exit status {child.returncode}\n{output[-3000:]}"


def isolated(test):
    """For tests that could crash, hang or exhaust memory: run the body in a child process."""

    @functools.wraps(test)
    def run():
        with start_child(test) as child:
            expect_clean_exit(child)

    return run


def leaf(values, dtype=None):
    return torch.tensor(values, dtype=dtype or torch.float64, requires_grad=True)


def check(tensor, expected, rtol=1e-9, atol=1e-12):
    """Compare shape and values; NaN matches only NaN, and an infinity only itself."""
    expected = np.asarray(expected, dtype=np.float64)
    assert tuple(tensor.shape) == expected.shape, f"shape {tuple(tensor.shape)}, expected {expected.shape}"
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=rtol, atol=atol)


def test_backward_can_start_from_a_tensor_that_was_changed_in_place():
    x = leaf([0.5, 1.0, 1.5])
    y = x * 3
    y.exp_()
    y.backward(torch.ones_like(y))
    check(x.grad, 3 * np.exp([1.5, 3.0, 4.5]))

    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    base = x.clone()
    top_row = base[0]
    base.t()[1].mul_(10)  # Changes top_row too, through another view of the same base.
    top_row.backward(torch.ones_like(top_row))
    check(top_row, [1, 20])
    check(x.grad, [[1, 10], [0, 0]])


@pytest.mark.xfail(LIB == "torch", reason="overlap between strided views goes unnoticed", strict=True)
def test_in_place_update_from_overlapping_memory_is_right_or_refused():
    def add_transpose(x):
        x += x.t()

    def shift_columns(x):
        x[:, 1:] = x[:, :-1]

    def subtract_first_column(x):
        x -= x[:, :1]

    start = np.arange(1.0, 17.0).reshape(4, 4)
    for update, expected in (
        (add_transpose, start + start.T),
        (shift_columns, start[:, [0, 0, 1, 2]]),
        (subtract_first_column, start - start[:, :1]),
    ):
        x = torch.tensor(start)
        try:
            update(x)
        except RuntimeError:
            check(x, start)
        else:
            check(x, expected)


def test_cross_entropy_has_the_right_hessian():
    p = np.array([0.2, 0.3, 0.5])
    x = leaf(np.log(p))
    loss = torch.nn.functional.cross_entropy(x.unsqueeze(0), torch.tensor([1]))
    (gradient,) = torch.autograd.grad(loss, x, create_graph=True)
    rows = [torch.autograd.grad(gradient[i], x, retain_graph=True)[0] for i in range(3)]
    check(torch.stack(rows), np.diag(p) - np.outer(p, p))


@isolated
def test_backward_through_a_million_node_chain():
    x, one = leaf(0.0), torch.tensor(1.0, dtype=torch.float64)
    y = x.clone()
    for _ in range(1_000_000):
        y += one
    y.backward()
    check(y, 1_000_000)
    del y
    check(x.grad, 1)


def test_exception_in_a_hook_reaches_the_caller_and_leaves_the_engine_usable():
    class HookError(Exception):
        pass

    def hook(_):
        raise HookError("from the hook")

    x = leaf([1.0, 2.0])
    square = x * x
    handle = square.register_hook(hook)
    loss = (square * 3 + x).sum()
    with pytest.raises(HookError, match="from the hook"):
        loss.backward(retain_graph=True)
    assert torch.is_grad_enabled()

    handle.remove()
    x.grad = None
    loss.backward()
    check(x.grad, [7, 13])


def test_reference_cycles_through_hooks_are_collected():
    class Witness:
        pass

    def tensor_cycle(witness):
        x = leaf([1.0])
        x.register_hook(lambda grad: grad if witness else x)
        (x * 2).sum().backward()

    def module_cycle(witness):
        layer = torch.nn.Linear(2, 2)
        layer.register_forward_hook(lambda _module, _inputs, output: output if witness else layer)
        layer(torch.ones(1, 2)).sum().backward()

    for make_cycle in (tensor_cycle, module_cycle):
        witness = Witness()
        alive = weakref.ref(witness)
        make_cycle(witness)
        del witness
        gc.collect()
        assert alive() is None, make_cycle.__name__


def run_backward_until_interrupted():
    class Slow(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            time.sleep(0.02)
            return grad

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(CHILD_SECONDS)
    identity = torch.eye(200)
    # A short pass of built-in operations, repeated; then one 40 s pass that has to stop part of the way through.
    for step, depth in ((lambda y: y @ identity, 100), (Slow.apply, 2000)):
        y = torch.ones(8, 200, requires_grad=True)
        for _ in range(depth):
            y = step(y)
        loss, started = y.sum(), time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            print("ready", flush=True)
            while time.monotonic() - started < 10:
                loss.backward(retain_graph=True)
        assert time.monotonic() - started < 10
        assert torch.is_grad_enabled()
        x = leaf(3.0)
        (x * x).backward()
        check(x.grad, 6)


def test_ctrl_c_interrupts_backward_and_leaves_the_engine_usable():
    with start_child(run_backward_until_interrupted) as child:
        output = ""
        for line in child.stdout:
            output += line
            if line == "ready\n":
                time.sleep(0.3)
                child.send_signal(signal.SIGINT)
        assert child.wait(CHILD_SECONDS) == 0, output[-3000:]
        assert output.count("ready\n") == 2
