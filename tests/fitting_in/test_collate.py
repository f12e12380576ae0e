"""Programs extend collation in the ways that PyTorch documents."""

import collections
import importlib

import numpy as np
from agreement import assert_same_results


def collation(library):
    return importlib.import_module(f"{library.__name__}.utils.data._utils.collate")


class Box:
    pass


class Fields(list):
    pass


def test_a_type_that_is_added_to_the_table_is_batched_at_any_depth(monkeypatch):
    def program(t):
        table = collation(t).default_collate_fn_map
        monkeypatch.setitem(table, Box, lambda batch, *, collate_fn_map: len(batch))
        monkeypatch.setitem(table, np.ndarray, lambda batch, *, collate_fn_map: "arrays")
        return t.utils.data.default_collate([{"a": (Box(), np.ones(1), np.float32(1), np.str_("s"))}] * 2)["a"][:3]

    assert_same_results(program)


def test_collate_uses_only_the_table_that_it_is_given():
    def program(t):
        table = {(int, float): lambda batch, *, collate_fn_map: sum(batch), t.Tensor: collation(t).collate_tensor_fn}
        return collation(t).collate([(1, [t.ones(1)]), (2.5, [t.zeros(1)])], collate_fn_map=table)

    assert_same_results(program)


def test_a_sequence_keeps_its_class():
    def program(t):
        samples = (Fields([1, 2]), collections.deque([1, 2]), range(2), (1, 2))
        results = [t.utils.data.default_collate([sample] * 2) for sample in samples]
        results += map(t.utils.data.default_convert, samples)
        return [(type(result).__name__, list(result)) for result in results]

    assert_same_results(program)
