"""No launch that waits can be told from one that ran at once."""

import itertools
import multiprocessing
import threading

import numpy as np
import pytest

import gradsmith as torch
from gradsmith import _C

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
COUNT = 5000
SHARED_VIEWS = {"numpy": lambda x: x.numpy(), "dlpack": np.from_dlpack, "array": np.asarray}


def fused(function, *args):
    return torch.explain(function, *args).result


@pytest.mark.parametrize("when", ["before", "inside"])
@pytest.mark.parametrize("way", SHARED_VIEWS)
def test_memory_that_numpy_sees_is_never_out_of_date(way, when):
    x = torch.zeros(COUNT)
    early = SHARED_VIEWS[way](x) if when == "before" else None

    def step():
        x.add_(1)
        array = SHARED_VIEWS[way](x) if early is None else early
        x.mul_(3)
        seen, doubled = float(array[-1]), x * 2
        array[:] = 100
        return seen, (doubled + 1)[0].item()

    assert fused(step) == (3, 7)


def test_an_array_is_read_when_the_op_is_called():
    array = np.ones(COUNT, "float32")

    def step():
        results = [torch.from_numpy(array) * 2, torch.tensor(array) * 2, torch.as_tensor(array) + 1]
        array[:] = 0
        return sum(results)

    assert fused(step).tolist() == [6] * COUNT


def test_another_thread_sees_what_was_written_and_may_overwrite_what_was_read():
    x, y, seen = torch.zeros(COUNT), torch.ones(COUNT), []

    def elsewhere(work):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    def step():
        x.add_(1).mul_(2)
        elsewhere(lambda: seen.append(x.sum().item()))
        tripled = y * 3
        elsewhere(y.zero_)
        return tripled + y

    assert fused(step).tolist() == [3] * COUNT and seen == [2 * COUNT]


def test_threads_may_call_one_compiled_function_at_once():
    function, results = torch.compile(lambda x: (x * 2 + 1).square().sum(0)), {}

    def work(value):
        results[value] = {function(torch.full((300, 200), value))[0].item() for _ in range(60)}

    threads = [threading.Thread(target=work, args=(value,)) for value in (1.0, 2.0, 4.0)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == {value: {300 * (2 * value + 1) ** 2} for value in (1.0, 2.0, 4.0)}


def test_another_process_sees_shared_memory_and_inherits_pending_results():
    shared, context = torch.zeros(COUNT).share_memory_(), multiprocessing.get_context("fork")

    def step():
        pending = shared.add_(1) * 0 + torch.ones(COUNT) * 5
        child = context.Process(target=lambda: shared.add_(pending))
        child.start()
        child.join()
        return shared + pending

    assert fused(step).tolist() == [11] * COUNT


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_what_came_before_it_done(error):
    x, kept = torch.zeros(COUNT), []

    @torch.compile
    def step():
        kept.append(x.add_(1) * 2)
        raise error

    for call in (1, 2, 3):
        with pytest.raises(error):
            step()
        assert not _C.is_deferring() and x[-1] == call and kept[-1][0] == 2 * call


def test_an_interrupt_while_a_plan_is_built_leaves_no_tensor_unfilled(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gradsmith._deferral.plans.plan_of", interrupted)
    kept = []
    with pytest.raises(KeyboardInterrupt):
        fused(lambda: kept.append(torch.ones(COUNT) * 2 + 1))
    assert kept[0].tolist() == [3] * COUNT


def test_running_out_of_memory_loses_no_launch_and_repeats_none():
    weights, failures = torch.ones(300, 300), 0

    @torch.compile
    def step(x, kept):
        kept.append(x.add_(1))
        kept.append((x * 2) @ weights)
        kept.append((kept[1] + x).sum(0))

    for _ in range(3):
        step(torch.zeros(300, 300), [])
    for count in itertools.count():
        x, kept = torch.zeros(300, 300), []
        _C.fail_allocation(count)
        try:
            step(x, kept)
            break
        except (RuntimeError, MemoryError):
            failures += 1
        finally:
            _C.fail_allocation(-1)
            assert [each.unique().tolist() for each in kept] == [[1], [600], [601 * 300]][: len(kept)]
    assert failures >= 4


@pytest.mark.parametrize(
    "bad",
    [
        lambda x, i: x[i + 10],
        lambda x, i: x.index_add(0, i - 1, x[:3]),
        lambda x, i: torch.nn.functional.embedding(i * 9, x),
        lambda x, i: torch.nn.functional.cross_entropy(x[:3], i + 8),
        lambda x, i: i // i,
        lambda x, i: i**-1,
    ],
)
def test_a_check_on_values_raises_at_its_own_call(bad):
    x, after = torch.zeros(10, 10), []

    def step():
        bad(x.add_(1), torch.arange(3))
        after.append(x.add_(1))

    with pytest.raises((IndexError, RuntimeError)) as plain:
        step()
    with pytest.raises(plain.type):
        fused(step)
    assert not after and x.unique().tolist() == [2]


def test_a_change_in_place_is_still_found_by_backward():
    def step(x):
        y = x.exp()
        y.add_(1)
        y.sum().backward()

    with pytest.raises(RuntimeError, match="in.?place"):
        fused(step, torch.ones(COUNT, requires_grad=True))


def test_out_and_replaced_data_reach_their_tensors():
    x, out = torch.ones(COUNT), torch.empty(COUNT)

    def step():
        torch.add(x * 2, 1, out=out)
        before = x + out
        x.data = out * 10
        torch.mul(x, x, out=x)
        return before

    assert [each.unique().tolist() for each in (fused(step), out, x)] == [[4], [3], [900]]


def test_a_very_long_call_runs_in_pieces():
    def count(x):
        for _ in range(20_000):
            x = x + 1
        return x

    assert torch.compile(count)(torch.zeros(COUNT)).tolist() == [20_000] * COUNT


def test_the_profiler_sees_every_op():
    function = torch.compile(lambda x: (x * 2).exp())
    with torch.profiler.profile() as profile:
        for _ in range(3):
            function(torch.ones(COUNT))
    assert [each.count for each in profile.key_averages() if each.key.endswith("exp")] == [3]
