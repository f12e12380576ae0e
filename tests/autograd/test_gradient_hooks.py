import gc
import weakref

import pytest

import gradsmith


def test_hooks_of_every_kind_run_in_pytorchs_order(agree):
    def scenario(lib):
        log = []

        def note(name, change=lambda *_: None):
            return lambda *given: log.append((name, given)) or change(*given)

        x = lib.tensor([1.0, 2.0], dtype=lib.float64, requires_grad=True)
        y = x * x.detach()
        y.retain_grad()
        y.grad_fn.register_hook(note("node", lambda inputs, outputs: (inputs[0] * 5, None)))
        y.grad_fn.register_prehook(note("before node", lambda outputs: (outputs[0] * 3,)))
        y.register_hook(note("tensor", lambda grad: grad * 2))
        y.register_hook(note("removed")).remove()
        x.register_post_accumulate_grad_hook(lambda x: log.append(("accumulated", x.grad.clone())))
        x.register_hook(note("leaf", lambda grad: grad + 1))
        accumulator = y.grad_fn.next_functions[0][0]
        accumulator.register_prehook(note("before accumulator"))
        accumulator.register_hook(note("accumulator"))
        captured = lib.autograd.grad(y.sum(), [x, y], retain_graph=True)
        y.sum().backward()
        return log, captured, x.grad, y.grad

    agree(scenario)


def test_hooks_stay_with_the_old_value_and_retain_grad_follows_the_new(lib, leaf):
    y, seen = leaf(1) * 1, []
    y.register_hook(lambda grad: seen.append(grad.item()))
    y.retain_grad()
    y.mul_(2)
    y.register_hook(lambda grad: seen.append(grad.item()))
    (y * 3).backward()
    assert (seen, y.grad.item()) == ([3, 6], 3)


def test_a_hook_can_remove_itself(lib, leaf):
    x = leaf(1)
    handle = x.register_hook(lambda grad: handle.remove() or grad * 10)
    for _ in range(2):
        (x * 1).backward()
    assert x.grad.item() == 11


def test_a_hook_that_returns_the_wrong_thing_raises(lib, leaf):
    for register, error in [
        (lambda y: y.register_hook(lambda g: g[:1]), RuntimeError),
        (lambda y: y.register_hook(lambda g: g.float()), RuntimeError),
        (lambda y: y.register_hook(lambda g: 1), TypeError),
        (lambda y: y.grad_fn.register_prehook(lambda g: g[0]), TypeError),
        (lambda y: y.grad_fn.register_prehook(lambda g: g * 2), RuntimeError),
        (lambda y: y.grad_fn.register_prehook(lambda g: (g[0][:1],)), RuntimeError),
        (lambda y: y.grad_fn.register_hook(lambda g, _: (g[0], g[0])), RuntimeError),
        (lambda y: y.grad_fn.register_hook(lambda g, _: (g[0].float(), None)), RuntimeError),
        (lambda y: y.grad_fn.register_hook(lambda g, _: ("text", None)), TypeError),
    ]:
        y = leaf(1, 2) * lib.ones(2, dtype=lib.float64)
        register(y)
        with pytest.raises(error):
            y.sum().backward()


def test_accumulation_hooks_are_for_leaves_and_return_nothing(lib, leaf):
    x = leaf(1)
    for tensor in (x * 2, x.detach()):
        with pytest.raises(RuntimeError):
            tensor.register_post_accumulate_grad_hook(print)
    x.register_post_accumulate_grad_hook(lambda x: x * 2)
    with pytest.raises(RuntimeError, match="should return None"):
        x.sum().backward()


