"""Reads one batch, in the main process or in a worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gradsmith
from gradsmith.utils.data._utils.collate import default_collate
from gradsmith.utils.data.dataset import IterableDataset, Subset, TensorDataset


class Exhausted(Exception):
    """A stream has ended. It is not StopIteration, which a data set's own bug could raise."""


class Fetcher:
    """Answers a request: an index or a list of them, or for a stream, as many placeholders."""

    def __init__(self, dataset: Any, batched: bool, collate: Callable[[Any], Any], drop_last: bool) -> None:
        self.dataset = dataset
        self._batched, self._collate, self._drop_last = batched, collate, drop_last
        self._stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self._stream = None

    def fetch(self, request: Any) -> Any:
        dataset = self.dataset
        if isinstance(dataset, IterableDataset):
            return self._collate(self._next_of_stream(request))
        if not self._batched:
            return self._collate(dataset[request])
        if self._collate is default_collate and (batch := _rows_at_once(dataset, request)) is not None:
            return batch
        fetch_all = getattr(dataset, "__getitems__", None)
        return self._collate(fetch_all(request) if fetch_all else [dataset[index] for index in request])

    def _next_of_stream(self, request: Any) -> Any:
        if self._stream is None:
            # `islice` asks for `__iter__` at each batch, and that would restart a dataset that is its own iterator.
            self._stream = map(next, itertools.repeat(iter(self.dataset)))
        wanted = len(request) if self._batched else 1
        samples = list(itertools.islice(self._stream, wanted))
        if len(samples) < wanted:
            self._stream = iter(())
            if self._drop_last or not samples:
                raise Exhausted
        return samples if self._batched else samples[0]


def _rows_at_once(dataset: Any, indices: Any) -> list[gradsmith.Tensor] | None:
    """One gather for each tensor gives what stacking its rows would, many times faster."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or set(map(type, indices)) != {int}:
        return None
    positions = gradsmith.tensor(list(indices), device="cpu")
    return [tensor[positions.to(tensor.device)].contiguous() for tensor in dataset.tensors]
