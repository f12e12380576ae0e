"""`__torch_function__` and modes. A class with its own watches every function, so such tests run apart."""

import copy

import pytest
from agreement import assert_agree
from child_process import isolated

import gradsmith


@isolated
def test_a_plain_subclass_spreads_through_ops_and_keeps_its_history():
    def program(T):
        class Tagged(T.Tensor):
            pass

        leaf = T.ones(2, 2, requires_grad=True)
        x = leaf.as_subclass(Tagged)
        results = [
            x + 1,
            1 - x,
            x[0],
            x.T,
            T.cat([leaf, x]),
            x.max(0).values,
            x.split(1)[0],
            x.flip(0),
            x.double(),
            next(iter(x)),
            list(x)[1],
            reversed(x),
            copy.copy(x.detach()),
        ]
        results += [T.nn.Linear(2, 2)(x), x.detach(), T.nn.Parameter(leaf) * 2]
        parameter = T.nn.Parameter(x.detach())
        (x * 3).sum().backward()
        return (
            [type(each).__name__ for each in (*results, parameter)],
            leaf.grad,
            isinstance(parameter, T.nn.Parameter),
            repr(x.detach()),
        )

    assert_agree(program)
    with gradsmith.overrides.BaseTorchFunctionMode():
        pass  # from now on, the functions that are written in Python are watched too
    assert_agree(program)


@isolated
def test_an_override_is_given_the_public_functions_that_were_called():
    def program(T):
        F, seen = T.nn.functional, []
        wanted = [
            T.flip,
            T.Tensor.flip,
            T.sin,
            F.conv1d,
            F.relu,
            T.Tensor.to,
            T.cat,
            T.Tensor.__getitem__,
            T.linalg.norm,
        ]

        class Mask(T.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append(func)
                return super().__torch_function__(func, types, args, kwargs)

        x = T.arange(4.0).view(1, 1, 4).as_subclass(Mask)
        results = [T.flip(x, [2]), x.flip(2), T.sin(x), F.conv1d(T.ones(1, 1, 4), weight=x), F.relu(x), x.to(T.float64)]
        results += [T.cat([x, x]), x[0], T.linalg.norm(x)]
        assert seen == wanted, seen
        return [(type(each).__name__, each.as_subclass(T.Tensor)) for each in results]

    assert_agree(program)
    assert not isinstance(program(gradsmith), Exception)


@isolated
def test_subclasses_come_before_their_bases_and_refusals_raise():
    class Base(gradsmith.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return cls.__name__ if func is gradsmith.add else NotImplemented

    class Derived(Base):
        pass

    class Like:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__

    base, derived = (gradsmith.ones(1).as_subclass(kind) for kind in (Base, Derived))
    assert gradsmith.add(base, derived) == "Derived"
    assert [gradsmith.mul(base, Like()), gradsmith.flip(Like(), [0])] == ["mul", "flip"]
    with pytest.raises(TypeError, match="no implementation found for 'sin'"):
        gradsmith.sin(base)


@isolated
def test_modes_nest_and_see_factories_but_not_the_ops_inside_a_call():
    def program(T):
        seen = []

        class Noting(T.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.append((self is outer, func.__name__))
                return func(*args, **(kwargs or {}))

        with Noting() as outer, Noting():
            x = T.nn.functional.dropout(T.ones(2, requires_grad=True), 0.0)
            T.roll(x, 1).sum().backward()
        return seen, T.overrides.has_torch_function((x,))

    assert_agree(program)


def test_a_subclass_can_switch_overriding_off():
    def program(T):
        class Quiet(T.Tensor):
            __torch_function__ = T._C._disabled_torch_function_impl

        class Tagged(T.Tensor):
            pass

        quiet, tagged = (T.ones(1).as_subclass(kind) for kind in (Quiet, Tagged))
        with T._C.DisableTorchFunctionSubclass():
            inside = tagged + 1
        return [type(each).__name__ for each in (quiet + 1, inside, tagged + 1)]

    assert_agree(program)


@isolated
def test_a_class_that_is_no_tensor_is_given_the_first_linalg_call_that_it_meets():
    class Matrix:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func

    assert gradsmith.linalg.inv(Matrix()) is gradsmith.linalg.inv


@isolated
def test_a_message_names_the_users_line_once_overrides_are_in_use():
    class Plain(gradsmith.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return super().__torch_function__(function, types, args, kwargs)

    gradsmith.ones(1).as_subclass(Plain).sin()
    x, weight = gradsmith.ones(2, requires_grad=True), gradsmith.ones((), requires_grad=True)
    with gradsmith.autograd.detect_anomaly():
        loss = (x.sin().long() * weight).sum()
    assert __file__ in gradsmith.why_no_grad(loss, x)
