"""The numerical comparisons behind `gradsmith check`. All are made in float64."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
from numpy.typing import NDArray

import gradsmith
from gradsmith import Tensor
from gradsmith.autograd import forward_ad

from ..compiler.semantics.op import Op
from .subjects import Subjects, as_arguments, tensors_in

Array = NDArray[Any]
_STEP = 1e-5
_TOLERANCE = 1e-5
_MOST_NUDGES = 24
_MOST_NOISE = 0.25


@dataclass
class Disagreement(Exception):
    what: str
    input: str
    index: tuple[int, ...] | None
    values: dict[str, float]
    unit_grad: bool = False


def _array(tensor: Tensor) -> Array:
    return numpy.array(tensor.detach().numpy(), dtype=float)


def _gradients(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], grads: Sequence[Tensor], graph: bool
) -> list[Tensor]:
    live = [(output, grad) for output, grad in zip(outputs, grads, strict=True) if output.requires_grad]
    if not live:
        return [gradsmith.zeros_like(x) for x in inputs]
    roots, seeds = zip(*live, strict=True)
    return list(
        gradsmith.autograd.grad(roots, inputs, seeds, retain_graph=True, create_graph=graph, materialize_grads=True)
    )


def _drop_noise(slope: Array, error: Array, witness: Array) -> None:
    """Where a formula cancels, as 1 - tanh(x) does at 20, differences measure its rounding and not its slope.

    The witness is the gradient through the built-in ops, which no written formula has a part in. Differences that
    contradict it at a few places are the ones at fault.
    """
    noisy = numpy.isfinite(witness) & (abs(witness - slope) > _TOLERANCE * abs(slope) + error)
    if noisy.sum() <= _MOST_NOISE * numpy.isfinite(slope).sum():
        slope[noisy] = numpy.nan


class Comparisons:
    def __init__(self, op: Op, subjects: Subjects, rng: numpy.random.Generator, differences: bool) -> None:
        self._op = op
        self._subjects = subjects
        self._rng = rng
        self._differences = differences
        self.compared: dict[str, None] = {}
        """What has been compared on at least one finite value."""
        self.got_past_forward = False
        self.refusal = ""
        """Why PyTorch could not run it. A file need not be meant for both loaders."""

    def _call(self, arguments: Sequence[Any], fused: bool = True) -> list[Tensor]:
        if self._op.built_in and self._op.name.endswith("_"):
            arguments = [arguments[0].clone(), *arguments[1:]]
        gradsmith.manual_seed(0)
        result = (self._subjects.fused if fused else self._subjects.unfused)(self._op, arguments)
        if self._op.built_in and isinstance(result, tuple) and not self._subjects.has_unfused_form(self._op):
            # What a kernel gives only for its own Node to save has no gradient.
            result = [each for i, each in enumerate(result) if self._op.kind.carries_gradient(self._op, i)] or result
        return tensors_in(result) or [gradsmith.tensor(result if isinstance(result, int | float) else 0)]

    def is_finite(self, sample: Mapping[str, Any]) -> bool:
        try:
            return all(numpy.isfinite(_array(result)).all() for result in self._call(as_arguments(self._op, sample)))
        except (RuntimeError, ValueError, IndexError, TypeError):
            return False

    def run(self, sample: Mapping[str, Any], elementwise: bool) -> None:
        self.got_past_forward = False
        arguments = as_arguments(self._op, sample)
        results = self._call(arguments)
        self.got_past_forward = True
        if self._subjects.has_unfused_form(self._op):
            for ours, theirs in zip(results, self._call(arguments, fused=False), strict=True):
                self._compare(
                    "fused and op-by-op values", "value", "", {"fused": _array(ours), "op by op": _array(theirs)}
                )
        elif any(numpy.isfinite(_array(result)).any() for result in results):
            self.compared["runs"] = None
        named = [
            (p.name, x)
            for p, value in zip(self._op.signature.parameters, arguments, strict=True)
            for x in tensors_in(value)
        ]
        names, inputs = [name for name, x in named if x.requires_grad], [x for _, x in named if x.requires_grad]
        if self._subjects.for_pytorch and not self._op.is_random and not elementwise:
            self._against_pytorch(arguments, results, names, inputs)
        if not any(result.requires_grad for result in results):
            return

        # With one result, a gradient of 1 makes the numbers in a report plain slopes.
        for unit in (True, False) if self._op.kind.is_elementwise and len(results) == 1 else (False,):
            grads = [gradsmith.ones_like(result) if unit else self._random_like(result) for result in results]
            fused = _gradients(results, inputs, grads, graph=False)
            if self._differences:
                slopes = self._slopes(lambda: self._call(arguments, fused=False), grads, inputs, elementwise)
                self._against_slopes("first derivatives", "gradient", names, fused, slopes, unit)
        by_ops = _gradients(results, inputs, grads, graph=True)
        label = "recorded gradients" if self._op.kind.name == "indexed" else "fused and op-by-op gradients"
        for name, ours, theirs in zip(names, fused, by_ops, strict=True):
            self._compare(label, "gradient", name, {"fused": _array(ours), "op by op": _array(theirs)})
        if self._differences:
            seeds = [self._random_like(gradient) for gradient in by_ops]
            slopes = self._slopes(lambda: self._first_derivatives(arguments, inputs, grads), seeds, inputs, elementwise)
            self._against_slopes(
                "second derivatives",
                "second derivative",
                names,
                _gradients(by_ops, inputs, seeds, False),
                slopes,
                False,
            )
        if not (self._op.declaration.tangents and self._op.declaration.surrogate) and not elementwise:
            self._check_tangents(arguments, names, inputs, grads, fused)

    def _against_pytorch(
        self, arguments: Sequence[Any], results: Sequence[Tensor], names: Sequence[str], inputs: Sequence[Tensor]
    ) -> None:
        grads = [self._random_like(result) for result in results]
        try:
            values, gradients = self._subjects.in_pytorch(self._op, arguments, grads)
        except (RuntimeError, ValueError, IndexError, TypeError, AttributeError) as error:
            self.refusal = str(error).partition("\n")[0]
            return
        rows = [("value", "", ours, theirs) for ours, theirs in zip(results, values, strict=False)]
        own = _gradients(results, inputs, grads, graph=False)
        rows += [("gradient", *row) for row in zip(names, own, gradients, strict=True)]
        for what, name, ours, theirs in rows:
            self._compare(
                "inside PyTorch", what, name, {"load_torch_ops": theirs.astype(float), "load_ops": _array(ours)}
            )

    def _random_like(self, tensor: Tensor) -> Tensor:
        return gradsmith.tensor(self._rng.uniform(0.5, 1.5, tensor.shape) * self._rng.choice([-1, 1], tensor.shape))

    def _first_derivatives(
        self, arguments: Sequence[Any], inputs: Sequence[Tensor], grads: Sequence[Tensor]
    ) -> list[Tensor]:
        """Computed so that the detached values in the gradients' own formulas can be held fixed too."""
        op = self._op
        if not (self._subjects.has_unfused_form(op) and op.has_node):
            return _gradients(self._call(arguments, fused=False), inputs, grads, graph=False)
        evaluation = self._subjects.evaluation(op, arguments)
        results = evaluation.forward()
        wanted = [any(x.requires_grad for x in tensors_in(value)) for value in arguments]
        if op.returns_list:
            return [x for value in evaluation.gradients([results], [list(grads)], wanted) for x in tensors_in(value)]
        return [x for value in evaluation.gradients(tensors_in(results), grads, wanted) for x in tensors_in(value)]

    def _slopes(
        self,
        function: Callable[[], list[Tensor]],
        weights: Sequence[Tensor],
        inputs: Sequence[Tensor],
        elementwise: bool,
    ) -> list[tuple[Array, Array]]:
        """For each input, central differences of the weighted results, and how far off they may be."""
        has_witness = self._subjects.has_unfused_form(self._op)
        witnesses = _gradients(function(), inputs, weights, graph=False) if has_witness else []
        with self._subjects.holding_detached() as restart, numpy.errstate(all="ignore"):

            def total() -> tuple[Array, Array]:
                restart()
                terms = [
                    _array(v) * _array(w) for v, w in zip(function(), weights, strict=True) if v.is_floating_point()
                ]
                terms = terms if elementwise else [numpy.append(term.ravel(), 0) for term in terms]
                joined = numpy.stack(terms) if elementwise else numpy.concatenate(terms)
                return joined.sum(axis=0), abs(joined).sum(axis=0)

            centre, size = total()
            found = []
            for x in inputs:
                values = x.detach().numpy()
                slope, error = numpy.full(values.shape, numpy.nan), numpy.zeros(values.shape)
                places: list[Any] = [...] if elementwise else list(numpy.ndindex(values.shape))
                for place in places[:: len(places) // _MOST_NUDGES + 1]:
                    start = numpy.array(values[place])
                    step = _STEP * numpy.maximum(abs(start), 1e-2)
                    sides = []
                    for multiple in (1, -1, 2, -2):
                        values[place] = start + multiple * step
                        sides.append(total()[0])
                    values[place] = start
                    near, far = (sides[0] - sides[1]) / (2 * step), (sides[2] - sides[3]) / (4 * step)
                    # The last term is large only at a kink, where the two one-sided slopes part.
                    bend = abs(4 * (sides[0] + sides[1]) - (sides[2] + sides[3]) - 6 * centre) / step
                    slope[place], error[place] = near, 4 * abs(near - far) + 4e-14 * (size + 1) / step + 4 * bend
                found.append((slope, error))
            for (slope, error), witness in zip(found, witnesses, strict=False):
                _drop_noise(slope, error, _array(witness))
            return found

    def _against_slopes(
        self,
        label: str,
        what: str,
        names: Sequence[str],
        claimed: Sequence[Tensor],
        slopes: Sequence[tuple[Array, Array]],
        unit: bool,
    ) -> None:
        for name, gradient, (slope, error) in zip(names, claimed, slopes, strict=True):
            source = "written formula" if name in self._op.declaration.gradients and what == "gradient" else "gradsmith"
            self._compare(label, what, name, {source: _array(gradient), "finite differences": slope}, error, unit)

    def _check_tangents(
        self,
        arguments: Sequence[Any],
        names: Sequence[str],
        inputs: Sequence[Tensor],
        grads: Sequence[Tensor],
        gradients: Sequence[Tensor],
    ) -> None:
        """grad . (J tangent) must equal (J^T grad) . tangent."""
        for name, x, gradient in zip(names, inputs, gradients, strict=True):
            tangent = self._random_like(x)
            with forward_ad.dual_level():
                dual = forward_ad.make_dual(x.detach(), tangent)
                duals = [
                    [dual if y is x else y for y in v] if isinstance(v, list) else dual if v is x else v
                    for v in arguments
                ]
                tangents = [forward_ad.unpack_dual(result).tangent for result in self._call(duals)]
            forward = sum((_array(t) * _array(g)).sum() for t, g in zip(tangents, grads, strict=True) if t is not None)
            terms = _array(gradient) * _array(tangent)
            self._compare(
                "forward mode",
                "tangent",
                name,
                {"forward mode": numpy.array(forward), "reverse mode": terms.sum()},
                1e-9 * (abs(terms).sum() + 1),
            )

    def _compare(
        self, label: str, what: str, name: str, values: Mapping[str, Array], error: Any = None, unit: bool = False
    ) -> None:
        """Places where the reference has no finite value are passed over."""
        ours, reference = (numpy.asarray(value) for value in values.values())
        usable = numpy.isfinite(reference) & numpy.isfinite(0 if error is None else error)
        with numpy.errstate(all="ignore"):
            allowed = _TOLERANCE * abs(reference) + (1e-9 if error is None else error)
            excess = numpy.where(
                usable & ~(abs(ours - reference) <= allowed),
                numpy.nan_to_num(abs(ours - reference) / allowed, nan=1e300),
                0,
            )
        if excess.any():
            index = tuple(int(i) for i in numpy.unravel_index(excess.argmax(), excess.shape))
            shown = {key: float(numpy.asarray(value)[index]) for key, value in values.items()}
            raise Disagreement(what, name, index if name and what != "tangent" else None, shown, unit)
        if usable.any():
            self.compared[label] = None