@pytest.mark.parametrize(
    "register",
    [
        lambda x, y, hook: y.register_hook(hook),
        lambda x, y, hook: y.grad_fn.register_hook(hook),
        lambda x, y, hook: y.grad_fn.register_prehook(hook),
        lambda x, y, hook: y.grad_fn.metadata.update(hook=hook),
        lambda x, y, hook: x.register_post_accumulate_grad_hook(hook),
    ],
)
def test_a_cycle_through_a_hook_and_a_non_leaf_is_collected(register):
    def make():
        x = gradsmith.ones(1, requires_grad=True)
        y = x.exp()
        register(x, y, lambda *_: y)
        return weakref.ref(y)

    alive = make()
    gc.collect()
    assert alive() is None


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("input_needs_grad", [True, False])
def test_module_hooks_see_and_replace_gradients(agree, input_needs_grad):
    def scenario(lib):
        class Scale(lib.nn.Module):
            def forward(self, x, number, constant):
                return x * weight * number, None, x * weight * constant

        def after(_, inputs, outputs):
            log.append((inputs, outputs))
            return (inputs[0] * 7, None, None) if input_needs_grad else None

        log, module = [], Scale()
        weight = lib.tensor([2.0, 3.0], dtype=lib.float64, requires_grad=True)
        x = lib.ones(2, dtype=lib.float64, requires_grad=input_needs_grad)
        module.register_full_backward_hook(after)
        module.register_full_backward_hook(lambda *_: log.append("first"), prepend=True)
        module.register_full_backward_pre_hook(lambda _, outputs: (outputs[0] * 2, None, outputs[2]))
        first, _, third = module(x, 5, weight.detach())
        (first + third + module(x, 1, weight.detach())[0]).sum().backward()
        return log, x.grad, weight.grad

    agree(scenario)


def test_a_hooked_modules_output_cannot_be_changed_in_place(lib, leaf):
    module = lib.nn.Tanh()
    with module.register_full_backward_hook(lambda *_: None), pytest.raises(RuntimeError, match="inplace"):
        module(leaf(1)).add_(1)
    module(leaf(1)).add_(1)


def test_saved_tensor_hooks_keep_every_order_of_derivative(agree):
    def scenario(lib):
        class Square(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * x

            @staticmethod
            def backward(ctx, grad):
                return 2 * grad * ctx.saved_tensors[0]

        packed = []

        def pack(tensor):
            packed.append(tensor.detach().numpy().copy())
            return len(packed) - 1

        x = lib.tensor([0.3, 0.7], dtype=lib.float64, requires_grad=True)
        with lib.autograd.graph.saved_tensors_hooks(pack, lambda key: lib.tensor(packed[key])):
            y = Square.apply((x * x.sin()).exp_())[lib.tensor([1, 1, 0])].tanh() * 2
        results = [len(packed)]
        for _ in range(3):
            (y,) = lib.autograd.grad(y.sum(), x, create_graph=True)
            results.append(y)
        return results

    agree(scenario)


def test_only_the_innermost_saved_tensor_hooks_apply(lib, leaf):
    hooks, x = lib.autograd.graph.saved_tensors_hooks, leaf(3)
    with hooks(lambda t: t * 10, lambda t: t):
        with hooks(lambda t: t * 100, lambda t: t):
            inner = x * x
        outer = x * x
    assert [lib.autograd.grad(y, x)[0].item() for y in (inner, outer, x * x)] == [600, 60, 6]


def test_bad_saved_tensor_hooks_raise():
    for pack, unpack, error in [
        (lambda t: 1 / 0, None, ZeroDivisionError),
        (lambda t: t.add_(1), None, RuntimeError),
        (lambda t: t, lambda t: "text", TypeError),
        (lambda t: t, lambda t: t[:1], RuntimeError),
    ]:
        with pytest.raises(error), gradsmith.autograd.graph.saved_tensors_hooks(pack, unpack):
            gradsmith.ones(2, requires_grad=True).sin().sum().backward()


def test_a_tensor_that_a_pack_hook_kept_is_still_checked_for_changes():
    with gradsmith.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):
        y = gradsmith.ones(1, requires_grad=True).exp()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.add_(1).backward()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("reduce", [lambda x: x.mean(), lambda x: (x + 1).mean(1).sum(), lambda x: x.t().sum() / 6])
def test_a_gradient_that_a_program_is_given_can_be_written_to_and_viewed(reduce, create_graph):
    seen = []
    x = gradsmith.ones(2, 3, requires_grad=True)
    y, z = x.clone(), x.clone()
    y.register_hook(seen.append)
    z.grad_fn.register_prehook(seen.extend)
    x.register_hook(seen.append)
    for source in (y, z):
        reduce(source).backward(create_graph=create_graph)
    seen += gradsmith.autograd.grad(reduce(w := x.detach().requires_grad_()), w, create_graph=create_graph)
    assert [grad.is_contiguous() for grad in seen] == [True] * 5
