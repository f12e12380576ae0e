"""Tensors that several processes change together."""

import copy
import gc
import os
import pickle
import resource
import threading
from multiprocessing.reduction import ForkingPickler

import pytest
import workers
from child_process import isolated

import gradsmith as torch
from gradsmith import multiprocessing as mp

METHODS = pytest.mark.parametrize("method", ["fork", "spawn"])


def segments():
    gc.collect()
    with open("/proc/self/maps") as maps:
        return maps.read().count("memfd:gradsmith")


def test_every_alias_moves_and_autograd_does_not_notice():
    weight = torch.nn.Parameter(torch.arange(6.0).view(2, 3))
    row, detached, array = weight.detach()[1], weight.detach(), weight.detach().numpy()
    loss = (weight * weight).sum()
    assert not weight.is_shared()
    weight.data.share_memory_()
    assert weight.is_shared() and row.is_shared() and weight.share_memory_() is weight
    assert not (
        weight.clone().is_shared()
        or copy.deepcopy(weight).is_shared()
        or pickle.loads(pickle.dumps(weight)).is_shared()
    )
    loss.backward(retain_graph=True)
    assert weight.grad.tolist() == [[0, 2, 4], [6, 8, 10]]
    row.zero_()
    assert weight.tolist() == detached.tolist() == [[0, 1, 2], [0, 0, 0]]
    assert array.tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_shared_memory_shrinks_but_does_not_grow():
    x = torch.ones(4)
    assert x.untyped_storage().share_memory_().is_shared()
    for grow in (lambda: x.resize_(5), lambda: torch.ones(5, out=x.resize_(0))):
        with pytest.raises(RuntimeError, match="cannot grow"):
            grow()
    assert x.resize_(4).is_shared() and x.tolist() == [1] * 4


def test_sharing_does_not_need_pythons_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert torch.ones(2).share_memory_().is_shared()


def test_a_module_shares_the_gradients_that_it_has():
    layer = torch.nn.Linear(2, 1)
    layer.weight.sum().backward()
    assert layer.share_memory().weight.grad.is_shared() and layer.bias.grad is None


def test_aliases_move_even_if_the_collector_has_set_them_aside():
    weight = torch.nn.Parameter(torch.ones(2))
    gc.freeze()
    try:
        weight.data.share_memory_()
        assert weight.is_shared() and gc.get_freeze_count()
    finally:
        gc.unfreeze()


def test_sharing_a_lone_view_shares_its_base():
    base = torch.arange(4)
    base[2:].share_memory_().zero_()
    assert base.is_shared() and base.tolist() == [0, 1, 0, 0]


@METHODS
def test_a_queue_shares_storage_both_ways(method):
    context, before = mp.get_context(method), segments()
    inbox, outbox, base = context.Queue(), context.Queue(), torch.zeros(2, 3, dtype=torch.int32)
    worker = context.Process(target=workers.echo, args=(inbox, outbox), daemon=True)
    worker.start()
    inbox.put((base[:, 1], base))
    returned, seen, theirs = outbox.get(timeout=60)
    assert base.tolist() == seen == [[0, 1, 0]] * 2
    assert (returned.data_ptr(), returned.stride()) == (base[:, 1].data_ptr(), (3,))
    theirs += 5
    inbox.put(None)
    assert outbox.get(timeout=60) == [5, 5]
    worker.join()
    assert theirs.tolist() == [5, 5]
    del base, returned, theirs
    assert segments() == before


@pytest.mark.parametrize(("method", "handover"), [("fork", "_grad"), ("spawn", "grad")])
def test_four_hogwild_workers_train_one_model_with_one_optimizer(method, handover):
    model = torch.nn.Linear(3, 4).share_memory()
    optimizer = torch.optim.Adagrad(model.parameters(), 0.3)
    optimizer.share_memory()
    mp.start_processes(workers.regression, (model, optimizer, handover), 4, start_method=method)
    expected = (torch.arange(1.0, 5) / 4)[:, None].expand(4, 3)
    torch.testing.assert_close(model.weight, expected, rtol=0, atol=0.02)
    assert (optimizer.state[model.weight]["sum"] > 0).all() and model.weight.grad is None


def test_a_forked_child_computes_on_threads_after_its_parent_has():
    result = torch.zeros(3).share_memory_()
    workers.multiply(2, result)
    mp.start_processes(workers.multiply, (result,), 2, start_method="fork")
    assert result.tolist() == [400] * 3


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("raise", mp.ProcessRaisedException, r"process 1 raised(.|\n)*KeyError: 'absent'"),
        ("exit", mp.ProcessExitedException, "exit code 3"),
        ("kill", mp.ProcessExitedException, "SIGKILL"),
    ],
)
def test_a_failed_worker_stops_the_rest_and_leaves_nothing_behind(how, error, message):
    others, before, shared = set(mp.active_children()), segments(), torch.zeros(()).share_memory_()
    with pytest.raises(error, match=message):
        mp.start_processes(workers.fail, (how, shared), 2, start_method="fork")
    assert (shared.item(), set(mp.active_children()) - others, segments()) == (1, set(), before + 1)
    # The memory is a file that is in no folder, so there is nothing that could outlive its processes.
    with open("/proc/self/maps") as maps:
        assert all(line.endswith("(deleted)\n") for line in maps if "memfd:gradsmith" in line)


def test_a_worker_gets_temporary_tensors_and_outlives_the_thread_that_started_it():
    total, started, contexts = torch.zeros(()).share_memory_(), mp.get_context("spawn").Barrier(2), []

    def start():
        contexts.append(mp.spawn(workers.add_up, (workers.MadeWhenSent(), total, started), join=False))
        started.wait(60)

    (thread := threading.Thread(target=start)).start()
    thread.join()
    started.wait(60)
    while not contexts[0].join():
        pass
    assert total == 6


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [Tagged, torch.nn.Parameter])
def test_a_subclass_is_sent_as_shared_memory_too(kind):
    sent = torch.Tensor._make_subclass(kind, torch.zeros(2))
    received = pickle.loads(ForkingPickler.dumps(sent))
    assert (type(received), received.data_ptr()) == (kind, sent.data_ptr())


def test_a_graph_cannot_be_sent_and_an_empty_tensor_can():
    with pytest.raises(RuntimeError, match="detach"):
        ForkingPickler.dumps(torch.ones(1, requires_grad=True) * 2)
    assert pickle.loads(ForkingPickler.dumps(torch.ones(0, 2).share_memory_())).shape == (0, 2)


@isolated
def test_running_out_of_descriptors_is_explained_and_loses_nothing():
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 20,) * 2)
    tensors = [torch.full((2,), float(number)) for number in range(40)]
    with pytest.raises(RuntimeError, match="ulimit -n"):
        for tensor in tensors:
            tensor.share_memory_()
    assert [tensor[1].item() for tensor in tensors] == list(range(40))
