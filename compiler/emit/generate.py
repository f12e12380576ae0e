"""Renders a library's plans through the templates."""

import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ..ir.signature import Type
from ..lowering import c_text, tiles
from ..lowering.nests.kernel import plan_kernel
from ..semantics.indexed.entry import IndexedOp
from ..semantics.indexed.variants import Variant, specialise
from ..semantics.library import Library, load_library
from ..semantics.op import Op
from .bindings import Binding, api_of, bindings_of
from .describe import describe
from .nests import NestPlan
from .plan import OpPlan
from .portable import portable_form

TEMPLATE_DIR = Path(__file__).resolve().parents[2] / "templates"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIR),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        comment=c_text.comment, c_string=c_text.string, c_lines=c_text.long_string, c_value=c_text.number
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def _c_name(op: Op) -> str:
    """Built-in names are distinct as they stand. A user's might differ only in a dot, or in case."""
    name = c_text.identifier(op.full_name.replace(".", "_"))
    if op.built_in or (name == op.full_name and name.islower()):
        return name
    return f"{name[:80]}_{hashlib.sha256(op.full_name.encode()).hexdigest()[:8]}"


class Generator:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.plan = functools.cache(lambda op: OpPlan(op, _c_name(op)))
        self.description = functools.cache(lambda op: describe(self.plan(op)))
        self.c_source = functools.cache(lambda op: self._source("c/op.c.jinja", op))
        self.cuda_source = functools.cache(self._cuda_source)

    def _source(self, template: str, op: Op) -> str:
        origin = f"{Path(self.library.path).name}:{op.line}"
        return render(template, plan=self.plan(op), op=op, origin=origin, description=self.description(op))

    def _cuda_source(self, op: Op) -> str | None:
        if isinstance(op, IndexedOp):
            return "\n".join(render("cuda/nests.cu.jinja", plan=plan) for plan in self.general_plans(op, "cuda"))
        return self._source(f"cuda/{op.kind.name}.cu.jinja", op) if self.plan(op).has_loops else None

    def nest_plan(self, request: Mapping[str, Any]) -> NestPlan:
        """`_op_files/indexed/kernels.py` says what a request is."""
        op, path = self.library.ops[request["op"]], request["path"]
        assert isinstance(op, IndexedOp)
        batches = tuple((typical, tuple(having)) for typical, having in request["batches"])
        program = specialise(
            op.meaning.program, Variant(tuple(request["extents"]), batches, dict(request["fixed"])), op
        )
        kernel = plan_kernel(op, program, path, request["keeps"], on_cuda=request["device"] == "cuda")
        title = f"{op.full_name} {f'derivative {len(path)}' if path else 'forward'}"
        faults = op.meaning.late_faults if path else op.meaning.faults
        return NestPlan(op, kernel, title, request["bits"], len(request["extents"]) + len(batches), faults)

    def kernel_source(self, request: Mapping[str, Any]) -> str:
        """For CUDA it is the host's part, which carries the card's."""
        plan = self.nest_plan(request)
        details = plan.details() | ({"cuda": render("cuda/nests.cu.jinja", plan=plan)} if plan.on_cuda else {})
        return render("c/nests.c.jinja", plan=plan, details=json.dumps(details))

    def general_plans(self, op: Op, device: str = "cpu") -> list[NestPlan]:
        """An indexed op's forward and gradient, for float32 tensors of any sizes with no leading dimensions."""
        assert isinstance(op, IndexedOp)
        texts = {
            at: self.plan(op).lowered.choices[each][0] for at, each in enumerate(op.arguments) if each.type is Type.STR
        }
        request = {"op": op.full_name, "bits": 32, "device": device, "batches": [], "fixed": texts, "keeps": True}
        request["extents"] = [-extent.value.typical for extent in op.survey.extents]
        gradient = op.differentiable_inputs, [at for at in range(len(op.results)) if op.is_differentiable(at)]
        return [self.nest_plan(request | {"path": path}) for path in ([], [gradient])[: 1 + op.has_node]]

    def loops_source(self, op: Op) -> str:
        """The C that does an op's work, which for an indexed op is not that of its description."""
        if not isinstance(op, IndexedOp):
            return self.c_source(op)
        return "\n".join(render("c/nests.c.jinja", plan=plan, details="") for plan in self.general_plans(op))

    @functools.cached_property
    def bindings(self) -> list[Binding]:
        return bindings_of(self.library)

    def _details(self) -> str:
        """Where each op is declared, what its Node shows, and its CUDA source: a line each, parsed only if needed."""
        lines = []
        for op in self.library.ops.values():
            description = self.description(op)
            details = {
                "line": op.line,
                "formula": description.gradients,
                "let": description.lets,
                "doc": description.lines(),
                "source": self.c_source(op),
            }
            lines.append(f"{op.full_name} {json.dumps(details if op.has_node else {'line': op.line})}\n")
            if self.plan(op).has_loops and (source := self.cuda_source(op)):
                lines.append(f"@cuda:{op.full_name} {json.dumps({'name': self.plan(op).c_name, 'source': source})}\n")
        if not self.library.built_in:
            forms = {name: portable_form(self.plan(op)) for name, op in self.library.ops.items()}
            lines.append(f"@portable {json.dumps(forms)}\n")
            if forms:
                text = "\n".join(next(iter(self.library.ops.values())).entry.source.lines)
                lines.append(f"@text {json.dumps({'text': text})}\n")
            lines += ["@indexed {}\n"] * any("indexed" in form for form in forms.values())
        return "".join(lines)

    def c_files(self) -> dict[str, str]:
        ops = sorted(self.library.ops.values(), key=lambda op: op.full_name.encode())
        descriptions = {op: self.description(op) for op in ops}
        module = render(
            "c/module.c.jinja",
            file=Path(self.library.path).name,
            names={op: self.plan(op).c_name for op in ops},
            bindings=self.bindings,
            descriptions=descriptions,
            details=self._details(),
        )
        return {f"op_{self.plan(op).c_name}.c": self.c_source(op) for op in ops} | {"module.c": module}

    def stub(self) -> str:
        return render(
            "python/ops.pyi.jinja",
            file=Path(self.library.path).name,
            bindings=self.bindings,
            built_in=self.library.built_in,
        )

    def all_files(self, stub_name: str) -> dict[str, str]:
        cuda = {
            f"op_{self.plan(op).c_name}.cu": source
            for op in self.library.ops.values()
            if (source := self.cuda_source(op))
        }
        return self.c_files() | cuda | {stub_name: self.stub()}

    def reference(self) -> str:
        groups = [(name, api_of(ops), ops) for name, ops in sorted(self.library.overloads.items())]
        names = {name: [b for b in self.bindings if b.overloads is ops] for name, _, ops in groups}
        return render(
            "docs/ops.md.jinja",
            groups=[group for group in groups if group[1]],
            bindings=names,
            describe=self.description,
        )


def generate_builtin() -> dict[str, str]:
    families = {
        family.file_name: render("c/tiles.c.jinja", family=family, dot_columns=tiles.DOT_COLUMNS)
        for family in tiles.FAMILIES
    }
    return Generator(load_library(None)).all_files("_ops.pyi") | families
