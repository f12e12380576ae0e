"""Batches of a data set, made in this process or in workers."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import gradsmith
from gradsmith._tree import map_leaves
from gradsmith.utils.data._utils.collate import default_collate, default_convert
from gradsmith.utils.data._utils.fetch import Exhausted, Fetcher
from gradsmith.utils.data._utils.worker import get_worker_info
from gradsmith.utils.data.dataset import Dataset, IterableDataset
from gradsmith.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, _draw_seed

if TYPE_CHECKING:
    from gradsmith.utils.data._pool import WorkerPool

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample_co = TypeVar("_Sample_co", covariant=True)
_collate_fn_t = Callable[[list[Any]], Any]
_worker_init_fn_t = Callable[[int], None]
# The samplers are built from these, so a later change would have no effect.
_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


class DataLoader(Generic[_Sample_co]):
    """Iterates over a data set in batches.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
        batch_size: Samples in a batch, or None for single samples.
        shuffle: Take a new random order each epoch.
        sampler: The order of indices, in place of `shuffle`.
        batch_sampler: Whole lists of indices, in place of `batch_size`, `shuffle`, `sampler` and `drop_last`.
        num_workers: Processes that make batches ahead of time. Their exceptions and deaths are raised here.
        collate_fn: Turns a list of samples into a batch.
        pin_memory: Puts batches in pinned memory, if there is a GPU, so that `non_blocking` copies to it do not wait.
        drop_last: Leave out a last batch that is short.
        timeout: Seconds to wait for a worker's batch, or 0 to wait for ever.
        worker_init_fn: Called with the worker's id in each worker, after it is seeded.
        multiprocessing_context: A context, or the name of a start method.
        generator: Draws the order and the workers' seeds.
        prefetch_factor: Batches that each worker is asked for in advance; 2 by default.
        persistent_workers: Keep the workers from one epoch to the next.
        pin_memory_device: The device that `pin_memory` is meant for.
        in_order: If False, batches come as the workers finish them.
    """

    _iterator: _MultiProcessingDataLoaderIter | None = None
    """Libraries stop persistent workers through it."""

    def __init__(
        self,
        dataset: Dataset[_Sample_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: gradsmith.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream, has_workers = isinstance(dataset, IterableDataset), num_workers > 0
        has_order = bool(shuffle) or sampler is not None
        conflicts = {
            "num_workers and timeout must not be negative": num_workers < 0 or timeout < 0,
            "prefetch_factor must be at least 1": prefetch_factor is not None and prefetch_factor < 1,
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers above 0": not has_workers
            and (prefetch_factor is not None or persistent_workers or multiprocessing_context is not None),
            "an IterableDataset has its own order, so it takes no shuffle, sampler or batch_sampler": is_stream
            and (has_order or batch_sampler is not None),
            "sampler and shuffle cannot both be given": sampler is not None and shuffle,
            "batch_sampler cannot go with batch_size, shuffle, sampler or drop_last": batch_sampler is not None
            and (batch_size != 1 or has_order or drop_last),
            "drop_last needs a batch_size": batch_size is None and drop_last,
        }
        for message, holds in conflicts.items():
            if holds:
                raise ValueError(f"DataLoader: {message}")
        if isinstance(multiprocessing_context, str):
            import multiprocessing

            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset: Any = dataset
        if is_stream:
            sampler = itertools.repeat(None)
        elif sampler is None:
            sized: Any = dataset
            sampler = RandomSampler(sized, generator=generator) if shuffle else SequentialSampler(sized)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.batch_size, self.drop_last = batch_size, drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.prefetch_factor = (prefetch_factor or 2) if has_workers else None
        self.multiprocessing_context, self.persistent_workers = multiprocessing_context, persistent_workers
        self.pin_memory, self.generator, self.in_order = pin_memory, generator, in_order
        self.pin_memory_device = pin_memory_device
        self._pool: WorkerPool | None = None
        self.__initialized = True  # libraries clear it, to replace a sampler

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and vars(self).get("_DataLoader__initialized", "_pool" in vars(self)):
            raise ValueError(f"{name} cannot be changed once the {type(self).__name__} is made; make a new one")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None, "_iterator": None}

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            stream: Any = self.dataset
            return len(BatchSampler(stream, self.batch_size or 1, self.drop_last))
        return len(self._index_sampler)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __iter__(self) -> _BaseDataLoaderIter:
        epoch = self._get_iterator()
        self._iterator = _MultiProcessingDataLoaderIter(None, iter(()), None, self._pool) if self._pool else None
        return epoch

    def _get_iterator(self) -> _BaseDataLoaderIter:
        if self.timeout and not self.num_workers:
            raise AssertionError("DataLoader: a timeout needs num_workers above 0")
        if self.pin_memory and not gradsmith.cuda.is_available():
            warnings.warn("pin_memory=True has no use, because there is no accelerator", stacklevel=2)
        requests = iter(self._index_sampler)
        pool = self._pool
        if pool is None or not pool.close.alive:
            # It is drawn even with no workers, so that their number does not change the order of the samples.
            base_seed = _draw_seed(self.generator)
            fetcher = Fetcher(self.dataset, self.batch_sampler is not None, self.collate_fn, self.drop_last)
            if not self.num_workers:
                return _SingleProcessDataLoaderIter(self, requests, fetcher, None)
            from gradsmith.utils.data._pool import WorkerPool

            pool = WorkerPool(self, fetcher, base_seed)
            self._pool = pool if self.persistent_workers else None
        pool.start_epoch(requests)
        return _MultiProcessingDataLoaderIter(self, requests, None, pool)


def _pinned(part: Any) -> Any:
    return part.pin_memory() if hasattr(part, "pin_memory") else part


class _BaseDataLoaderIter:
    """One epoch. It is no generator, so that a loop can catch one batch's exception and go on."""

    def __init__(self, loader: Any, requests: Iterator[Any], fetcher: Fetcher | None, pool: WorkerPool | None) -> None:
        self._loader, self._requests, self._fetcher, self._pool = loader, requests, fetcher, pool

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        batch = self._next_batch()
        return map_leaves(_pinned, batch) if self._loader.pin_memory and gradsmith.cuda.is_available() else batch

    def _next_batch(self) -> Any:
        try:
            if self._fetcher is not None:
                return self._fetcher.fetch(next(self._requests))
            if self._pool is not None:
                return self._pool.next_batch()
        except (StopIteration, Exhausted):
            if self._pool is not None and not self._loader.persistent_workers:
                self._pool.close()
            self._fetcher = self._pool = None
        raise StopIteration


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    pass


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def _shutdown_workers(self) -> None:
        """Libraries call this to end an epoch early."""
        if self._pool is not None:
            self._pool.close()
        self._pool = None
