"""Data sets, samplers and loaders, with and without workers."""

import collections
import gc
import multiprocessing
import os
import random
import signal
import threading

import numpy as np
import pytest
import torch
from agreement import difference

import gradsmith
from gradsmith.utils.data import DataLoader, RandomSampler, TensorDataset

Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def workers_are_forked():
    """These data sets cannot be pickled, and from Python 3.14 on the default is not to fork."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def assert_same(program):
    """Unlike `assert_agree`, an exception is no agreement."""
    results = []
    for library in (gradsmith, torch):
        library.manual_seed(3)
        results.append([program(library, library.utils.data), library.rand(1)])
    assert difference(*results, (0, 0)) is None


def epochs(loader, count=2):
    return [len(loader), *(list(loader) for _ in range(count))]


@pytest.mark.parametrize(
    "options",
    [
        lambda t, d: {"batch_size": 4},
        lambda t, d: {"batch_size": None, "shuffle": True},
        lambda t, d: {"batch_size": 4, "shuffle": True, "drop_last": True},
        lambda t, d: {"batch_size": 4, "shuffle": True, "generator": t.Generator().manual_seed(1)},
        lambda t, d: {"batch_size": 3, "shuffle": True, "num_workers": 2},
        lambda t, d: {"batch_size": 3, "shuffle": True, "num_workers": 2, "persistent_workers": True},
        lambda t, d: {"batch_size": 7, "sampler": d.RandomSampler(range(10), True, 70)},
        lambda t, d: {"batch_size": 7, "sampler": d.RandomSampler(range(10), False, 25)},
        lambda t, d: {"sampler": d.SubsetRandomSampler([1, 5, 7])},
        lambda t, d: {"sampler": d.WeightedRandomSampler(list(range(10)), 8)},
        lambda t, d: {"sampler": d.WeightedRandomSampler(list(range(10)), 8, False)},
        lambda t, d: {"sampler": d.DistributedSampler(range(10), 3, 1)},
        lambda t, d: {"batch_sampler": [[0, -1], [3]]},
    ],
)
def test_the_order_is_pytorchs(options):
    def program(t, d):
        dataset = d.TensorDataset(t.arange(20.0).view(2, 10).t(), t.arange(10))
        return epochs(d.DataLoader(dataset, **options(t, d)))

    assert_same(program)


@pytest.mark.parametrize("lengths", [[3, 8], [0.3, 0.3, 0.4]])
def test_splits_and_joins(lengths):
    def program(t, d):
        parts = d.random_split(d.TensorDataset(t.arange(11)), lengths)
        sets = [*parts, parts[1] + parts[0], d.StackDataset(parts[0], parts[0])]
        return [epochs(d.DataLoader(part, 2), 1) for part in sets]

    assert_same(program)


def test_samples_collate_field_by_field():
    def program(t, d):
        sample = {"a": (1, 2.5, True, "text"), "b": Pair(np.ones(2, "float32"), np.int32(4)), "c": [t.ones(2)]}
        batch = d.default_collate([sample, sample])
        return [list(batch), *batch.values(), type(batch["a"]).__name__, type(batch["b"]).__name__]

    assert_same(program)


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "drop_last": True, "persistent_workers": True}]
)
def test_streams_interleave_and_workers_are_seeded(options):
    def program(t, d):
        class Stream(d.IterableDataset):
            def __iter__(self):
                if (info := d.get_worker_info()) is None:
                    return iter(range(5))
                draws = lambda: (info.id, info.seed, random.random(), np.random.rand(), t.rand(()))  # noqa: E731
                return (draws() for _ in range(3 + 4 * info.id))

        loader = d.DataLoader(Stream(), 2, **options)
        return [[batch for batch in loader] for _ in range(2)]  # noqa: C416 - list() would ask for a length

    assert_same(program)


def test_sampling_is_lazy():
    sampler = RandomSampler(range(5), replacement=True, num_samples=int(1e10))
    assert next(iter(DataLoader(range(5), 4, sampler=sampler))).shape == (4,)


class Unsendable(Exception):
    def __init__(self, first, second):
        super().__init__(first)


class Faulty:
    def __init__(self, fault):
        self.fault = fault

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.fault() if index == 3 else index


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda: {}["absent"], KeyError, r"worker process 1(.|\n)*in __getitem__(.|\n)*absent"),
        (lambda: throw(Unsendable("odd", 2)), RuntimeError, "Unsendable: odd"),
        (lambda: throw(StopIteration()), RuntimeError, "StopIteration"),
        (threading.Lock, TypeError, "pickle"),
    ],
)
def test_a_workers_exception_is_raised_in_its_turn(fault, error, message):
    batches = iter(DataLoader(Faulty(fault), None, num_workers=2))
    assert [next(batches) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(error, match=message):
        next(batches)
    assert list(batches) == [4, 5]


@pytest.mark.parametrize(
    ("fault", "timeout", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 0, "killed by signal 9"),
        (lambda: os._exit(5), 0, "exit code is 5"),
        (signal.pause, 0.5, "timed out"),
    ],
)
def test_a_workers_death_or_silence_is_raised(fault, timeout, message):
    others = set(multiprocessing.active_children())
    with pytest.raises(RuntimeError, match=message):
        list(DataLoader(Faulty(fault), num_workers=2, timeout=timeout))
    assert set(multiprocessing.active_children()) <= others


def test_an_error_in_worker_init_fn_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(range(4), num_workers=1, worker_init_fn=lambda number: 1 / number))


def test_an_abandoned_epoch_leaves_no_workers_and_no_stale_batches():
    others = set(multiprocessing.active_children())
    dataset = TensorDataset(gradsmith.arange(8.0).view(8, 1).expand(8, 100_000))
    loader = DataLoader(dataset, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert [batch[0, 0].item() for (batch,) in loader] == list(range(8))
    next(iter(DataLoader(dataset, num_workers=2)))
    del loader
    gc.collect()
    assert set(multiprocessing.active_children()) <= others


def test_spawned_workers_out_of_order_deliver_everything():
    dataset = TensorDataset(gradsmith.arange(9))
    loader = DataLoader(dataset, 2, num_workers=2, multiprocessing_context="spawn", in_order=False)
    assert sorted(value for (batch,) in loader for value in batch.tolist()) == list(range(9))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"prefetch_factor": 2},
        {"persistent_workers": True},
        {"shuffle": True, "sampler": [0]},
        {"batch_sampler": [[0]], "batch_size": 2},
        {"batch_size": None, "drop_last": True},
        {"num_workers": 1, "multiprocessing_context": "none"},
    ],
)
def test_conflicting_options_raise(options):
    for library in (gradsmith, torch):
        with pytest.raises(ValueError):
            library.utils.data.DataLoader(range(3), **options)


class Images(gradsmith.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        image = gradsmith.arange(3 * 128 * 128.0).view(3, 128, 128) + index
        return {"image": image, "again": image, "turned": image.mT, "mask": (image > 9).repeat(2, 1, 1), "label": index}


@pytest.mark.parametrize("batch_size", [None, 4])
def test_large_tensors_come_from_workers_as_ordinary_memory(batch_size):
    loader = DataLoader(Images(), batch_size, num_workers=2, persistent_workers=True)
    next(iter(loader))  # an epoch that is left unfinished
    descriptors = len(os.listdir("/proc/self/fd"))
    batches = list(loader)
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    for found, expected in zip(batches, DataLoader(Images(), batch_size), strict=True):
        assert difference(list(found.values()), list(expected.values()), (0, 0)) is None
        assert found["turned"].stride() == expected["turned"].stride()
        assert (found["again"] is found["image"]) == (batch_size is None)
    assert not batches[0]["image"].resize_(10**6).is_shared()
