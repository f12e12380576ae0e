import gc
import weakref

import pytest

import gradsmith


def function(lib, forward, backward=None, **others):
    methods = {"forward": forward, **({"backward": backward} if backward else {}), **others}
    return type("Custom", (lib.autograd.Function,), {name: staticmethod(body) for name, body in methods.items()})


def exp_function(lib, wrap=lambda backward: backward):
    def forward(ctx, x):
        result = x.exp()
        ctx.save_for_backward(result)
        return result

    return function(lib, forward, wrap(lambda ctx, grad: grad * ctx.saved_tensors[0]))


def double_in_place(lib):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    return function(lib, forward, lambda ctx, grad: grad * 20)


def test_the_context_is_the_node(lib, leaf):
    seen = []

    def forward(ctx, a, number, b):
        seen.extend([ctx, ctx.needs_input_grad, lib.is_grad_enabled()])
        return a * number * b

    x = leaf(1, 2)
    y = function(lib, forward, lambda ctx, grad: (grad * 7, None, grad)).apply(x, 3, lib.ones(2))
    assert seen == [y.grad_fn, (True, False, False), False]
    assert y.grad_fn.name() == "CustomBackward"
    assert [node and node.variable is x for node, _ in y.grad_fn.next_functions] == [True, None]
    y.sum().backward()
    assert x.grad.tolist() == [7, 7]


def test_nothing_is_recorded_when_nothing_needs_it(lib, leaf):
    assert exp_function(lib).apply(lib.ones(2)).grad_fn is None
    with lib.no_grad():
        assert not exp_function(lib).apply(leaf(1)).requires_grad


def test_a_saved_output_has_its_history_at_every_order(lib, leaf):
    x = leaf(0.5)
    y = exp_function(lib).apply(x * 2)
    for order in range(1, 4):
        (y,) = lib.autograd.grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(2**order * lib.e)


def test_a_saved_output_makes_no_cycle(lib, leaf):
    gc.disable()
    try:
        y = exp_function(lib).apply(leaf(1))
        node = weakref.ref(y.grad_fn)
        del y
        assert node() is None
    finally:
        gc.enable()


def test_a_cycle_through_the_context_is_collected():
    def forward(ctx, x):
        ctx.result = x * 2
        return ctx.result

    y = function(gradsmith, forward).apply(gradsmith.ones(1, requires_grad=True))
    alive = weakref.ref(y)
    del y
    gc.collect()
    assert alive() is None


def test_saved_tensors_are_checked_for_changes_and_freed(lib, leaf):
    y = exp_function(lib).apply(leaf(1))
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()
    y = exp_function(lib).apply(leaf(1))
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_only_tensors_and_none_can_be_saved(lib, leaf):
    def forward(ctx, x, other):
        ctx.save_for_backward(other, x)
        return x.clone()

    x = leaf(1)
    y = function(lib, forward).apply(x, None)
    assert [id(item) for item in y.grad_fn.saved_tensors] == [id(None), id(x)]
    with pytest.raises(TypeError):
        function(lib, forward).apply(x, 3)


@pytest.mark.parametrize("materialize", [True, False])
def test_unused_and_non_differentiable_outputs(agree, materialize):
    def scenario(lib):
        seen = []

        def forward(ctx, x):
            marked = x * 3
            ctx.mark_non_differentiable(marked)
            ctx.set_materialize_grads(materialize)
            return x * 2, "text", marked, x.long(), x.sum()

        def backward(ctx, *grads):
            seen.extend(grads)
            return grads[0]

        outputs = function(lib, forward, backward).apply(lib.ones(2, requires_grad=True))
        outputs[0].sum().backward()
        return seen, [getattr(output, "requires_grad", output) for output in outputs], outputs[4].output_nr

    agree(scenario)


@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda ctx, g: g, RuntimeError),
        (lambda ctx, g: (g, None, g), RuntimeError),
        (lambda ctx, g: (g, g), RuntimeError),
        (lambda ctx, g: (g[:1], None), RuntimeError),
        (lambda ctx, g: (g.sum(), None), RuntimeError),
        (lambda ctx, g: (1.0, None), RuntimeError),
        (lambda ctx, g: 1 / 0, ZeroDivisionError),
        (None, NotImplementedError),
    ],
)
def test_a_bad_backward_raises_and_leaves_the_engine_usable(lib, leaf, backward, error):
    x = leaf(1, 2, 3)
    with pytest.raises(error):
        function(lib, lambda ctx, x, number: x * number, backward).apply(x, 2).sum().backward()
    assert lib.is_grad_enabled()
    (x * 2).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_a_gradient_is_summed_and_converted_to_its_inputs_form(lib, leaf):
    x = leaf(1, 2)
    function(lib, lambda ctx, x: x.sum(), lambda ctx, g: (lib.ones(3, 2), None, None)).apply(x).backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([3, 3], lib.float64)


@pytest.mark.parametrize("forward", [lambda ctx, x: x, lambda ctx, x: x.view(-1)], ids=["itself", "view"])
def test_an_output_on_an_inputs_memory_uses_the_custom_backward_or_raises(lib, leaf, forward):
    reverse = function(lib, forward, lambda ctx, grad: -grad)
    x = leaf(1, 2)
    y = reverse.apply(x)
    assert y is not x and x.is_leaf and y.data_ptr() == x.data_ptr()
    y.sum().backward()
    assert x.grad.tolist() == [-1, -1]

    with pytest.raises(RuntimeError, match="inplace"):
        reverse.apply(x * 1).mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        reverse.apply(x * 1)[0].mul_(2)
    base = x * 1
    y = reverse.apply(base)
    base.mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum()


