"""An op file's entries, and the names by which a formula finds them."""

import functools
from collections import defaultdict
from pathlib import Path

from ..ir import algebra
from ..ir.expr import TRUE, Callee, Expr, default_of
from ..syntax import reader
from ..syntax.declaration import entries_of, is_indexed, signature_of
from .analysis import AnalysedOp
from .indexed.entry import IndexedOp
from .op import Op

BUILT_IN_FILE = Path(__file__).parents[1] / "derivatives.yaml"


class Library:
    """Entries are understood when they are first used, so calling two built-in ops does not analyse them all."""

    def __init__(self, data: bytes, path: str, built_in: bool = False) -> None:
        self.path = path
        self.built_in = built_in
        self.ops: dict[str, Op] = {}
        self.overloads: dict[str, list[Op]] = defaultdict(list)
        for position, entry in enumerate(entries_of(reader.parse(data, path))):
            signature = signature_of(entry)
            op = (IndexedOp if not built_in and is_indexed(entry, signature) else AnalysedOp)(
                self, position, entry, signature
            )
            if earlier := self.ops.get(op.full_name):
                raise entry.values["name"].error(
                    f"the op '{op.full_name}' is repeated (first on line {earlier.line}); "
                    f"rename it, or give it an overload name, as in '{op.name}.other'"
                )
            self.ops[op.full_name] = op
            self.overloads[op.name].append(op)

    def visible(self, name: str, caller: Op) -> list[Op]:
        """A user's formula sees the file's earlier entries, and failing those the public built-in ops."""
        own = [op for op in self.overloads.get(name, ()) if self.built_in or op.position < caller.position]
        if own or (name.startswith("_") and not self.built_in):
            return own
        return built_ins().overloads.get(name) or built_ins().aliased.get(name, [])

    @functools.cached_property
    def aliased(self) -> dict[str, list[Op]]:
        named = (op for op in self.ops.values() if "alias" in op.entry.values)
        return {alias: self.overloads[op.name] for op in named for alias in op.declaration.aliases}

    @property
    def built_ins(self) -> "Library":
        return built_ins()

    def call(self, full_name: str, *args: Expr) -> Expr:
        """A call of one overload, with defaults for the arguments that are left out."""
        op = self.ops[full_name]
        return algebra.call(Callee(op), [*args, *map(default_of, op.signature.parameters[len(args) :])])

    def reduction(self, name: str, value: Expr, dim: Expr) -> Expr:
        """A call of a reduction that keeps the dimensions that it reduces."""
        return self.call({"sum": "sum.dim_IntList", "mean": "mean.dim"}.get(name, name), value, dim, TRUE)

    def analyse(self) -> "Library":
        """Finds every mistake that there is to find, in file order."""
        for op in self.ops.values():
            op.analyse()
        return self


@functools.cache
def built_ins() -> Library:
    return Library(BUILT_IN_FILE.read_bytes(), BUILT_IN_FILE.name, built_in=True)


def load_library(path: str | None) -> Library:
    """The analysed ops of a file, or the built-in ones."""
    return (built_ins() if path is None else Library(reader.read_file(path), path)).analyse()


def built_in_call(full_name: str, *args: Expr) -> Expr:
    return built_ins().call(full_name, *args)
