"""`out=` is written by the kernel itself, and is right wherever it lies."""

import pytest
from agreement import assert_same_results

import gradsmith
from gradsmith.profiler import profile

CALLS = {
    "pointwise": lambda lib, x, **out: lib.add(x, x[0], alpha=2, **out),
    "comparison": lambda lib, x, **out: lib.gt(x, 0, **out),
    "reduction": lambda lib, x, **out: lib.sum(x, 0, **out),
    "rowwise": lambda lib, x, **out: lib.softmax(x, 1, **out),
    "product": lambda lib, x, **out: lib.matmul(x, x, **out),
    "composite": lambda lib, x, **out: lib.addmm(x, x, x, **out),
    "scan": lambda lib, x, **out: lib.cumsum(x, 1, **out),
    "join": lambda lib, x, **out: lib.cat([x, x], **out),
    "gather": lambda lib, x, **out: lib.gather(x, 1, x.argsort(1), **out),
    "two results": lambda lib, x, **out: lib.sort(x, **out),
}


def blank(lib, result):
    return tuple(lib.zeros_like(each) for each in result) if isinstance(result, tuple) else lib.zeros_like(result)


def traffic(function, *args, **keywords):
    with profile() as session:
        function(*args, **keywords)
    return [(each.name, each.bytes_written) for each in session.events() if each.kind == "launch"]


@pytest.mark.parametrize("name", CALLS)
def test_it_takes_the_plain_calls_launches_and_no_more(name):
    call, x = CALLS[name], gradsmith.randn(6, 6)
    expected = call(gradsmith, x)
    out = blank(gradsmith, expected)
    assert traffic(call, gradsmith, x, out=out) == traffic(call, gradsmith, x)
    gradsmith.testing.assert_close(out, tuple(expected) if isinstance(out, tuple) else expected, rtol=0, atol=0)


def test_a_loop_writes_any_layout_and_dtype_and_over_its_own_input():
    x = gradsmith.randn(4, 6)
    for out in (gradsmith.empty(6, 4).t(), gradsmith.empty(4, 12)[:, ::2], x.double(), gradsmith.empty(0), x):
        expected = x * 3
        assert [name for name, _ in traffic(gradsmith.mul, x, 3, out=out)] == ["aten::mul"]
        assert out.equal(expected.to(out.dtype))


@pytest.mark.parametrize("name", CALLS)
def test_a_window_of_a_larger_tensor_leaves_the_rest_alone(name):
    def program(lib):
        x = lib.randn(6, 6)
        results = CALLS[name](lib, x)
        is_pair = isinstance(results, tuple)
        wholes = [each.new_ones(3, *each.shape) for each in (results if is_pair else [results])]
        CALLS[name](lib, x, out=tuple(each[1] for each in wholes) if is_pair else wholes[0][1])
        return wholes

    assert_same_results(program)


@pytest.mark.parametrize("name", ["pointwise", "rowwise", "product", "composite", "scan", "gather"])
@pytest.mark.parametrize("place", [lambda whole: whole[:6], lambda whole: whole[1:], lambda whole: whole[:6].t()])
def test_overlapping_an_input_gives_the_plain_result(name, place):
    whole = gradsmith.randn(7, 6)
    expected = CALLS[name](gradsmith, whole[:6].clone())
    assert CALLS[name](gradsmith, whole[:6], out=place(whole)).equal(expected)


def test_an_empty_input_can_collect_the_result():
    collected = gradsmith.empty(0)
    gradsmith.cat([collected, gradsmith.ones(2)], out=collected)
    assert collected.tolist() == [1, 1]


def test_a_random_call_draws_once():
    assert_same_results(lambda lib: [lib.randn(5, out=lib.empty(5)), lib.rand(3, out=lib.empty(0)), lib.rand(2)])


def test_sizes_that_depend_on_values():
    assert_same_results(lambda lib: [lib.nonzero(lib.tensor([0, 3, 4]), out=lib.empty(0, dtype=lib.int64))])


@pytest.mark.parametrize("name", ["pointwise", "product", "scan"])
def test_overwriting_a_saved_tensor_is_noticed(name):
    saved, weight = gradsmith.ones(6, 6), gradsmith.ones(6, 6, requires_grad=True)
    loss = (saved * weight).sum()
    CALLS[name](gradsmith, gradsmith.randn(6, 6), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_a_refused_call_leaves_it_as_it_was():
    out = gradsmith.ones(3, dtype=gradsmith.int64)
    with pytest.raises(RuntimeError, match="can't be cast"):
        gradsmith.exp(gradsmith.zeros(3), out=out)
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        gradsmith.neg(gradsmith.ones(3, requires_grad=True), out=(floats := out.float()))
    assert out.tolist() == floats.tolist() == [1, 1, 1]


def test_std_mean_writes_the_deviation_and_not_the_variance():
    x, out = gradsmith.tensor([0.0, 2.0, 4.0]), (gradsmith.empty(()), gradsmith.empty(()))
    gradsmith.std_mean(x, out=out)
    assert [each.item() for each in out] == [2, 2]
