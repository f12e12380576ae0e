import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import gradsmith


def test_a_graph_is_freed_unless_it_is_retained(lib, leaf):
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    for use in (y.backward, lambda: y.grad_fn._saved_self):
        with pytest.raises(RuntimeError, match="second time"):
            use()


def test_saved_values_are_attributes(lib, leaf):
    x = leaf(0, 1)
    assert (x * 2).grad_fn._saved_other.item() == 2
    assert x.sin().grad_fn._saved_self is x
    y = x.exp()
    assert y.grad_fn._saved_result.grad_fn is y.grad_fn
    assert y.grad_fn._saved_result.data_ptr() == y.data_ptr()


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[0], lambda y: y.detach()])
def test_changing_a_saved_tensor_through_any_alias_raises(lib, leaf, alias):
    y = leaf(1, 2) * 1
    loss = y.sin().sum()
    alias(y).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_version_error_names_the_node_the_tensor_and_the_op():
    y = gradsmith.ones(3, 4, requires_grad=True).exp()
    y[0].relu_()
    with pytest.raises(RuntimeError, match=r"ExpBackward0 saved 'result' \(float32, shape \[3, 4\]\).*\(relu_;"):
        y.sum().backward()


def test_data_bypasses_the_version_check(lib, leaf):
    x = leaf(3)
    y = x * x
    x.data.add_(1)
    y.backward()
    assert x.grad.item() == 8


def test_detach_in_place_and_requires_grad(lib, leaf):
    x = leaf(3)
    y = x * 2
    with pytest.raises(RuntimeError):
        y.requires_grad_(False)
    with pytest.raises(RuntimeError):
        y[:1].detach_()
    (y.detach_().requires_grad_() * 5).backward()
    assert (x.grad, y.grad.item()) == (None, 5)


def test_a_leaf_and_its_views_cannot_be_changed_in_place(lib, leaf):
    x = leaf(1, 2)
    with lib.no_grad():
        unseen = (x * 1)[0]
    for change in (x.zero_, x[0].zero_, (x * 1).unbind()[0].zero_, lambda: unseen.mul_(x[0])):
        with pytest.raises(RuntimeError):
            change()


def test_a_view_made_under_no_grad_cannot_change_a_recorded_base(lib, leaf):
    for base in (leaf(1, 2), leaf(1, 2) * 1):
        with lib.no_grad():
            view = base[:1]
        for change in (view.zero_, view.exp_, lambda view=view: view.__setitem__(0, 5)):
            with pytest.raises(RuntimeError, match="no_grad"):
                change()
        assert base.tolist() == [1, 2]


def test_a_view_forgets_its_history_once_its_detached_base_is_overwritten(lib, leaf):
    x, other = leaf(1, 2), leaf(1)
    base = x * 1
    view = base[:1]
    base.detach_().fill_(5)
    (view * other).backward()
    assert (x.grad, other.grad.item()) == (None, 5)


def test_a_node_can_be_called_by_hand(lib, leaf):
    node = (leaf(1, 2) * leaf(3, 4)).grad_fn
    assert [grad.tolist() for grad in node(lib.ones(2, dtype=lib.float64))] == [[3, 4], [1, 2]]


def test_a_node_checks_what_it_is_given_by_hand():
    node, ones = gradsmith.ones(2, requires_grad=True).sin().grad_fn, gradsmith.ones(2)
    for arguments in ((), (ones, ones), (1.0,), ([1.0, 1.0],)):
        with pytest.raises(TypeError):
            node(*arguments)
    for grad in (gradsmith.ones(3), gradsmith.ones(2, 2), ones.long()):
        with pytest.raises(RuntimeError, match="wrong size or type"):
            node(grad)
    assert node(None) is None
    with pytest.raises(TypeError):
        type(node)()


def test_only_the_nodes_that_lead_to_the_inputs_run(lib, leaf):
    a, b, ran = leaf(2), leaf(3), []
    left, right = a.sin(), b.sin()
    left.grad_fn.register_prehook(lambda _: ran.append("left"))
    right.grad_fn.register_prehook(lambda _: ran.append("right"))
    loss = left * right
    lib.autograd.grad(loss, a, retain_graph=True)
    assert (ran, a.grad) == (["left"], None)
    loss.backward(inputs=[b])
    assert (ran, a.grad, b.grad is None) == (["left", "right"], None, False)


