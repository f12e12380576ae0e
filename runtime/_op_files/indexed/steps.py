"""One application of an indexed op or of one of its derivatives, and the running of it on gradsmith's tensors."""

import builtins
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._compat.determinism import are_deterministic_algorithms_enabled
from gradsmith._op_files.indexed.kernels import Kernel, Kernels
from gradsmith._op_files.indexed.shapes import MOST_EXTENT, Shape, Sizes, general_variant
from gradsmith._op_module import OpDetails
from gradsmith._tensor import Tensor

Path = tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]
_NO_FAULT = -(2**63)
_MOST_STRIDE = 8
_MOST_WAYS = 256


@dataclass(frozen=True, eq=False)
class Entry:
    """An op of a loaded file."""

    key: str
    full_name: str
    form: Mapping[str, Any]
    function: Callable[..., Any]
    details: OpDetails
    kernels: Kernels
    plans: dict[Any, Any] = field(default_factory=dict)
    _names: dict[int, bytes] = field(default_factory=dict)

    def node_name(self, order: int) -> str:
        first: str = self.form["node"] or self.full_name
        return first + "Backward0" * (order - 1) if order else self.full_name

    def launch_name(self, order: int) -> bytes:
        """The profiler keeps its address."""
        return self._names.setdefault(order, self.node_name(order).encode())


def request_for(
    op: str, variant: Sequence[Any], fixed: Mapping[int, Any], bits: int, target: str, path: Path, keeps: bool
) -> dict[str, Any]:
    device, instruction_set = ("cuda", "baseline") if target == "cuda" else ("cpu", target)
    about = {"op": op, "bits": bits, "device": device, "instruction_set": instruction_set, "path": path}
    return about | {
        "extents": variant[0],
        "batches": variant[1],
        "fixed": sorted(fixed.items()),
        "keeps": keeps and len(path) < 2,
    }


def full_path(form: Mapping[str, Any], fixed: Mapping[int, Any], order: int) -> Path:
    """That of the derivative of this order in all that can have one."""
    inputs = [p["differentiable"] and fixed.get(at, 0) is not None for at, p in enumerate(form["parameters"])]
    outputs = results = [result["differentiable"] for result in form["results"]]
    path: Path = ()
    for _ in range(order):
        wanted, present = (tuple(at for at, can in enumerate(flags) if can) for flags in (inputs, outputs))
        echoes = results if form["indexed"]["has_written_gradients"] and not path else []
        path, inputs, outputs = (*path, (wanted, present)), [*inputs, *echoes, *outputs], [True] * len(wanted)
    return path


class Step:
    """It depends on shapes and on the arguments that are no floats, so calls that agree in those share it."""

    def __init__(
        self, entry: Entry, sizes: Sizes, settings: Mapping[int, Any], bits: int, keeps: bool, path: Path = ()
    ) -> None:
        """`settings` has each argument that is None, a str or an int."""
        self.entry, self.sizes, self.settings, self.bits, self.keeps, self.path = (
            entry,
            sizes,
            settings,
            bits,
            keeps,
            path,
        )
        count, results = len(sizes.shapes), len(entry.form["results"])
        self.inputs, self.outputs = list(range(count)), list(range(count, count + results))
        """For each tensor that it takes and gives, the number of the argument or result that it is shaped like."""
        for order, (wanted, _) in enumerate(path):
            echoes = self.outputs if entry.form["indexed"]["has_written_gradients"] and not order else []
            self.inputs, self.outputs = [*self.inputs, *echoes, *self.outputs], [self.inputs[at] for at in wanted]
        self._derivatives: dict[Any, Step] = {}
        self._launchers: dict[bool, _Launcher] = {}

    @property
    def has_echoes(self) -> bool:
        """Whether its gradient takes its results too."""
        return self.entry.form["indexed"]["has_written_gradients"] and not self.path

    @cached_property
    def output_shapes(self) -> list[Shape]:
        return [self.sizes.all_shapes[number] or () for number in self.outputs]

    @cached_property
    def output_dtypes(self) -> list[str]:
        are_whole = [False] * len(self.outputs) if self.path else self.entry.form["indexed"]["whole_results"]
        return ["int64" if is_whole else f"float{self.bits}" for is_whole in are_whole]

    def derivative(self, wanted: tuple[int, ...], present: tuple[int, ...], keeps: bool) -> "Step":
        if (found := self._derivatives.get((wanted, present, keeps))) is None:
            found = Step(self.entry, self.sizes, self.settings, self.bits, keeps, (*self.path, (wanted, present)))
            self._derivatives[wanted, present, keeps] = found
        return found

    def run(
        self,
        numbers: tuple[Any, ...],
        tensors: Sequence[Tensor | None],
        given: Sequence[Tensor | None],
        is_recorded: bool,
    ) -> tuple[list[Tensor], list[Tensor], Mapping[str, Any]]:
        """Its outputs, what it keeps for its gradient, and its kernel's details. Nothing may be recording."""
        model = next(tensor for tensor in tensors if tensor is not None)
        if model.is_meta:
            dtypes = [_dtypes.BY_NAME[name] for name in self.output_dtypes]
            outputs = [
                model.new_empty(shape, dtype=dtype) for shape, dtype in zip(self.output_shapes, dtypes, strict=True)
            ]
            return outputs, [], {"saved": range(len(tensors)), "kept_results": (), "kept": ()}
        on_cuda = model.is_cuda
        if (launcher := self._launchers.get(on_cuda)) is None:
            launcher = self._launchers[on_cuda] = _Launcher(self, on_cuda, is_recorded)
        if on_cuda and launcher.kernel.details["is_atomic"] and are_deterministic_algorithms_enabled():
            return self._run_on_host(numbers, tensors, model)
        return launcher.run(numbers, tensors, given, model)

    def _run_on_host(
        self, numbers: tuple[Any, ...], tensors: Sequence[Tensor | None], model: Tensor
    ) -> tuple[list[Tensor], list[Tensor], Mapping[str, Any]]:
        """The card would add in no fixed order. Nothing is kept, as the devices may differ in the last bits."""
        alone = Step(self.entry, self.sizes, self.settings, self.bits, False, self.path)
        outputs, _, details = alone.run(numbers, [None if x is None else x.cpu() for x in tensors], (), False)
        return [output.to(model.device) for output in outputs], [], {**details, "keeps": False}


