"""Runs the passes over one indexed entry."""

import ast
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ... import limits
from ...errors import CompileError
from ...ir.expr import Category, Expr, walk
from ...ir.notation import print_value
from ...ir.program import Program, Term, Written, pruned, terms_in
from ...ir.signature import Type
from ...syntax.declaration import Requirement
from ...syntax.formula import Formula
from ..analysis import AnalysedOp
from ..elaboration.reading import Scope
from ..inline import inline
from .arrays import EntryArrays, WiderTypeError
from .demand import guard_steps
from .elaborate import ShapeElaborator
from .faults import Fault, find_checks
from .order import NoOrderError, arrange
from .survey import Survey
from .variants import Variant, specialise

_RULES = {Category.BOOL: "bool", Category.SAME: "same", Category.NUMBER: "number", Category.EXACT: "index"}


@dataclass(frozen=True)
class Meaning:
    program: Program
    faults: tuple[Fault, ...]
    late_faults: tuple[Fault, ...]
    """Those that the written gradients can have."""


class IndexedOp(AnalysedOp):
    def analyse(self) -> None:
        if self.declaration.tangents:
            raise self.declaration.tangents[0].text.error(
                "an indexed entry cannot have 'result'; leave it out, and forward mode is derived"
            )
        for name, formula in self.declaration.gradients.items():
            if self.signature.index(name) not in self.differentiable_inputs:
                cause = f"no gradient can reach '{name}' in '{self.full_name}': it or the result is no real number"
                raise formula.text.error(f"{cause}; remove this gradient")
        inline(self.formulas, self, limits.GRADIENT_OPERATIONS)
        self._check_optionals()
        _ = self.sizes, self.requirements

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.declaration)

    @cached_property
    def meaning(self) -> Meaning:
        assumed: dict[str, Category] = {}
        while True:
            try:
                return self._read(EntryArrays(self, self.survey, assumed))
            except WiderTypeError:
                continue
            except RecursionError:
                cause = f"the 'let' names of '{self.full_name}' lead too far ahead; put each after those that it reads"
                raise CompileError(cause, self.declaration.location) from None

    def _read(self, arrays: EntryArrays) -> Meaning:
        declaration, survey = self.declaration, self.survey
        late = self._late_lets()
        for name in declaration.lets:
            if name not in late:
                arrays.define(name)
        outputs = tuple(map(arrays.define, survey.results))
        for requirement in declaration.requirements:
            if self._is_about_elements(requirement.condition):
                arrays.require(requirement)
        early_breaches, arrays.breaches, arrays.is_late = arrays.breaches, [], True
        for name in late:
            arrays.define(name)
        gradients = {
            survey.inputs[name]: arrays.define_formula(
                f"grad_{name}", formula, f"the gradient of '{name}'", is_real=True
            )
            for name, formula in declaration.gradients.items()
        }
        try:
            items = guard_steps(arrange(list(arrays.terms.values())), [*outputs, *gradients.values()])
        except NoOrderError as error:
            raise self._no_order(error.terms, error.reads, arrays) from None
        early = find_checks(pruned(items, outputs), outputs, early_breaches)
        later = find_checks(pruned(items, gradients.values()), list(gradients.values()), arrays.breaches)
        written = Written(tuple(arrays.results), tuple(arrays.grads), gradients, later.array) if gradients else None
        inputs = tuple(arrays.inputs.get(parameter.name) for parameter in self.signature.parameters)
        program = Program(inputs, outputs, (), early.array, written).with_items([*items, *early.terms, *later.terms])
        return Meaning(program, early.faults, later.faults)

    def _late_lets(self) -> list[str]:
        """Those that read a gradient."""
        lets, late = self.declaration.lets, {"grad", "grads"} - {*self.survey.inputs, *self.declaration.lets}
        names = {name: formula.names() for name, formula in lets.items()}
        while more := {name for name in lets if name not in late and names[name] & late}:
            late |= more
        return [name for name in lets if name in late]

    def _no_order(self, terms: Sequence[Term], reads: Sequence[Expr], arrays: EntryArrays) -> CompileError:
        reader = next((term for term in terms if reads[-1] in term.reads), terms[0])
        formula, shown = arrays.places[reader.target], ", ".join(dict.fromkeys(map(print_value, reads)))
        nodes = [node for node in ast.walk(formula.tree) if isinstance(node, ast.Subscript)]
        named = [node for node in nodes if getattr(node.value, "id", "") == reads[-1].value.name]
        at = next((n for n in named if ast.unparse(n) == print_value(reads[-1])), named[0] if named else formula.tree)
        return CompileError(
            f"there is no order in which to compute '{reader.target.name}' in '{self.full_name}', which needs {shown}; "
            "a recurrence must read only elements that are sure to be earlier, up or down each index, "
            "as 'h[t - 1]' and 'h[t - max(lag, 1)]' are",
            formula.locate(*formula.span(at)),
        )

    def _check_optionals(self) -> None:
        program, general = self.meaning.program, (-64,) * len(self.survey.extents)
        for position, argument in enumerate(self.arguments):
            if not argument.value.optional or argument.type is Type.STR:
                continue
            name, without = argument.value.name, specialise(program, Variant(general, (), {position: None}), self)
            own = without.written.gradients.get(position) if without.written else None
            items = [tidied for term in terms_in(without.items) if (tidied := term.tidied())]
            roots = [array for array in without.roots if array is not own and array.name != "faults"]
            nodes = walk(root for term in terms_in(pruned(items, roots)) for root in term.roots)
            if any(node.op in ("read", "symbol") and node.value.name == name for node in nodes):
                formula = next(each for each in self._written_formulas() if name in each.names())
                message = (
                    f"'{name}' may be None where '{self.full_name}' uses it; write '... if {name} is None else ...'"
                )
                raise CompileError(message, formula.locate(*formula.span(formula.find(name))))

    def _written_formulas(self) -> list[Formula]:
        return [*self.survey.keys.values(), *self.declaration.gradients.values(), *self.declaration.outside.values()]

    # What is worked out before the loops

    def _is_about_elements(self, formula: Formula) -> bool:
        nodes = list(ast.walk(formula.tree))
        asked = [node.value for node in nodes if isinstance(node, ast.Attribute)]
        asked += [
            node.left for node in nodes if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)
        ]
        asked += [
            each
            for node in nodes
            if getattr(getattr(node, "func", None), "id", "") in ("len", "size", "numel", "dim")
            for each in getattr(node, "args", ())
        ]
        tensors = {*self.survey.inputs, *self.survey.keys}
        return any(isinstance(node, ast.Name) and node.id in tensors and node not in asked for node in nodes)

    def _shape_formula(self, formula: Formula, what: str, known: Sequence[Expr]) -> Expr:
        scope = Scope(self, what, {argument.value.name: argument for argument in self.arguments}, fused=False)
        value = ShapeElaborator(formula, scope, self.survey, known).numeric(formula.tree)
        if value.type is Type.TENSOR:
            raise formula.text.error(f"{what} of '{self.full_name}' depends on a tensor's elements; use only its shape")
        return value

    @cached_property
    def sizes(self) -> list[tuple[str, Expr, Expr]]:
        """Each index under `sizes` that needs arithmetic, with its extent and its formula."""
        survey, found = self.survey, []
        known = [extent for extent, sources in zip(survey.extents, survey.sources, strict=True) if sources]
        for name, formula in survey.formulas.items():
            value = self._shape_formula(formula, f"the size of '{name}'", known)
            if value.type is not Type.INT:
                raise formula.text.error(
                    f"the size of '{name}' must be an int, not a {value.type.value}; '//' keeps it whole"
                )
            known.append(survey.extent_of_index(name))
            found.append((name, known[-1], value))
        return found

    @cached_property
    def requirements(self) -> tuple[tuple[Expr, Requirement], ...]:
        """Those on shapes and numbers. The others are checks in the program."""
        return tuple(
            (self._shape_formula(each.condition, "a requirement", self.survey.extents), each)
            for each in self.declaration.requirements
            if not self._is_about_elements(each.condition)
        )

    # The parts of an Op that an entry of another kind gets from its formulas

    @cached_property
    def _roles(self) -> dict[str, str]:
        return dict.fromkeys(self.survey.whole_inputs, "index") | self.declaration.roles

    @cached_property
    def lets(self) -> dict[str, Expr]:
        return {}

    @cached_property
    def forward(self) -> tuple[Expr, ...]:
        return tuple(array.make(array.indices) for array in self.meaning.program.outputs)

    @cached_property
    def formulas(self) -> tuple[Expr, ...]:
        return tuple(root for term in terms_in(self.meaning.program.items) for root in term.roots)

    def result_rule(self, index: int) -> str:
        return self.declaration.result_dtype or _RULES.get(self.meaning.program.outputs[index].category, "float")

    @cached_property
    def needs_float(self) -> bool:
        return True

    @cached_property
    def written_gradients(self) -> dict[int, Expr]:
        written = self.meaning.program.written
        return {i: array.make(array.indices) for i, array in (written.gradients if written else {}).items()}

    @cached_property
    def reads_result(self) -> bool:
        written = self.meaning.program.written
        return bool(written) and any(
            n.op == "read" and written and n.value in written.results for n in walk(self.formulas)
        )

    @cached_property
    def holds_constants(self) -> bool:
        """Whether an author's `detach` keeps its gradient from being its slope."""
        calls = (node for formula in self._written_formulas() for node in ast.walk(formula.tree))
        return any(getattr(node, "id", getattr(node, "attr", "")) == "detach" for node in calls)

    @cached_property
    def gradients(self) -> dict[int, Expr]:
        """None is a formula of the core's."""
        return {}

    @cached_property
    def key(self) -> str:
        """Tells the op from those of any other file."""
        return hashlib.sha256(repr((self.entry.source.lines, self.full_name)).encode()).hexdigest()[:24]
