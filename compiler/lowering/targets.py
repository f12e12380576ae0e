"""How a loop reads, writes and reduces on each kind of machine. The arithmetic between is the same text on all."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Access:
    """Patterns for `str.format`, for values of one form in C."""

    form: str
    number: str
    load: str
    store: str
    load_one: str
    """This and the next are for an operand that has one value a row."""
    store_one: str
    column: str


@dataclass(frozen=True)
class Target:
    real: Access
    """For values of the loop's own dtype."""
    whole: Access
    """For int64."""
    broken: str
    row_macro: str
    """Names what works on a whole row."""
    position: str
    """The further arguments of a step in a reduction along the row."""
    live_lane: str
    """The first of two whole numbers in a lane that holds an element, and else the second."""
    has_scratch: bool
    """Whether a costly value can wait for a later pass. Otherwise that pass computes it again."""


CPU = Target(
    real=Access(
        form="Vec",
        number="GS(number, tile, {})",
        load="GS(load, {name}, i, left)",
        store="GS(store, {name}, i, left, {value});",
        load_one="GS(load_one, {name})",
        store_one="GS(store_one, {name}, {value});",
        column="VEC(i) + GS(lane_numbers, )",
    ),
    whole=Access(
        form="Whole",
        number="tile->numbers[{}].integer",
        load="GS(load_whole, {name}, i, left)",
        store="GS(store_whole, {name}, i, left, {value});",
        load_one="GS(load_one_whole, {name})",
        store_one="GS(store_one_whole, {name}, {value});",
        column="WHOLE(i + lane)",
    ),
    broken="broken{} |= GS(invert, {}) & GS(live, left);",
    row_macro="GS",
    position=", i, left",
    live_lane="lane < left ? {} : {}",
    has_scratch=True,
)


def _on_cuda(form: str, number: str, macro: str, column: str) -> Access:
    return Access(
        form=form,
        number=number,
        load=macro + "(load, {name}, i)",
        store=macro + "(store, {name}, i, {value});",
        load_one=macro + "(load_one, {name})",
        store_one=macro + "(store_one, {name}, {value});",
        column=column,
    )


CUDA_ROWS = Target(
    real=_on_cuda("Vec", "GS(number, tile.numbers[{}])", "ROWS", "VEC(i)"),
    whole=_on_cuda("Whole", "tile.numbers[{}].integer", "WHOLE_ROWS", "WHOLE(i)"),
    broken="if (!({1})) gs::report(tile, {0});",
    row_macro="ROWS",
    position="",
    live_lane="{}",
    has_scratch=False,
)
CUDA = replace(
    CUDA_ROWS,
    real=replace(CUDA_ROWS.real, load="values[{index}]", store="values[{index}] = {value};"),
    whole=replace(CUDA_ROWS.whole, load="wholes[{index}]", store="wholes[{index}] = {value};"),
)