def _choose_kernel(step: Step, on_cuda: bool) -> tuple[Path, bool, list[dict[str, Any]]]:
    """The derivative that it computes, whether it is the general variant, and its request, with any that will follow.

    Where the forward keeps arrays, it and its gradient must come to the same variant.
    """
    entry, sizes, form = step.entry, step.sizes, step.entry.form
    fixed = {at: value for at, value in step.settings.items() if not isinstance(value, int)}
    whole, rule = full_path(form, fixed, len(step.path)), form["indexed"]

    def request(variant: Sequence[Any], settings: Mapping[int, Any], path: Path, keeps: bool) -> dict[str, Any]:
        target = "cuda" if on_cuda else _C.instruction_set()
        return request_for(entry.full_name, variant, settings, step.bits, target, path, keeps)

    def built(variant: Sequence[Any], settings: Mapping[int, Any]) -> tuple[Path, list[dict[str, Any]]]:
        path = step.path if entry.kernels.is_at_hand(request(variant, settings, step.path, step.keeps), rule) else whole
        paths = [path, *[full_path(form, fixed, 1)] * (not path)]
        return path, [request(variant, settings, each, step.keeps) for each in paths]

    if sizes.is_worth_specialising():
        strides = {at: step.settings[at] for at in rule["strides"] if at in step.settings}
        own = fixed | {at: value for at, value in strides.items() if value is None or abs(value) <= _MOST_STRIDE}
        if entry.kernels.is_at_hand(request(sizes.own_variant(), own, (), step.keeps), rule):
            path, requests = built(sizes.own_variant(), own)
            return path, False, requests
    if entry.kernels.is_prebuilt(prebuilt := request(sizes.general_variant(), fixed, whole, False)):
        return whole, True, [prebuilt]
    path, requests = built(sizes.general_variant(), fixed)
    if entry.kernels.is_in_a_wheel and not entry.kernels.is_at_hand(requests[0], rule):
        raise RuntimeError(
            f"{form['name']}: its wheel has no kernel for derivative {len(path)} with these arguments, "
            "and building one needs a C compiler and a gradsmith that reads the entry as the wheel's did"
        )
    return path, True, requests


def wheel_requests(full_name: str, form: Mapping[str, Any], targets: Sequence[str]) -> list[dict[str, Any]]:
    """The general kernels of an op and two orders of its gradients, for each way to give None or a listed text."""
    ways = [
        [*([(at, text) for text in p.get("choices", [p.get("default") or ""])] if p["type"] == "str" else [()])]
        + [(at, None)] * p["optional"]
        for at, p in enumerate(form["parameters"])
    ]
    if math.prod(map(len, ways)) > _MOST_WAYS:
        raise ValueError(
            f"a wheel takes at most {_MOST_WAYS} combinations of optional and str arguments for '{full_name}'"
        )
    return [
        request_for(full_name, general_variant(form["indexed"]), fixed, bits, target, path, False)
        for fixed in (dict(filter(None, way)) for way in itertools.product(*ways))
        for path in (full_path(form, fixed, order) for order in range(3))
        if all(wanted and present for wanted, present in path)
        for bits, target in itertools.product((32, 64), targets)
    ]


