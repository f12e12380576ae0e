"""The order in which samples are read. Under the same seed, it is PyTorch's."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import gradsmith
from gradsmith._tensor import Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_Index_co = TypeVar("_Index_co", covariant=True)
# Draws with replacement come this many at a time, which decides how far ahead a shared generator runs.
_DRAWS = 32


def _draw_seed(generator: gradsmith.Generator | None) -> int:
    return int(gradsmith.empty((), dtype=gradsmith.int64, device="cpu").random_(generator=generator))


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")


class Sampler(Generic[_Index_co]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[_Index_co]:
        raise NotImplementedError(f"{type(self).__name__} defines no __iter__ method")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a random order, drawn as they are needed, so `num_samples` may be huge."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: gradsmith.Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be True or False, not {replacement!r}")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        if not size:
            raise ValueError("cannot draw samples from an empty data set")
        generator = self.generator or gradsmith.Generator().manual_seed(_draw_seed(None))
        if self.replacement:
            for start in range(0, self.num_samples, _DRAWS):
                count = min(_DRAWS, self.num_samples - start)
                yield from gradsmith.randint(size, (count,), generator=generator, device="cpu").tolist()
        else:
            # The last permutation is drawn even when none of it is needed, as the next epoch's order depends on that.
            for start in range(0, self.num_samples + 1, size):
                yield from gradsmith.randperm(size, generator=generator, device="cpu")[
                    : self.num_samples - start
                ].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order."""

    def __init__(self, indices: Sequence[int], generator: gradsmith.Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in gradsmith.randperm(len(self.indices), generator=self.generator, device="cpu").tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: gradsmith.Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be True or False, not {replacement!r}")
        self.weights = gradsmith.as_tensor(weights, dtype=gradsmith.float64, device="cpu")
        if self.weights.ndim != 1:
            raise ValueError(f"the weights must be a vector, but their shape is {list(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from self.weights.multinomial(self.num_samples, self.replacement, generator=self.generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be True or False, not {drop_last!r}")
        self.sampler: Any = sampler
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size
