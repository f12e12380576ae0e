"""Places in an op file, and the error that points at one."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

_WIDEST_EXCERPT = 160


@dataclass(frozen=True)
class Location:
    """`line` and `column` count from 1."""

    path: str
    line: int
    column: int
    source_line: str = ""
    width: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with carets under the place."""
        start = max(0, self.column - 1 - _WIDEST_EXCERPT // 2) if len(self.source_line) > _WIDEST_EXCERPT else 0
        shown = "".join(c if c.isprintable() else " " for c in self.source_line[start : start + _WIDEST_EXCERPT])
        indent = self.column - 1 - start
        return f"  {shown}\n  {' ' * indent}{'^' * max(1, min(self.width, len(shown) - indent))}"


class CompileError(Exception):
    """A mistake in an op file, or a build that cannot go on. Its text is the whole report."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message if location is None else f"{location}: {message}\n{location.excerpt()}")
        self.cause = message
        self.location = location


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """The end of a message: the nearest known name, if one is near."""
    typed = name[:100].lower()
    spellings = {each.lower(): each for each in known if not each.startswith("_")}
    # Two letters that changed places are the likeliest slip, and difflib counts them as two.
    swaps = [typed[:i] + typed[i + 1] + typed[i] + typed[i + 2 :] for i in range(len(typed) - 1)]
    nearest = [each for each in (typed, *swaps) if each in spellings] or difflib.get_close_matches(typed, spellings, 1)
    return f"; did you mean '{spellings[nearest[0]]}'?" if nearest else otherwise and f"; {otherwise}"