def test_the_result_of_a_batched_matmul_can_be_changed_in_place(lib):
    x = lib.ones(2, 2, 2, requires_grad=True)
    function(lib, lambda ctx, x: x @ lib.ones(2, 2), lambda ctx, grad: grad * 5).apply(x).mul_(2).sum().backward()
    assert set(x.grad.flatten().tolist()) == {10}


def test_returning_an_outside_tensor_leaves_its_history_alone():
    weight, x = gradsmith.ones(1, requires_grad=True), gradsmith.ones(1, requires_grad=True)
    outside = weight * 3
    outputs = function(gradsmith, lambda ctx, x: (weight, outside), lambda ctx, a, b: a + b).apply(x)
    (outputs[0] + outputs[1] + outside).backward()
    assert (weight.grad.item(), x.grad.item()) == (3, 2)


def test_a_dirty_input_and_its_base_get_the_new_history(lib, leaf):
    x = leaf(1, 2, 3)
    whole = x * 1
    assert double_in_place(lib).apply(whole) is whole
    earlier_view = whole[:2]
    double_in_place(lib).apply(whole[1:])
    (whole.sum() + earlier_view.sum()).backward()
    assert (whole.tolist(), x.grad.tolist()) == ([2, 8, 12], [40, 800, 400])


def test_misuses_of_mark_dirty_raise(lib, leaf):
    with pytest.raises(RuntimeError, match="leaf"):
        double_in_place(lib).apply(leaf(1))
    with pytest.raises(RuntimeError, match="dirty"):
        function(lib, lambda ctx, x: ctx.mark_dirty(x) or x * 2).apply(leaf(1) * 1)


def test_mark_dirty_reveals_a_write_that_bypassed_the_version_counter(lib, leaf):
    def forward(ctx, x):
        x.detach().numpy()[...] = 0
        ctx.mark_dirty(x)
        return x

    y = leaf(1) * 1
    loss = y.sin()
    function(lib, forward).apply(y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_setup_context_sees_keywords_and_defaults(lib, leaf):
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1] * inputs[2]

    scale = function(
        lib, lambda x, a=2, b=5: x * a * b, vjp=lambda ctx, g: (g * ctx.factor, None, None), setup_context=setup_context
    )
    x = leaf(1)
    (scale.apply(x) + scale.apply(x, b=100)).backward()
    assert x.grad.item() == 210


def test_once_differentiable_refuses_a_second_derivative(lib, leaf):
    x = leaf(0)
    y = exp_function(lib, lib.autograd.function.once_differentiable).apply(x)
    (slope,) = lib.autograd.grad(y * y, x, create_graph=True)
    assert slope.item() == 2
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.backward()


def test_once_differentiable_refuses_even_where_the_incoming_gradient_is_constant():
    x = gradsmith.zeros(1, requires_grad=True)
    y = exp_function(gradsmith, gradsmith.autograd.function.once_differentiable).apply(x)
    (slope,) = gradsmith.autograd.grad(y, x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        gradsmith.autograd.grad(slope + x, x)


def test_any_attribute_can_be_set_on_the_context():
    names = ["name", "saved", "source", "file", "line", "formula", "variable", "metadata"]

    def forward(ctx, x):
        for name in names:
            setattr(ctx, name, 2)
        ctx.save_for_backward(x)
        return x * 1

    x = gradsmith.ones(1, requires_grad=True)
    y = function(gradsmith, forward, lambda ctx, g: g * sum(getattr(ctx, name) for name in names)).apply(x)
    assert "CustomBackward" in str(gradsmith.graph(y))
    y.backward()
    assert x.grad.item() == 16


def test_backward_can_run_passes_of_its_own(lib, leaf):
    def backward(ctx, grad):
        with lib.enable_grad():
            inner = leaf(1)
            (nested.apply(inner, ctx.depth - 1) if ctx.depth else inner * 1).backward()
        return grad * (inner.grad + 1), None

    def forward(ctx, x, depth):
        ctx.depth = depth
        return x.clone()

    nested, x = function(lib, forward, backward), leaf(1)
    nested.apply(x, 40).backward()
    assert x.grad.item() == 42


def test_endless_nesting_of_passes_raises():
    def backward(ctx, grad):
        with gradsmith.enable_grad():
            endless.apply(gradsmith.ones(1, requires_grad=True)).backward()

    endless = function(gradsmith, lambda ctx, x: x.clone(), backward)
    with pytest.raises(RecursionError):
        backward(None, None)


def test_a_long_chain_of_functions_is_freed_without_recursion():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.input = x
        return x + 1

    step, x = function(gradsmith, forward, lambda ctx, g: g), gradsmith.zeros((), requires_grad=True)
    y = x
    for _ in range(50_000):
        y = step.apply(y)
    y.backward(retain_graph=True)
    del y
    assert x.grad.item() == 1


def test_a_view_output_can_be_looked_at_after_its_base_has_changed(lib, leaf):
    class Flatten(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view(-1)

    base = leaf(1.0, 2.0) * 1
    view = Flatten.apply(base)
    base.mul_(2)
    assert view.requires_grad
    assert "grad_fn=<Invalid>" in repr(view)
    with pytest.raises(RuntimeError, match="modified inplace"):
        view * 2
