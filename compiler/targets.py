"""How a loop reads, writes and reduces on each kind of machine. The arithmetic between is the same text on all."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Target:
    """Patterns for `str.format`."""

    number: str
    load: str
    store: str
    broken: str
    row_macro: str
    """Names what works on a whole row."""
    position: str
    """The further arguments of a step in a reduction along the row."""
    column: str
    has_scratch: bool
    """Whether a costly value can wait for a later pass. Otherwise that pass computes it again."""


CPU = Target(
    number="GS(number, tile, {})",
    load="GS(load, {name}, i, left)",
    store="GS(store, {name}, i, left, {value});",
    broken="broken{} |= GS(invert, {}) & GS(live, left);",
    row_macro="GS",
    position=", i, left",
    column="VEC(i) + GS(lane_numbers, )",
    has_scratch=True,
)
CUDA_ROWS = Target(
    number="GS(number, tile.numbers[{}])",
    load="ROWS(load, {name}, i)",
    store="ROWS(store, {name}, i, {value});",
    broken="if (!({1})) gs::report(tile, {0});",
    row_macro="ROWS",
    position="",
    column="VEC(i)",
    has_scratch=False,
)
CUDA = replace(CUDA_ROWS, load="values[{index}]", store="values[{index}] = {value};")
