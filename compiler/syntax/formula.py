"""Parses a formula's text with Python's parser. Nothing is ever evaluated."""

import ast
import re
import warnings
from dataclasses import dataclass

from .. import limits
from ..errors import CompileError, Location
from .reader import Text

# Strings are matched only so that a '#' inside one is left alone.
_STRING_OR_COMMENT = re.compile(r""""[^"\n]*"|'[^'\n]*'|#[^\n]*""")
_HINTS = {"&&": "write 'and'", "||": "write 'or'", "?": "write 'a if condition else b'", "{": "use parentheses"}


@dataclass(frozen=True, eq=False)
class Formula:
    text: Text
    tree: ast.expr
    code: str
    """What was parsed: one line, in which each character kept its place apart from the leading blanks."""
    indent: int
    key: Text | None = None
    indices: tuple[str, ...] = ()
    """The subscripts of its key."""

    def __str__(self) -> str:
        return " ".join(self.code.split())

    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    def find(self, name: str) -> ast.expr:
        """A use of the name, or else the whole formula."""
        return next((node for node in ast.walk(self.tree) if isinstance(node, ast.Name) and node.id == name), self.tree)

    def span(self, node: ast.expr) -> tuple[int, int]:
        """Python counts columns in UTF-8 bytes."""
        data = self.code.encode()
        return len(data[: node.col_offset].decode()), len(data[: node.end_col_offset].decode())

    def locate(self, start: int, end: int) -> Location:
        return self.text.locate(self.indent + start, end - start)


def parse_formula(text: Text, what: str) -> Formula:
    if len(text.value) > limits.FORMULA_CHARACTERS:
        raise text.error(f"{what} is longer than the limit of {limits.FORMULA_CHARACTERS:,} characters")
    blanked = _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]) if found[0][0] == "#" else found[0], text.value)
    flat = re.sub(r"\\(?=\s)|\s", " ", blanked)
    code = flat.strip()
    indent = len(flat) - len(flat.lstrip())
    if not code:
        raise text.error(f"{what} is empty; write a formula here")
    too_deep = f"{what} is nested deeper than the limit of {limits.FORMULA_DEPTH} levels; name parts of it with 'let'"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Formula(text, ast.parse(code, mode="eval").body, code, indent)
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise text.error(too_deep) from None
        offset = error.offset - 1 if error.offset else len(code)
        hint = next((hint for symbol, hint in _HINTS.items() if symbol in code), "formulas use Python's syntax")
        raise CompileError(f"cannot read {what}: {error.msg}; {hint}", text.locate(indent + offset)) from None
    except (RecursionError, MemoryError):
        raise text.error(too_deep) from None
    except ValueError as error:
        raise text.error(f"cannot read {what}: {error}") from None