class _Launcher:
    def __init__(self, step: Step, on_cuda: bool, is_recorded: bool) -> None:
        self._step = step
        entry, sizes, form = step.entry, step.sizes, step.entry.form
        if max([*sizes.extents, math.prod(sizes.batch)]) > MOST_EXTENT:
            raise RuntimeError(f"{form['name']}: an index has more than the limit of 2^40 values")
        self._path, self._is_general, requests = _choose_kernel(step, on_cuda)
        self.kernel: Kernel = entry.kernels.find(requests[0], requests[1:] * is_recorded)
        self._details = self.kernel.details
        if not requests[0]["keeps"] and not step.path:  # its gradient may come from another compiler
            everything = range(len(step.inputs) + len(step.outputs) * step.has_echoes)
            self._details = {**self._details, "keeps": False, "saved": everything}
        self._extents = (*sizes.extents, *(sizes.general_variant() if self._is_general else sizes.own_variant())[2])
        self._whole = Step(entry, sizes, step.settings, step.bits, step.keeps, self._path)
        self._shapes = [self._stored_shape(number) for number in self._whole.outputs]
        self._dtypes = [_dtypes.BY_NAME[name] for name in self._whole.output_dtypes]
        self._real = _dtypes.BY_NAME[f"float{step.bits}"]

    def _stored_shape(self, number: int) -> Shape:
        sizes = self._step.sizes
        return sizes.with_whole_batch(number) if self._is_general else sizes.all_shapes[number] or ()

    def run(
        self, numbers: tuple[Any, ...], tensors: Sequence[Tensor | None], given: Sequence[Tensor | None], model: Tensor
    ) -> tuple[list[Tensor], list[Tensor], Mapping[str, Any]]:
        step, details, numbers = self._step, self._details, (*numbers, *self._extents)
        if self._path != step.path:
            tensors = _spread(step, self._whole, tensors)
        inputs = [self._packed(tensors[at], self._whole.inputs[at], model) for at in details["inputs"]]
        inputs += [given[at] for at in details["given"]]
        outputs = [model.new_empty(shape, dtype=dtype) for shape, dtype in zip(self._shapes, self._dtypes, strict=True)]
        kept = [
            model.new_empty(
                [numbers[size] if size >= 0 else -1 - size for size in sizes],
                dtype=_dtypes.int64 if is_whole else self._real,
            )
            for _, is_whole, sizes in details["kept"]
        ]
        faults = [model.new_empty(len(details["faults"]), dtype=_dtypes.int64)] if details["faults"] else []
        entry, name = step.entry, step.entry.launch_name(len(step.path))
        _C.launch_program(
            self.kernel.address,
            entry.function,
            entry.full_name,
            name,
            inputs,
            outputs + kept + faults,
            numbers,
            self.kernel.functions,
        )
        for found in faults:
            for row in (
                _ops._all_samples(found).view(-1, len(found)).tolist() if _C.batch_levels(found) else [found.tolist()]
            ):
                self._raise_fault(row)
        if self._path != step.path:
            outputs = [outputs[self._path[-1][0].index(at)] for at in _places(step, self._whole, step.path[-1][0])]
        if self._is_general and step.path:
            outputs = [
                x if x.shape == shape else x.sum_to_size(shape)
                for x, shape in zip(outputs, step.output_shapes, strict=True)
            ]
        return outputs, kept, details

    def _packed(self, tensor: Tensor | None, number: int, model: Tensor) -> Tensor:
        if tensor is None:  # only a kernel that stands in for a narrower one reads what is not there
            return _ops.zeros(self._stored_shape(number), dtype=self._real, device=model.device)
        if self._is_general and tensor.shape != (shape := self._stored_shape(number)):
            tensor = tensor.expand(shape)
        return tensor.contiguous()

    def _raise_fault(self, found: Sequence[int]) -> None:
        form = self._step.entry.form
        for value, (exception, message, extent) in zip(found, self.kernel.details["faults"], strict=True):
            if value != _NO_FAULT:
                if extent is not None:
                    message += f" is {value}, which is out of bounds for size {self._extents[extent]}"
                    message += "; 'outside' can give such a read a value"
                raise getattr(builtins, exception)(f"{form['name']}: {message}")


def _places(step: Step, whole: Step, positions: Sequence[int]) -> list[int]:
    """Where some of a step's inputs stand among those of the step that takes every gradient at each order."""
    places = list(range(len(step.sizes.shapes)))
    count, narrow_count = len(places), len(step.entry.form["results"])
    outputs, wide_count = list(range(narrow_count)), narrow_count
    for order, ((narrow, _), (wide, _)) in enumerate(zip(step.path, whole.path, strict=True)):
        for _ in range(1 + (step.entry.form["indexed"]["has_written_gradients"] and not order)):
            places, count = [*places, *(count + at for at in outputs)], count + wide_count
        outputs, wide_count = [wide.index(places[at]) for at in narrow], len(wide)
    return [places[at] for at in positions]


def _spread(step: Step, whole: Step, tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
    found: list[Tensor | None] = [None] * len(whole.inputs)
    for place, tensor in zip(_places(step, whole, range(len(tensors))), tensors, strict=True):
        found[place] = tensor
    return found
