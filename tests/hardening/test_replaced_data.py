"""Resizing or replacing a tensor's data while something else uses it is safe, or is refused."""

import contextlib
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading

import pytest
from child_process import isolated
from fuzz_ops import ERRORS, OPS, as_argument, samples, tensors_in

import gradsmith as torch
from gradsmith.nn import functional

CHANGES = {
    "grow": lambda x: x.resize_(300, 300),
    "shrink": lambda x: x.resize_(1),
    "replace": lambda x: setattr(x, "data", torch.ones(2, dtype=torch.float64)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_view_and_an_array_keep_their_memory(change):
    x = torch.arange(2000.0)
    view, array = x[1990:], x.numpy()
    change(x)
    others = [torch.zeros(2000) for _ in range(10)]
    assert view.tolist() == array[1990:].tolist() == [*range(1990, 2000)] and not torch.stack(others).any()


@isolated
def test_no_node_trusts_what_it_saved():
    replacements = [torch.ones(shape, dtype=torch.float64) for shape in ((), (0,), (1, 1), (40, 3, 2))]
    replacements += [torch.ones(3, 5), torch.full((3, 5), 2**40)]
    for op in OPS:
        print(op.full_name, flush=True)
        sample = samples(op)[0]
        for position, replacement in itertools.product(range(4), replacements):
            arguments = {p.name: as_argument(p.type, sample[p.name]) for p in op.signature.parameters}
            inputs = tensors_in(arguments.values())
            with contextlib.suppress(*ERRORS):
                for x in inputs:
                    x.requires_grad_(x.is_floating_point())
                results = tensors_in([getattr(torch._ops, op.name)(**arguments)])
                total = sum(result.sum() for result in results if result.requires_grad)
                [*inputs, *results][position].data = replacement
                torch.autograd.backward(total)


@isolated
def test_a_finaliser_replaces_an_operand_at_any_collection():
    class Replacer:
        def __init__(self, x, shape):
            self.x, self.data, self.cycle = x, torch.ones(shape), self

        def __del__(self):
            self.x.data = self.data

    cases = [(op, samples(op)[0]) for op in OPS]
    gc.freeze()
    for (op, sample), threshold, shape in itertools.product(cases, range(1, 9), [(), (1, 1, 1), (40, 50, 60)]):
        print(op.full_name, threshold, shape, flush=True)
        arguments = {p.name: as_argument(p.type, sample[p.name]) for p in op.signature.parameters}
        function = getattr(torch._ops, op.name)
        with contextlib.suppress(*ERRORS):
            x = tensors_in(arguments.values())[0]
            x.requires_grad_(x.is_floating_point())
            gc.collect(0)
            Replacer(x, shape)
            gc.set_threshold(threshold)
            function(**arguments)
        gc.set_threshold(700)


@isolated
def test_a_finaliser_runs_backward_while_its_gradient_is_replaced():
    x = torch.ones(3, requires_grad=True)

    class Gradient(torch.Tensor):
        def __del__(self):
            x.sum().backward()

    x.grad = Gradient(torch.ones(3))
    (x * x).sum().backward(create_graph=True)
    assert x.grad.tolist() == [4, 4, 4]


@isolated
def test_a_generator_cannot_replace_the_tensor_that_it_is_filling():
    x = torch.zeros(10**6, dtype=torch.float64)

    class Meddler(torch.Generator):
        def __getattribute__(self, name):
            x.data = torch.zeros(10**6, dtype=torch.uint8)
            return super().__getattribute__(name)

    with pytest.raises(RuntimeError, match="in the middle of an op"):
        x.uniform_(generator=Meddler())
    x.data = torch.ones(1)
    assert x.item() == 1


def test_a_view_outside_its_base_refuses_to_record_a_change():
    x, shrunk, part = torch.ones(3, requires_grad=True), torch.zeros(6), torch.zeros(6)[2:4].detach()
    views = [shrunk[2:5], part.as_strided([3], [1], 0), part.as_strided([3], [1])]
    shrunk.resize_(2)
    for view in views:
        with pytest.raises(RuntimeError, match="outside its base"):
            view.add_(x)
        assert view.add_(1).tolist()[-1] >= 1


@isolated
def test_a_child_that_is_forked_during_another_threads_backward_can_run_its_own():
    weight, done = torch.zeros(2000, 2000, requires_grad=True), threading.Event()
    ones = torch.ones_like(weight)
    weight.backward(ones)

    def train():
        while not done.is_set():
            weight.backward(ones)

    (thread := threading.Thread(target=train)).start()
    try:
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(20)
                weight.grad, weight.data = None, ones
                weight.backward(ones)
                os._exit(not weight.grad.equal(ones))
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        thread.join()


@isolated
def test_another_thread_replaces_the_operand_of_a_long_op():
    forms = [torch.randn(2, 4, 96, 96), torch.randn(96, 96, 4, 2).permute(3, 2, 1, 0), torch.randn(1, 4, 3, 3)]
    forms += [torch.randn(2, 4, 96, 96, dtype=torch.float64), torch.randn(5)]
    x, weight, done = forms[0].clone(), torch.randn(4, 4, 3, 3), threading.Event()
    uses = [
        lambda: x * x,
        lambda: x.sum(1) + x.max(1).values + x.cumsum(2)[:, 0],
        lambda: torch.cat([x, x, x]),
        lambda: x @ x,
        lambda: x.sort(2),
        lambda: x[x > 0],
        lambda: x.flip(0).softmax(2),
        lambda: functional.conv2d(x, weight),
        lambda: functional.max_pool2d(x, 2),
        lambda: functional.scaled_dot_product_attention(x, x, x),
        lambda: torch.linalg.inv(x),
    ]

    def replace():
        for form in itertools.takewhile(lambda _: not done.wait(1e-4), itertools.cycle(forms)):
            x.data = form.clone()

    (thread := threading.Thread(target=replace)).start()
    finished = 0
    try:
        for use in uses * 40:
            with contextlib.suppress(*ERRORS):
                use()
                finished += 1
    finally:
        done.set()
        thread.join()
    assert finished > 40


def test_replacing_data_at_exit_does_not_wait_for_a_daemon_thread():
    program = """
import sys, threading, gradsmith

class Restorer:
    def __del__(self, x=gradsmith.ones(2), y=gradsmith.zeros(2), write=sys.stdout.write):
        x.data = y
        write("restored")

def work(x=gradsmith.ones(300, 300)):
    while True:
        x @ x
        started.set()

sys.restorer, started = Restorer(), threading.Event()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert subprocess.check_output([sys.executable, "-uc", program], text=True, timeout=60) == "restored"
