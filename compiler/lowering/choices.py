"""The texts that a str argument can be. A loop gets the argument as its position among them."""

from collections.abc import Iterable

from ..ir.expr import Expr, walk
from ..ir.signature import Type
from ..semantics.op import Op

_OTHER_TEXT = "\n"


def choices_of(op: Op) -> dict[Expr, tuple[str, ...]]:
    """A str argument with no declared choices takes any text, and tells apart those that its formulas name."""
    declared = op.declaration.choices
    texts = [argument for argument in op.arguments if argument.type is Type.STR]
    if all(text.value.name in declared for text in texts):
        return {text: declared[text.value.name] for text in texts}
    roots = [*op.formulas, *op.gradients.values(), *op.steps.values(), *(condition for condition, _ in op.requirements)]
    named = dict.fromkeys(texts_named(roots))
    return {text: declared.get(text.value.name, (*named, _OTHER_TEXT)) for text in texts}


def texts_named(roots: Iterable[Expr]) -> list[str]:
    """The texts that formulas, and the ops that they call, compare a str argument with."""
    texts: list[str] = []
    for node in walk(roots):
        if node.is_const and node.type is Type.STR:
            texts.append(node.value)
        elif node.op == "call" and any(argument.type is Type.STR and not argument.is_const for argument in node.args):
            texts += [text for choices in choices_of(node.value.op).values() for text in choices if text != _OTHER_TEXT]
    return texts