def test_the_arguments_of_grad(agree):
    def scenario(lib):
        grad = lib.autograd.grad
        x, unused = (lib.tensor([1.0, 2.0], dtype=lib.float64, requires_grad=True) for _ in range(2))
        middle = x * 3
        y, z, seed = middle.sin(), (middle * x).sum(), x.detach()
        return [
            grad([y, z, y], [x, middle, x, y], [seed, None, seed], retain_graph=True),
            grad(z, {"x": x, "unused": unused}, retain_graph=True, allow_unused=True),
            grad(z, [unused], retain_graph=True, materialize_grads=True),
            grad(y, [x, unused], lib.eye(2, dtype=lib.float64), True, allow_unused=True, is_grads_batched=True),
            grad(x, x, seed),
            grad(y, x, lib.ones(2)),
        ]

    agree(scenario)


def test_backward_fills_a_non_leaf_input(lib, leaf):
    x = leaf(2)
    middle = x * 3
    (middle * middle).backward(inputs=middle)
    assert (x.grad, middle.grad.item()) == (None, 12)


def test_bad_requests_raise(lib, leaf):
    x, grad = leaf(1, 2), lib.autograd.grad
    for request in (
        lambda: (x * 2).backward(),
        lambda: (x * 2).backward(lib.ones(3)),
        lambda: x.detach().sum().backward(),
        lambda: x.sum().backward(inputs=[]),
        lambda: grad(x.sum(), leaf(1)),
        lambda: grad(x.sum(), lib.ones(1)),
        lambda: grad(x * 2, x, lib.ones(2), is_grads_batched=True),
    ):
        with pytest.raises(RuntimeError):
            request()


def test_gradients_never_share_memory_with_each_other_or_the_seed():
    a, b, seed = gradsmith.ones(2, requires_grad=True), gradsmith.ones(2, requires_grad=True), gradsmith.ones(2)
    for _ in range(2):
        (a + b.view(2)).backward(seed)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([2, 2], [2, 2], [1, 1])


def test_grad_mode_belongs_to_the_thread(lib, leaf):
    x = leaf(1)
    with lib.inference_mode(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: ((x * 2).requires_grad, lib.is_inference_mode_enabled())).result() == (True, False)
        assert not (x * 2).requires_grad


def test_inference_mode_nests_and_decorates(lib, leaf):
    x = leaf(1)

    def state():
        return lib.is_inference_mode_enabled(), (x * 2).requires_grad

    with lib.inference_mode():
        with lib.enable_grad():
            assert state() == (True, False)
        with lib.inference_mode(False):
            assert state() == (False, True)
        assert state() == (True, False)
    assert lib.inference_mode()(state)() == lib.inference_mode(state)() == (True, False)
    assert state() == (False, True)


@pytest.mark.parametrize("size", [3, 100_000], ids=["holding the GIL", "without the GIL"])
def test_threads_can_run_backward_over_one_graph(size):
    x, start = gradsmith.ones(size, requires_grad=True), threading.Barrier(4)
    shared = x * x
    shared.retain_grad()

    def work(_):
        start.wait()
        for _ in range(25):
            (shared * 3).sum().backward(retain_graph=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert set(x.grad.tolist()) == {600}
    assert set(shared.grad.tolist()) == {300}


def test_gradient_edges_stand_for_tensors(lib, leaf):
    edge_of, x = lib.autograd.graph.get_gradient_edge, leaf(1.0, 2.0)
    y = x * 2
    before = edge_of(y)
    y.mul_(3)
    found = lib.autograd.grad(edge_of(y), [before, edge_of(x)], lib.ones_like(x), retain_graph=True)
    assert [gradient.tolist() for gradient in found] == [[3, 3], [6, 6]]
    lib.autograd.backward(y.sum(), inputs=[edge_of(x)])
    assert x.grad.tolist() == [6, 6]


def test_an_edge_among_the_inputs_leaves_its_tensor_retained(lib, leaf):
    y = leaf(1.0, 2.0) * 1
    y.retain_grad()
    (y * y).sum().backward(inputs=[lib.autograd.graph.get_gradient_edge(y)])
    assert y.grad.tolist() == [2, 4]
