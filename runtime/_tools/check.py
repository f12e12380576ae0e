"""`gradsmith check`: tests each op's derivatives against finite differences, and its forms against each other."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy

from ..compiler.emit.describe import derived_formulas
from ..compiler.errors import CompileError
from ..compiler.ir.expr import walk
from ..compiler.ir.signature import Type
from ..compiler.samples import samples_of, takes_real_samples
from ..compiler.semantics.indexed.entry import IndexedOp
from ..compiler.semantics.library import Library
from ..compiler.semantics.op import Op
from .comparisons import Comparisons, Disagreement
from .subjects import Subjects

# Where a formula has no value on the default domain, and its entry names none, these are tried in turn.
_NARROWER_DOMAINS = ((0.1, 0.9), (1.1, 2.5))
_MANY = 4000


def main(library: Library) -> int:
    subjects = Subjects(library)
    failures = 0
    for op in filter(takes_real_samples, library.ops.values()):
        if (
            library.built_in
            and (not op.has_node or op.is_random)
            and (op.name.startswith("_") or not op.kind.is_transparent or op.is_random)
        ):
            continue
        try:
            print(f"ok    {op.full_name}: {_check(op, subjects)}")
        except CompileError as error:
            failures += 1
            print(f"FAIL  {op.full_name}", flush=True)
            print(error, file=sys.stderr)
    print(f"{failures} op(s) failed" if failures else f"{library.path}: every op passed")
    return 1 if failures else 0


def _reached(op: Op) -> list[Op]:
    """The op, and all that it calls."""
    found = [op]
    for each in found:
        if not each.built_in:
            callees = dict.fromkeys(node.value.op for node in walk(each.formulas) if node.op == "call")
            found += [callee for callee in callees if callee not in found]
    return found


def _holds_constants(op: Op) -> bool:
    """Other kinds have a form in which differences can hold a detached value fixed."""
    return isinstance(op, IndexedOp) and (
        op.holds_constants
        or any(node.op == "detach" for each in _reached(op)[1:] if not each.built_in for node in walk(each.forward))
    )


def _check(op: Op, subjects: Subjects) -> str:
    rng = numpy.random.default_rng(0)
    surrogates = [each.full_name for each in _reached(op) if each.declaration.surrogate]
    skipped = "it is random" if op.is_random else f"{surrogates[0]} has a surrogate gradient" if surrogates else ""
    if not skipped and (holders := [each for each in _reached(op) if _holds_constants(each)]):
        skipped = f"{holders[0].full_name} has a 'detach' inside an indexed op"
    comparisons = Comparisons(op, subjects, rng, differences=not skipped)
    problem: Exception | None = None
    for sample, elementwise in _samples(op, comparisons, rng):
        try:
            comparisons.run(sample, elementwise)
        except Disagreement as disagreement:
            raise _report(op, disagreement, sample) from None
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            # Made-up arguments may break a requirement, or a composite's shapes. Listed ones must work.
            if op.declaration.samples or comparisons.got_past_forward:
                raise CompileError(f"'{op.full_name}' raised on a sample: {error}", op.declaration.location) from None
            problem = error
    if not comparisons.compared:
        cause = (
            f"every sample raised ({problem}); give it 'samples'"
            if problem
            else "no sample gave a finite value; give its inputs a 'domain'"
        )
        raise CompileError(f"'{op.full_name}' could not be checked: {cause}", op.declaration.location)
    notes = [f"finite differences skipped, because {skipped}"] * bool(skipped)
    notes += [f"inside PyTorch it raised: {comparisons.refusal}"] * bool(comparisons.refusal)
    return "; ".join([", ".join(comparisons.compared), *notes])


def _samples(op: Op, comparisons: Comparisons, rng: numpy.random.Generator) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each with whether its elements are independent, so that all of them can be nudged at once."""
    free = [p.name for p in op.signature.parameters if p.type is Type.TENSOR and p.name not in op.declaration.domain]
    free = [] if op.built_in else free
    for sample in samples_of(op, rng):
        floats = {name: v for name, v in sample.items() if isinstance(v, numpy.ndarray) and v.dtype.kind == "f"}
        options = [
            sample,
            *(
                {**sample, **{n: rng.uniform(*ends, floats[n].shape) for n in free if n in floats}}
                for ends in _NARROWER_DOMAINS
            ),
        ]
        options.append({**sample, **{name: numpy.asarray(abs(v) * 4 + 1).astype(int) for name, v in floats.items()}})
        options = options if op.declaration.accepts == "integral" or op.built_in else options[:-1]
        yield next((option for option in options if comparisons.is_finite(option)), sample), False
        if (
            not op.kind.is_elementwise
            or op.declaration.samples
            or any(array.shape != (3, 5) for array in floats.values())
        ):
            continue
        # Many more points, and larger ones, find a mistake in a branch that is seldom taken.
        many = {name: rng.choice(v.ravel(), _MANY) if isinstance(v, numpy.ndarray) else v for name, v in sample.items()}
        for name in floats:
            scale = rng.choice([1, 1, 0.1, 4, 16], _MANY) if name in free else 1
            many[name] = rng.uniform(*op.declaration.domain.get(name, (-2, 2)), _MANY) * scale
        yield many, True


def _report(op: Op, found: Disagreement, sample: dict[str, Any]) -> CompileError:
    declaration, name = op.declaration, found.input
    inputs = []
    for parameter, value in sample.items():
        if isinstance(value, numpy.ndarray) and found.index is not None:
            shape = numpy.shape(sample[name]) if name else ()
            if value.ndim and value.shape != shape:
                inputs.append(f"{parameter} = {numpy.array2string(value, precision=4, threshold=16)}".replace("\n", ""))
                continue
            value = f"{value[found.index] if value.ndim else value.item():.6g}"
        if not isinstance(value, list | numpy.ndarray):
            inputs.append(f"{parameter} = {value}")
    lines = [
        f"at {', '.join(inputs)}, with grad = 1" if found.unit_grad else f"at {', '.join(inputs)}, with a random grad"
    ]
    lines += [f"{label}: {value:.8g}" for label, value in found.values.items()]
    written = declaration.gradients.get(name)
    if written is not None and op.kind.is_fused and not op.built_in:
        formulas, lets = derived_formulas(op, [op.signature.index(name) or 0])
        lines += [f"let {let} = {text}" for let, text in lets.items()] + [f"derived formula: {formulas[name]}"]
    hint = (
        "; correct it, remove it to have it derived, or add 'surrogate: true' if it is meant to differ"
        if written
        else ""
    )
    formula = declaration.tangents[0] if found.what == "tangent" and declaration.tangents else written
    subject = f"the {found.what} of '{name}' in '{op.full_name}'" if name else f"the {found.what} of '{op.full_name}'"
    error = CompileError(f"{subject} is wrong{hint}", formula.text.location if formula else declaration.location)
    return CompileError("\n    ".join([str(error), *lines]))
