"""An operator that a program defines in Python: its kernels, its gradient, and the choice among them at a call."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any

from gradsmith import _C, _tree
from gradsmith._autocast import is_autocast_enabled
from gradsmith._tensor import Tensor
from gradsmith.autograd import Function
from gradsmith.library import _keys

Kernel = Callable[..., Any]


def read_schema(schema: str) -> tuple[str, inspect.Signature, list[str]]:
    """The name, the arguments, and those that are written to, of a text such as "f(Tensor(a!) x, int n=1) -> ()"."""
    if not (parts := re.fullmatch(r"\s*([\w:.]*)\((.*)\)\s*->.+", schema, re.DOTALL)):
        raise RuntimeError(f'a schema looks like "name(Tensor x, int n=1) -> Tensor", not like {schema!r}')
    parameters, written = [], []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for text in map(str.strip, re.findall(r"""(?:\[[^]]*]|\([^)]*\)|"[^"]*"|'[^']*'|[^,])+""", parts[2])):
        if text == "*":
            kind = inspect.Parameter.KEYWORD_ONLY
            continue
        declared, has_default, default = text.partition("=")
        name = declared.split()[-1]
        value = ast.literal_eval(default.strip()) if has_default else inspect.Parameter.empty
        parameters.append(inspect.Parameter(name, kind, default=value))
        written += [name] * ("!" in declared)
    return parts[1], inspect.Signature(parameters), written


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in _tree.leaves(tree) if isinstance(leaf, Tensor)]


class Operator:
    """One overload, as `ops.namespace.name.default` is."""

    def __init__(self, name: str, signature: inspect.Signature, written: list[str], is_opaque: bool = False) -> None:
        self._name, self.signature, self.written = name, signature, written
        self.namespace, _, self.__name__ = name.partition("::")
        self.is_opaque = is_opaque
        """Autograd does not look into its kernels, so it has no gradient unless one is registered."""
        self.kernels: dict[str, Kernel] = {}
        self.gradient: tuple[Kernel, Kernel | None] | None = None
        """The backward function, and the one that fills its context."""
        self.batch_rule: Kernel | None = None

    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<operator {self._name}>"

    def __deepcopy__(self, memo: object) -> Operator:
        return self

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        try:
            bound = self.signature.bind(*args, **keywords)
        except TypeError as error:
            raise RuntimeError(f"{self._name}{self.signature}: {error}") from None
        bound.apply_defaults()
        args, keywords = bound.args, bound.kwargs
        device = next((each.device.type for each in _tensors((args, keywords)) if not each.is_cpu), "cpu")
        key = "Meta" if device == "meta" else device.upper()
        wrappers = [f"Autocast{key}"] * is_autocast_enabled(device) + [f"Autograd{key}", "Autograd"]
        if wrapper := next((each for each in wrappers if each in self.kernels.keys() - _keys.skipped.get()), None):
            return self.kernels[wrapper](*args, **keywords)
        if (chosen := next((each for each in (key, _keys.EXPLICIT, _keys.IMPLICIT) if each in self.kernels), "")) == "":
            raise NotImplementedError(f"the operator {self._name} has no kernel for {key}")
        # A kernel that is made of ops has their gradients, to any order, so a registered one is not needed.
        if chosen == _keys.IMPLICIT or not (self.is_opaque or self.gradient or self.batch_rule):
            return self.kernels[chosen](*args, **keywords)
        written = _tensors([bound.arguments[name] for name in self.written])
        if _C.is_grad_enabled() and any(each.requires_grad for each in [*written, *_tensors(keywords)]):
            raise RuntimeError(f"{self._name} has no gradient for a tensor that it writes to, or is given by keyword")
        result = self._as_one_node(self.kernels[chosen], args, keywords)
        for each in written:
            _C.mark_changed(each)
        return result

    def _as_one_node(self, kernel: Kernel, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A Function takes and gives flat tuples, and an operator's arguments and results may be lists of tensors."""
        backward, setup_context = self.gradient or (None, None)
        result_form: list[Any] = []

        def arguments(flat: Any) -> Any:
            remaining = iter(flat)
            return tuple(_tree.with_leaves(each, remaining) if _tensors(each) else next(remaining) for each in args)

        def flattened(values: Any) -> list[Any]:
            flat = []
            for each, value in zip(args, values, strict=True):
                if not _tensors(each):
                    flat.append(value)
                else:  # one None stands for the gradients of a whole list
                    flat += [None] * len(_tree.leaves(each)) if value is None else _tree.leaves(value)
            return flat

        def flat_results(result: Any) -> tuple[Any, ...]:
            result_form[:] = [_tree.map_leaves(lambda _: None, result)]
            return tuple(_tree.leaves(result))

        def fill(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.needs_input_grad = arguments(ctx.needs_input_grad)
            if setup_context is not None:
                named = {"keyword_only_inputs": keywords} if keywords else {}
                setup_context(
                    ctx=ctx, inputs=arguments(inputs), output=_tree.with_leaves(result_form[0], output), **named
                )

        def gradients(ctx: Any, *grads: Any) -> Any:
            if backward is None:
                raise RuntimeError(f"{self._name} has no gradient; give it one with register_autograd")
            given = _tree.with_leaves(result_form[0], grads)
            found = backward(ctx, *(given if isinstance(given, tuple) else (given,)))
            found = found if isinstance(found, tuple) else (found,)
            if len(found) < len(args) or any(each is not None for each in found[len(args) :]):
                raise RuntimeError(f"the backward of {self._name} gave {len(found)} gradients for {len(args)} inputs")
            return tuple(flattened(found[: len(args)]))

        def batches(info: Any, in_dims: Any, *flat: Any) -> Any:
            assert self.batch_rule is not None
            result, dims = self.batch_rule(info, arguments(in_dims), *arguments(flat), **keywords)
            results = flat_results(result)
            return results, tuple(_tree.leaves(dims)) if isinstance(dims, tuple | list) else (dims,) * len(results)

        members: dict[str, Kernel] = {
            "forward": lambda *flat: flat_results(kernel(*arguments(flat), **keywords)),
            "setup_context": fill,
            "backward": gradients,
            **({"vmap": batches} if self.batch_rule else {}),
        }
        node: Any = type(self.__name__, (Function,), {name: staticmethod(each) for name, each in members.items()})
        results = node.apply(*flattened(args))
        return _tree.with_leaves(result_form[0], results)
