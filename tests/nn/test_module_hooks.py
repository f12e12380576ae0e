"""Forward hooks and their handles. The modules here work on plain numbers."""

import copy
import weakref

import pytest

from gradsmith import nn
from gradsmith._hooks import RemovableHandle


class Divide(nn.Module):
    def forward(self, x, by=2):
        return x / by


def test_hooks_replace_arguments_and_outputs_until_they_are_removed():
    model = nn.Sequential(Divide())
    before = model[0].register_forward_pre_hook(lambda module, args: args[0] + 2)
    with model[0].register_forward_hook(lambda module, args, output: (args, output)):
        assert model(4) == ((6,), 3)
    assert model(4) == 3
    before.remove()
    before.remove()
    assert model(4) == 2


def test_hooks_run_in_order_unless_prepended():
    module, order = Divide(), []
    for name, prepend in (("a", False), ("b", False), ("c", True)):
        module.register_forward_hook(lambda *_, name=name: order.append(name), prepend=prepend)
    assert module(4) == 2 and order == ["c", "a", "b"]


def test_hooks_can_see_keyword_arguments():
    module = Divide()
    module.register_forward_pre_hook(lambda module, args, kwargs: (args, {"by": kwargs["by"] * 2}), with_kwargs=True)
    module.register_forward_hook(lambda module, args, kwargs, output: (kwargs, output), with_kwargs=True)
    assert module(8, by=2) == ({"by": 4}, 2)
    module.register_forward_pre_hook(lambda *_: 1, with_kwargs=True)
    with pytest.raises(RuntimeError, match="kwargs"):
        module(8, by=2)


def test_only_always_call_hooks_run_after_an_error():
    module, seen = Divide(), []
    module.register_forward_hook(lambda *_: seen.append("ordinary"))
    module.register_forward_hook(lambda module, args, output: seen.append(output), always_call=True)
    module.register_forward_hook(lambda module, args, output: output + 1, always_call=True)
    with pytest.warns(UserWarning, match="TypeError"), pytest.raises(ZeroDivisionError):
        module(1, by=0)
    assert seen == [None]


def test_a_hook_can_remove_itself():
    module = Divide()
    handle = module.register_forward_hook(lambda *_: handle.remove() or "once")
    assert [module(4), module(4)] == ["once", 2]


def test_sequential_respects_a_custom_call_and_a_replaced_forward():
    class Negated(Divide):
        def __call__(self, x):
            return -super().__call__(x)

    model = nn.Sequential(Negated(), Divide())
    model[1].forward = lambda x: x + 10
    assert model(4) == 8


def test_a_copied_handle_removes_the_copied_hook():
    module = Divide()
    module.handle = module.register_forward_hook(lambda *_: "hooked")
    other = copy.deepcopy(module)
    assert other(4) == "hooked"
    other.handle.remove()
    assert [module(4), other(4)] == ["hooked", 2]


def test_a_handle_does_not_keep_its_hook_alive():
    module, hook = Divide(), Divide()
    handle, alive = module.register_forward_hook(hook), weakref.ref(hook)
    del module, hook
    assert alive() is None
    handle.remove()


def test_a_handle_takes_a_free_key_in_a_plain_dict():
    taken = RemovableHandle({}).id + 1
    hooks = {taken: "unpickled"}
    with RemovableHandle(hooks) as handle:
        hooks[handle.id] = "new"
    assert hooks == {taken: "unpickled"}
