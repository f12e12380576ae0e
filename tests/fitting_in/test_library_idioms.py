"""The rarer parts of PyTorch that libraries are written with."""

import collections
import dataclasses
import gc
import importlib
import itertools
import sys

import pytest
from agreement import assert_agree, assert_same_results

import gradsmith

Pair = collections.namedtuple("Pair", "left right")
TREE = {
    "b": [1, (2.5, None)],
    "a": Pair(collections.deque([3], 4), collections.OrderedDict(z=collections.defaultdict(int, k=5))),
}


def module(t, path):
    return importlib.import_module(f"{t.__name__}.{path}")


@pytest.mark.parametrize(
    "program",
    [
        lambda p: [(flat := p.tree_flatten(TREE))[0], flat[1].num_leaves, repr(p.tree_unflatten(range(5), flat[1]))],
        lambda p: p.tree_map_only(int, str, TREE),
        lambda p: p.tree_map(lambda x, y: (x, y), {"a": 1, "b": [2]}, {"b": [[3]], "a": 4}),
        lambda p: p.tree_map(max, [1, 2], [1]),
        lambda p: p.tree_map(max, [1], (1,)),
        lambda p: p.tree_unflatten([1], p.tree_structure(TREE)),
        lambda p: [(p.keystr(path), p.key_get(TREE, path)) for path, _ in p.tree_flatten_with_path(TREE)[0]],
        lambda p: p.tree_map_with_path(lambda path, _: len(path), TREE),
        lambda p: [len(p.tree_leaves(TREE, lambda x: type(x) is list)), p.tree_any_only(float, bool, TREE)],
        lambda p: [p.tree_structure(TREE) == p.tree_structure(each) for each in (TREE, dict(reversed(TREE.items())))],
        lambda p: p.register_pytree_node(list, None, None),
    ],
)
def test_pytrees(program):
    assert_agree(lambda t: program(module(t, "utils._pytree")))


def test_a_registered_class_passes_through_the_transforms():
    def program(t):
        state = dataclasses.make_dataclass("State", ["x", "y"])
        module(t, "utils._pytree").register_dataclass(state)
        found = t.vmap(t.func.grad(lambda each: (each.x * each.y).sum()))(state(t.randn(2, 3), t.randn(2, 3)))
        return found.x, found.y

    assert_same_results(program)


@pytest.mark.parametrize("suffix", ["", "_"])
@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("add", lambda t, other: ((other,), {"alpha": 2})),
        ("mul", lambda t, other: (([2, 3],), {})),
        ("div", lambda t, other: ((t.tensor(2.0),), {})),
        ("maximum", lambda t, other: ((0.5,), {})),
        ("minimum", lambda t, other: ((other,), {})),
        ("lerp", lambda t, other: ((other,), {"weight": 0.3})),
        ("addcmul", lambda t, other: ((other, other), {"value": 2})),
        ("addcdiv", lambda t, other: ((other, other, t.tensor([2.0, 3.0])), {})),
        ("addcdiv", lambda t, other: ((other, other), {})),
        ("pow", lambda t, other: ((2,), {})),
        ("sqrt", lambda t, other: ((), {})),
        ("sub", lambda t, other: ((other[:1],), {})),
    ],
)
def test_foreach(op, arguments, suffix):
    def program(t):
        t.manual_seed(0)
        tensors, other = ([t.rand(2), t.rand(2, 3)] for _ in range(2))
        args, keywords = arguments(t, other)
        result = getattr(t, f"_foreach_{op}{suffix}")(tensors, *args, **keywords)
        return tensors, suffix or result, t._foreach_norm(tensors, 1)

    assert_agree(program)


def swapped(t):
    first, second = t.nn.Parameter(t.ones(2)), t.arange(3)
    first.note = 1
    t.utils.swap_tensors(first, second)
    return first, second, type(second).__name__, second.requires_grad, second.note, hasattr(first, "note")


def on_the_cpu(t):
    x = t.arange(3.0, requires_grad=True)
    with t.autograd.graph.save_on_cpu():
        y = (x * x).sum()
    return t.autograd.grad(y, x)


