"""An op in words: its formulas, written and derived, and what its Node saves."""

from dataclasses import dataclass

from ..ir.printer import print_formulas
from ..semantics.indexed.entry import IndexedOp
from ..semantics.op import Op
from .indexed import describe_definitions
from .plan import OpPlan


@dataclass(frozen=True)
class Description:
    lets: dict[str, str]
    forward: dict[str, str]
    gradients: dict[str, str]
    derived: frozenset[str]
    saves: dict[str, list[str]]
    """Each saved name, with the inputs whose gradients need it."""

    def lines(self) -> list[str]:
        lines = [f"let {name} = {text}" for name, text in self.lets.items()]
        lines += [f"{name}: {text}" for name, text in self.forward.items()]
        return lines + [
            f"gradient of {name}: {text}" + ("    # derived" if name in self.derived else "")
            for name, text in self.gradients.items()
        ]


def derived_formulas(op: Op, indices: list[int]) -> tuple[dict[str, str], dict[str, str]]:
    """The true gradients of some inputs of a fused op, and the further `let` names that they use."""
    names = [parameter.name for parameter in op.signature.parameters]
    derived = op.kind.derive(op) if indices else {}
    return print_formulas({names[index]: derived[index] for index in indices}, op.lets, set(names))


def describe(plan: OpPlan) -> Description:
    op, declaration = plan.op, plan.declaration
    if isinstance(op, IndexedOp):
        lets, definitions, gradients = describe_definitions(op)
        own = frozenset(key for key in gradients if key.partition("[")[0] not in declaration.gradients)
        return Description(
            lets, definitions, gradients | dict.fromkeys(declaration.non_differentiable, "non_differentiable"), own, {}
        )
    names = [parameter.name for parameter in op.signature.parameters]
    derived, added = derived_formulas(op, [i for i in op.differentiable_inputs if i not in op.written_gradients])
    texts = derived | {name: str(formula) for name, formula in declaration.gradients.items()}
    texts |= dict.fromkeys(declaration.non_differentiable, "non_differentiable")
    forward = op.kind.describe_forward(op) | {
        f"tangent[{i}]" if declaration.tangents[1:] else "tangent": str(f) for i, f in enumerate(declaration.tangents)
    }
    return Description(
        lets={name: str(formula) for name, formula in declaration.lets.items()} | added,
        forward=forward,
        gradients={name: texts[name] for name in names if name in texts},
        derived=frozenset(derived),
        saves={save.name: [names[index] for index in save.needed_by] for save in plan.saves},
    )
