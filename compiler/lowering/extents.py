"""What is sure about a formula's values when it runs op by op, where a loop's broadcasting no longer comes free."""

from collections.abc import Iterable

from ..ir.expr import Category, Expr, Level


class Extents:
    """Sets of a formula's nodes, each of which must be given after its arguments."""

    def __init__(self, nodes: Iterable[Expr]) -> None:
        self.tensors: set[Expr] = set()
        self.whole: set[Expr] = set()
        self.maybe_numbers: set[Expr] = set()
        for node in nodes:
            if self._may_be_number(node):
                self.maybe_numbers.add(node)
            self._note_extent(node)

    def _may_be_number(self, node: Expr) -> bool:
        """A condition that turns out a number, as `flag or x > 0` can, picks one branch and broadcasts nothing."""
        maybe = [argument in self.maybe_numbers for argument in node.args]
        if node.op == "symbol":
            return node.is_uniform or node.category is Category.BOOL
        if node.op == "where":
            return maybe[0] and any(maybe[1:])
        return any(maybe) if node.op in ("and", "or") else all(maybe) and not node.mixes_row

    def _note_extent(self, node: Expr) -> None:
        """Finds the nodes that are sure to be tensors, and those that are sure to have the whole shape."""
        for known, leaf in ((self.tensors, True), (self.whole, node.level is Level.ELEMENT)):
            if node.op == "symbol":
                sure = node.value.role in ("grad", "result") and leaf
            elif node.mixes_row:
                sure = leaf
            elif node.op == "where" and node.args[0] in self.maybe_numbers:
                sure = known.issuperset(node.args[1:])
            elif node.op in ("and", "or") and node in self.maybe_numbers:
                sure = False
            else:
                sure = not known.isdisjoint(node.args)
            if sure:
                known.add(node)