@pytest.mark.parametrize(
    "program",
    [
        lambda t: [
            x.is_contiguous(memory_format=form)
            for x in (t.ones(2, 3, 4, 5), t.ones(2, 3, 4, 5).cpu(memory_format=t.channels_last))
            for form in (t.channels_last, t.contiguous_format, t.channels_last_3d)
        ],
        lambda t: t.ones(1).is_contiguous(memory_format=1),
        lambda t: [(s := t.arange(4, dtype=t.int16)[1:].untyped_storage()).tolist(), s[2], s[2:6].tolist(), len(s)],
        lambda t: [(s := t.arange(4.0)[1:].storage()).tolist(), s.size(), s.dtype, s.element_size(), t.is_storage(s)],
        lambda t: [(x := t.arange(6.0)), t.empty(0).set_(x.untyped_storage(), 1, (2, 2), (1, 2)).add_(10)],
        lambda t: [(x := t.ones(2)).is_set_to(t.empty(5).set_(x)), x.is_set_to(x[:1]), x.set_().shape == (0,)],
        lambda t: t.ones(2).set_(t.ones(2).long()),
        lambda t: t.asarray(t.UntypedStorage([1, 0, 2, 0]), dtype=t.uint8).view(t.int16),
        lambda t: [
            t.arange(4).apply_(lambda n: n * n),
            t.ones(2).long().type(t.Tensor),
            t.typename(t.ones(1)),
            t.typename(3),
        ],
        lambda t: [isinstance(t.ones(2).max(0), t.return_types.max), t.sym_max(1, 2), t.sym_ite(False, 1, 2)],
        lambda t: t._check(False, lambda: "no"),
        lambda t: t._check_value(False),
        lambda t: t._assert(t.tensor(False), "no"),
        lambda t: [str(each) for each in t._C._nn._parse_to("cpu", t.int8, True)],
        lambda t: [t.jit.isinstance([t.ones(1)], kind) for kind in (list[t.Tensor], list[int], tuple[int, int])],
        lambda t: next(iter(t.utils.data.DataLoader([1, 2], 2, pin_memory_device=""))),
        lambda t: t.vmap(lambda x: x * t._C._are_functorch_transforms_active())(t.ones(2)),
        swapped,
        on_the_cpu,
    ],
)
def test_an_idiom(program):
    assert_agree(program)


def test_a_mapped_file_is_written_only_if_it_is_shared(tmp_path):
    (path := tmp_path / "bytes").write_bytes(b"abc")
    for shared, held in ((False, b"abc"), (True, b"azc")):
        gradsmith.UntypedStorage.from_file(str(path), shared, 3)[1:2].fill_(ord("z"))
        assert path.read_bytes() == held
    with pytest.raises(RuntimeError, match="has 3 bytes"):
        gradsmith.UntypedStorage.from_file(str(path), False, 4)


def test_a_weak_dictionary_goes_by_identity():
    keys = [gradsmith.ones(2), gradsmith.ones(2)]
    table = gradsmith.utils.weak.WeakTensorKeyDictionary(zip(keys, "ab", strict=True))
    del keys[0]
    gc.collect()
    assert list(table.values()) == ["b"] and keys[0] in table and gradsmith.ones(2) not in table


@pytest.mark.parametrize("shape", [(9, 5), (2, 4, 7)])
def test_low_rank_factors_are_pytorchs(shape):
    def program(t):
        a = t.randn(shape)
        return [[u * s[..., None, :] @ v.mT, s] for u, s, v in (t.svd_lowrank(a, 3, M=a * 0.5), t.pca_lowrank(a, 2))]

    assert_same_results(program)


