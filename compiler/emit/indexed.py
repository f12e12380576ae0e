"""What an indexed entry gives beside its kernels: its description in words, and its shape rule as data."""

from typing import Any

from ..ir.expr import Expr, local, walk
from ..ir.indices import DIVISIONS, constant_of, extent_of, free
from ..ir.notation import print_definitions
from ..ir.program import pruned, terms_in, written_by
from ..ir.signature import Type
from ..semantics.indexed.entry import IndexedOp
from ..semantics.indexed.gradients import gradient_program
from ..semantics.indexed.simplify import simplify


def describe_definitions(op: IndexedOp) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """The `let` names, the forward and the gradients, each under its key. Derived gradients bring more `let`s."""
    declaration, program = op.declaration, op.meaning.program

    def keyed(name: str, indices: tuple[str, ...]) -> str:
        return f"{name}[{', '.join(indices)}]" if indices else name

    lets = {keyed(name, formula.indices): str(formula) for name, formula in declaration.lets.items()}
    forward = {keyed("forward", declaration.forward[0].indices): ", ".join(map(str, declaration.forward))}
    forward |= {f"size of {name}": str(formula) for name, formula in declaration.sizes.items()}
    forward |= {f"outside {name}": str(formula) for name, formula in declaration.outside.items()}
    gradients = {keyed(name, formula.indices): str(formula) for name, formula in declaration.gradients.items()}
    wanted = [at for at in op.differentiable_inputs if at not in op.written_gradients]
    present = [at for at in range(len(op.results)) if op.is_differentiable(at)]
    derived = gradient_program(program := simplify(program), wanted, present, op.library)
    items = pruned([tidy for term in terms_in(derived.items) if (tidy := term.tidied())], derived.outputs)
    definitions = print_definitions(items)
    for at, output in zip(wanted, derived.outputs, strict=True):
        key, text = definitions.pop(output, (output.name, "0"))
        gradients[op.signature.parameters[at].name + key.removeprefix(output.name)] = text
    own = {array for array in written_by(program.items) if array.name in declaration.lets or array in program.outputs}
    needed = pruned(items, derived.outputs, own)
    return lets | dict(text for a, text in definitions.items() if a in written_by(needed)), forward, gradients


def shape_rule(op: IndexedOp) -> dict[str, Any]:
    """Extents are numbered. Wheels keep this, so keys are only ever added. `_op_files/indexed/shapes.py` reads it."""
    survey, meaning = op.survey, op.meaning

    def positions(extents: tuple[Expr, ...]) -> list[int]:
        return [extent.value.position for extent in extents if constant_of(extent) is None]

    terms = list(terms_in(simplify(meaning.program).items))
    sized = {local(f"extent {extent.value.position}", Type.INT) for _, extent, _ in op.sizes}
    return {
        "key": op.key,
        "extents": [[[s.parameter, s.dim, s.index, s.text] for s in sources] for sources in survey.sources],
        "sizes": [[name, extent.value.position] for name, extent, _ in op.sizes],
        "early_requirements": [at for at, (each, _) in enumerate(op.requirements) if sized.isdisjoint(walk([each]))],
        "inputs": [None if array is None else positions(array.extents) for array in meaning.program.inputs],
        "results": [positions(array.extents) for array in meaning.program.outputs],
        "whole_results": [array.is_whole for array in meaning.program.outputs],
        "summed_results": [
            any(
                term.folds and term.target.combine == "sum" for term in terms_in(pruned(meaning.program.items, [array]))
            )
            and not op.declaration.result_dtype
            for array in meaning.program.outputs
        ],
        "loops": sorted({tuple(sorted(positions(tuple(map(extent_of, term.loops))))) for term in terms}),
        "strides": sorted({at for term in terms for at in _strides_in(term.roots)}),
        "has_written_gradients": meaning.program.written is not None,
    }


def _strides_in(roots: tuple[Expr, ...]) -> list[int]:
    """The `int` arguments that multiply or divide an index. Loops are far faster for knowing them."""
    scaling = [node for node in walk(roots) if node.op == "whole" and node.value.name in ("mul", *DIVISIONS)]
    operands = [each for node in scaling if free(node) for each in node.args]
    return [each.value.index for each in operands if each.op == "symbol" and each.type is Type.INT]
