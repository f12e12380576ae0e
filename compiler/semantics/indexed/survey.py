"""Reads from an indexed entry's syntax what must be known before its formulas mean anything: how many subscripts each
tensor takes, which extents are the same, and which inputs hold whole numbers."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ...errors import CompileError, suggest
from ...ir import indices
from ...ir.expr import Expr
from ...ir.signature import Type
from ...syntax.declaration import Declaration
from ...syntax.formula import Formula

FOLDS = ("sum", "mean", "amax", "amin", "logsumexp")
_KEEPS_WHOLE = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_WHOLE_CALLS = ("abs", "min", "max", "minimum", "maximum", "clamp")
_Place = tuple[str, int | None]
"""A tensor's dimension, counted from its last as -1; or an index, with None."""


@dataclass(frozen=True)
class Source:
    """A dimension of an input, which gives an extent."""

    parameter: int
    dim: int
    index: str
    """The index that subscripts it alone, if any does."""
    text: str


def fold_index(node: ast.AST) -> ast.Name | None:
    is_fold = isinstance(node, ast.Call) and getattr(node.func, "id", "") in FOLDS and len(node.args) == 2
    return node.args[0] if is_fold and isinstance(node, ast.Call) and isinstance(node.args[0], ast.Name) else None


def subscripts_of(node: ast.Subscript) -> list[ast.expr]:
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def dimension_asked(node: ast.AST) -> tuple[str, int] | None:
    """The tensor and the dimension of `x.size(-1)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "size":
        text = ast.unparse(node.args[0]) if len(node.args) == 1 and isinstance(node.args[0], ast.UnaryOp) else ""
        if isinstance(node.func.value, ast.Name) and text[:1] == "-" and text[1:].isdecimal():
            return node.func.value.id, int(text)
    return None


def index_asked(node: ast.AST) -> str | None:
    """The name in `size(i)`."""
    is_size = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "size" and not node.keywords
    return getattr(node.args[0], "id", None) if is_size and isinstance(node, ast.Call) and len(node.args) == 1 else None


def _scoped(formula: Formula, bound: frozenset[str]) -> Iterator[tuple[ast.AST, frozenset[str]]]:
    """Each node in reading order, with the indices that are in scope there."""
    pending: list[tuple[ast.AST, frozenset[str]]] = [(formula.tree, bound)]
    while pending:
        node, bound = pending.pop()
        yield node, bound
        inner = bound | {name.id} if (name := fold_index(node)) else bound
        pending += [(child, inner) for child in reversed(list(ast.iter_child_nodes(node)))]


class Survey:
    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration
        self._of = f"in '{declaration.signature.full_name}'"
        self.inputs = {p.name: i for i, p in enumerate(declaration.signature.parameters) if p.type is Type.TENSOR}
        self.keys: dict[str, Formula] = dict(declaration.lets)
        """The formula of each array that the entry defines."""
        self.results = self._name_results()
        self.ranks: dict[str, int] = {}
        self.declared: dict[str, CompileError] = {}
        """Each index, with the error to raise if it gets no extent."""
        self.whole_inputs: set[str] = set()
        self._first_use: dict[str, str] = {}
        self._parents: dict[_Place, _Place] = {}
        self._sources: dict[_Place, Source] = {}
        self._alone: list[Source] = []
        self._loose: list[tuple[_Place, _Place]] = []
        self._misuses: dict[str, CompileError] = {}
        """Why a name that stands as a whole subscript gets no extent from that."""
        bare = {name: formula for name, formula in declaration.gradients.items() if not formula.indices}
        for name, formula in (*self.keys.items(), *declaration.gradients.items()):
            if bare.get(name) is not formula:
                self._note_key(name, formula)
        for formula, bound in self._formulas():
            self._note_uses(formula, bound)
        for name, formula in bare.items():
            self._note_key(name, formula)
        self.extents: list[Expr] = []
        self.sources: list[list[Source]] = []
        self._extents: dict[_Place, Expr] = {}
        self._find_extents()

    def extent_of_index(self, name: str) -> Expr:
        return self._extents[self._find((name, None))]

    def dimensions_of(self, name: str) -> tuple[Expr, ...]:
        """An index for each of an input's dimensions."""
        found: list[Expr] = []
        for dim in range(-self.ranks.get(name, 0), 0):
            model = indices.index(self._sources[name, dim].index or "p", self._extents[self._find((name, dim))])
            found.append(indices.fresh(model, found))
        return tuple(found)

    def key_of(self, node: ast.expr) -> str | None:
        """The entry's own array that `result`, `grad` or `grads[1]` is shaped like."""
        text, count = ast.unparse(node) if isinstance(node, ast.Name | ast.Subscript) else "", len(self.results)
        for position, key in enumerate(self.results):
            if text in (f"grads[{position}]", f"result{position}", *("grad", "result") * (count == 1)):
                return key
        return None

    def _name_results(self) -> list[str]:
        forward, count = self._declaration.forward, len(self._declaration.signature.results)
        if len(forward) != count:
            raise forward[0].text.error(f"there are {count} results {self._of}; make 'forward' a list of 'let' names")
        names = []
        for position, formula in enumerate(forward):
            name = getattr(formula.tree, "id", None)
            if name is None or name not in self.keys or name in names or formula.indices:
                name = "result" if count == 1 else f"result{position}"
                while name in self.keys or name in self.inputs:
                    name += "_"
                self.keys[name] = formula
            names.append(name)
        return names

    def _formulas(self) -> Iterator[tuple[Formula, frozenset[str]]]:
        declaration = self._declaration
        yield from ((each, frozenset(each.indices)) for each in (*self.keys.values(), *declaration.gradients.values()))
        for name, formula in declaration.outside.items():
            key = self.keys.get(name) or self.keys.get(self.key_of(ast.Name(name)) or "")
            yield formula, frozenset(key.indices if key else ())
        yield from ((each.condition, frozenset(self.declared)) for each in declaration.requirements)

    def _declare(self, name: str, error: Formula | CompileError) -> None:
        if isinstance(error, Formula):
            key = error.key or error.text
            error = CompileError("", key.locate(key.value.index(name, key.value.index("[")), len(name)))
        hint = f"make it a whole subscript of an input, as in 'x[{name}]', or write 'sizes: {{{name}: ...}}'"
        self.declared.setdefault(
            name, CompileError(f"the index '{name}' has no extent {self._of}; {hint}", error.location)
        )

    def _note_key(self, name: str, formula: Formula) -> None:
        text = f"{name}[{', '.join(formula.indices)}]" if formula.indices else name
        self._note_rank(name, len(formula.indices), text, (formula.key or formula.text).error(""))
        for dim, index in enumerate(formula.indices, -len(formula.indices)):
            self._declare(index, formula)
            self._note_alone(name, dim, index, text)

    def _note_rank(self, name: str, rank: int, text: str, place: CompileError) -> None:
        first = self._first_use.setdefault(name, text)
        if self.ranks.setdefault(name, rank) != rank:
            counts = f"{rank} subscript(s) here, but {self.ranks[name]} in '{first}',"
            hint = "give it the same number everywhere, since any further leading dimensions are the batch"
            raise CompileError(f"'{name}' has {counts} {self._of}; {hint}", place.location)
        for dim in range(-rank, 0) if name in self.inputs else ():
            self._sources.setdefault((name, dim), Source(self.inputs[name], dim, "", text))

    def _note_alone(self, name: str, dim: int, index: str, text: str) -> None:
        if name in self.inputs:
            self._alone.append(Source(self.inputs[name], dim, index, text))
            if not self._sources[name, dim].index:
                self._sources[name, dim] = self._alone[-1]
            self._parents[self._find((index, None))] = self._find((name, dim))
        else:
            self._loose.append(((index, None), (self.keys[name].indices[dim], None)))

    def _note_uses(self, formula: Formula, bound: frozenset[str]) -> None:
        for node, scope in _scoped(formula, bound):
            if name := fold_index(node):
                self._declare(name.id, CompileError("", formula.locate(*formula.span(name))))
            if isinstance(node, ast.Compare):
                sides = [self._whole_parts(side, scope, set()) for side in (node.left, *node.comparators)]
                for pair in itertools.pairwise(sides):
                    for one, other in (pair, pair[::-1]):
                        self.whole_inputs |= other - {""} if one == {""} and other else set()
            if not isinstance(node, ast.Subscript):
                continue
            given = getattr(node.value, "id", "")
            tensor = given if given in self.inputs or given in self.keys else self.key_of(node.value)
            subscripts = subscripts_of(node)
            for each in subscripts:
                if isinstance(each, ast.Name) and (tensor is None or each.id not in scope):
                    cause = (
                        f"the index '{each.id}' is out of scope {self._of}; put it in the key, or fold over it"
                        if tensor
                        else f"only an input, a 'let' name or 'result' takes subscripts {self._of}; "
                        "write 'x[i, j]' for 'x[i][j]', and chain whole ops in an entry of 'kind: composite'"
                    )
                    self._misuses.setdefault(each.id, CompileError(cause, formula.locate(*formula.span(each))))
            if tensor is None or any(
                isinstance(s, ast.Slice) or getattr(s, "value", 0) in (..., None) for s in subscripts
            ):
                continue
            start, end = formula.span(node)
            text = " ".join(formula.code[start:end].split())
            self._note_rank(tensor, len(subscripts), text, CompileError("", formula.locate(start, end)))
            for dim, subscript in enumerate(subscripts, -len(subscripts)):
                self._note_whole(subscript, scope)
                if isinstance(subscript, ast.Name) and subscript.id in scope:
                    self._note_alone(tensor, dim, subscript.id, text)

    def _note_whole(self, subscript: ast.expr, scope: frozenset[str]) -> None:
        """Marks the inputs that a subscript is made of. What only decides a condition is not."""
        pending: list[tuple[ast.AST, frozenset[str]]] = [(subscript, scope)]
        seen = set()
        while pending:
            node, scope = pending.pop()
            name = getattr(node.value if isinstance(node, ast.Subscript) else node, "id", "")
            if name and (isinstance(node, ast.Subscript) or name not in scope):
                self.whole_inputs |= {name} & self.inputs.keys()
                if name in self.keys and name not in seen:
                    seen.add(name)
                    pending.append((self.keys[name].tree, frozenset(self.keys[name].indices)))
            elif isinstance(node, ast.IfExp):
                pending += [(node.body, scope), (node.orelse, scope)]
            elif isinstance(node, ast.Call):
                called, index = getattr(node.func, "id", None) or getattr(node.func, "attr", ""), fold_index(node)
                args = [] if called in ("int", "size") else node.args[called == "where" :]
                pending += [(argument, scope | {index.id} if index else scope) for argument in args]
            elif isinstance(node, ast.BinOp | ast.UnaryOp):
                pending += [(child, scope) for child in ast.iter_child_nodes(node)]

    def _whole_parts(self, root: ast.expr, scope: frozenset[str], seen: set[str]) -> set[str]:
        """The inputs in a formula that keeps whole numbers whole, and "" if it has an index. Nothing for any other."""
        found, pending = set(), [(root, scope)]
        while pending:
            node, scope = pending.pop()
            name = getattr(node.value if isinstance(node, ast.Subscript) else node, "id", "")
            parameter = next((p for p in self._declaration.signature.parameters if p.name == name), None)
            if isinstance(node, ast.Name) and name in scope:
                found.add("")
            elif name in self.inputs:
                found.add(name)
            elif name in self.keys:
                pending += [(self.keys[name].tree, frozenset(self.keys[name].indices))] * (name not in seen)
                seen.add(name)
            elif isinstance(node, ast.BinOp) and isinstance(node.op, _KEEPS_WHOLE):
                pending += [(node.left, scope), (node.right, scope)]
            elif isinstance(node, ast.UnaryOp):
                pending.append((node.operand, scope))
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in _WHOLE_CALLS:
                pending += [(argument, scope) for argument in node.args]
            elif not (
                type(getattr(node, "value", None)) is int
                or (parameter and parameter.type is Type.INT)
                or index_asked(node)
                or dimension_asked(node)
            ):
                return set()
        return found

    def _find(self, place: _Place) -> _Place:
        while self._parents.get(place, place) != place:
            place = self._parents[place]
        return place

    def _find_extents(self) -> None:
        sizes = self._declaration.sizes
        self.formulas: dict[str, Formula] = {}
        """Those under `sizes` that do more than name another extent."""
        for name, formula in sizes.items():
            if name not in self.declared:
                hint = suggest(name, self.declared, "an index is named by a key's subscripts or by a fold")
                raise (formula.key or formula.text).error(f"'{name}' is no index {self._of}{hint}")
            asked, other = dimension_asked(formula.tree), index_asked(formula.tree)
            if asked in self._sources:
                self._note_alone(*asked, name, self._sources[asked].text)
            elif other in self.declared:
                self._parents[self._find((name, None))] = self._find((other, None))
            else:
                self.formulas[name] = formula
        given = [*self._sources, *((name, None) for name in self.formulas)]
        # An index that only subscripts a let, or is only in its key, takes the extent of the other.
        for _ in self._loose:
            roots = set(map(self._find, given))
            pair = next((p for p in self._loose if (self._find(p[0]) in roots) != (self._find(p[1]) in roots)), None)
            if pair is None:
                break
            unknown, known = sorted(map(self._find, pair), key=roots.__contains__)
            self._parents[unknown] = known
        for name, dim in given:
            if (root := self._find((name, dim))) not in self._extents:
                label = next((each for each in self.declared if self._find((each, None)) == root), None)
                self._extents[root] = indices.extent(indices.Extent(len(self.extents), label or f"{name}.size({dim})"))
                self.extents.append(self._extents[root])
                self.sources.append([])
        for name, error in self.declared.items():
            if self._find((name, None)) not in self._extents:
                raise self._misuses.get(name, error)
        names = {position: name for name, position in self.inputs.items()}
        for source in dict.fromkeys([*self._alone, *self._sources.values()]):
            self.sources[self._extents[self._find((names[source.parameter], source.dim))].value.position].append(source)