def test_bytes_are_resized_as_pytorch_rounds_them():
    def program(t):
        image = t.randint(256, (2, 3, 19, 26), dtype=t.uint8)
        choices = itertools.product(((7, 9), (40, 33), (19, 5)), ("bilinear", "bicubic"), (False, True))
        return [t.nn.functional.interpolate(image, size, mode=mode, antialias=smooth) for size, mode, smooth in choices]

    assert_same_results(program)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_flops_are_pytorchs(device):
    def program(t):
        nn = t.nn
        model = nn.Sequential(nn.Conv2d(4, 6, 3), nn.ConvTranspose2d(6, 2, 3, 2), nn.Sequential(nn.Linear(9, 5))).to(
            device
        )
        with module(t, "utils.flop_counter").FlopCounterMode(display=False) as forward:
            result = model(t.ones(2, 4, 6, 6, device=device))
        with module(t, "utils.flop_counter").FlopCounterMode(display=False) as backward:
            (result @ result.mT).sum().backward()
        return sorted(
            (name, sum(ops.values())) for name, ops in forward.get_flop_counts().items()
        ), backward.get_total_flops()

    assert_same_results(program)


def test_attention_and_recurrences_count_their_products():
    query, key, value = (gradsmith.ones(2, 3, *tail, requires_grad=True) for tail in ((40, 8), (50, 8), (50, 4)))
    with gradsmith.utils.flop_counter.FlopCounterMode(display=False) as counter:
        gradsmith.nn.functional.scaled_dot_product_attention(query, key, value).sum().backward()
        gradsmith.nn.LSTM(7, 3)(gradsmith.ones(16, 2, 7))
    assert counter.get_total_flops() == 2 * 6 * 40 * 50 * (4 * 8 + 3 * 4) + 2 * 16 * 2 * 12 * (7 + 3)
    assert "LSTM" in counter.get_table()


def test_a_batch_is_collated_into_a_new_shared_storage():
    def program(t):
        rows = [t.randn(2, 3), t.randn(1, 3)]
        found = []
        for storage in (rows[0].untyped_storage()._new_shared(9 * 8), rows[0].storage()._new_shared(9)):
            batch = t.cat(rows, out=rows[0].new(storage).resize_(3, 3))
            found += [batch, batch.is_shared(), batch.data_ptr() == storage.data_ptr()]
        return found

    assert_same_results(program)


def test_a_storage_from_a_buffer_and_a_typed_one_from_a_file(tmp_path):
    (path := tmp_path / "numbers").write_bytes(raw := bytes(range(8)))
    assert_same_results(
        lambda t: [
            t.ByteTensor(t.ByteStorage.from_buffer(raw)),
            *(t.ShortStorage.from_buffer(raw, order).tolist() for order in ("little", "big")),
            t.ShortStorage.from_file(str(path), False, size=3).tolist(),
        ]
    )


def test_a_storages_size_in_memory_counts_its_bytes():
    assert_agree(lambda t: sys.getsizeof(t.ones(100).storage()) - sys.getsizeof(t.ones(0).storage()))


def test_keywords_that_libraries_pass():
    def program(t):
        with t.random.fork_rng([], device_type="cpu"):
            first = t.randn(2)
        with t.autograd.profiler.profile(use_cuda=False):
            is_recording = t.autograd._profiler_enabled()
        difference = t._foreach_sub(other=[first], self=[t.randn(2) * 3])
        return list(difference), is_recording, t.autograd._profiler_enabled(), repr(t.sym_max(3, 2.0))

    assert_same_results(program)


def test_flops_are_counted_inside_a_profile_which_misses_nothing():
    counter_class, x = importlib.import_module("gradsmith.utils.flop_counter").FlopCounterMode, gradsmith.ones(2, 2)
    with gradsmith.profiler.profile() as outer:
        x.mm(x)
        with counter_class(display=False) as counter:
            x.mm(x)
        x.mm(x)
    assert (counter.get_total_flops(), sum(event.flops or 0 for event in outer.events())) == (16, 48)


@pytest.mark.parametrize("batch_size", [None, 1, 2])
def test_a_dataset_that_is_its_own_iterator_is_started_once(batch_size):
    def program(t):
        data = importlib.import_module(f"{t.__name__}.utils.data")

        class Chunks(data.IterableDataset):
            def __iter__(self):
                self.rest = iter(range(5))
                return self

            def __next__(self):
                return next(self.rest)

        return list(itertools.islice(data.DataLoader(Chunks(), batch_size), 9))

    assert_same_results(program)
