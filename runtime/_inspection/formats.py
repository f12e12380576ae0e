"""Lays a surveyed graph out as a tree, as DOT or as Mermaid. Each escapes all text, so a name is never markup."""

from collections import Counter

from .survey import Arrow, Box, Survey, at_most

_FILLS = {"node": "#eef2f7", "leaf": "#d9f0dc", "summary": "#fdf1d6"}
_DEEPEST_INDENT = 16
_PICTURE_WIDTH = 56
# Graphviz lays out a hidden node for each row that an edge passes, and a few thousand of those take it minutes.
_MOST_ROWS_PASSED = 600


def as_tree(survey: Survey) -> str:
    """A Node that is reached again is referred to by a number. A deep branch carries on below, at the margin."""
    arrivals = Counter([*survey.roots, *(arrow.target for box in survey.boxes for arrow in box.arrows)])
    numbers: dict[int, int] = {}
    lines: list[str] = []
    written: set[int] = set()
    starts = list(survey.roots)
    for start in starts:
        pending = [] if start in written else [(Arrow(start, "", ""), "", "", 0)]
        while pending:
            arrow, branch, indent, depth = pending.pop()
            box, place = survey.boxes[arrow.target], arrow.target
            postponed = depth > _DEEPEST_INDENT and place not in written
            if postponed or arrivals[place] > 1:
                numbers.setdefault(place, len(numbers) + 1)
            label = arrow.name + (f" (grad {arrow.gradient})" if arrow.gradient else "")
            heading = branch + (f"{label}: " if label else "") + box.title
            heading += f" #{numbers[place]}" if place in numbers else ""
            if postponed or place in written:
                lines.append(f"{heading}, shown {'below' if postponed else 'above'}")
                starts += [place] * postponed
                continue
            written.add(place)
            lines.append(f"{heading}  {box.form}".rstrip())
            lines += [f"{indent}{'│' if box.arrows else ' '}  {line}" for line in box.lines]
            for k, following in enumerate(reversed(box.arrows)):
                pending.append(
                    (following, indent + ("├─ " if k else "└─ "), indent + ("│  " if k else "   "), depth + 1)
                )
    return "\n".join([*lines, survey.caption])


def _entities(text: str, lead: str, plain: str) -> str:
    return "".join(char if char.isalnum() or char in plain else f"{lead}{ord(char)};" for char in text)


def _html(text: str) -> str:
    # Graphviz reads a backslash as the start of an escape such as \N, even in an HTML label.
    return _entities(text.replace("\\", "\\\\"), "&#", " _.,:=()+-*/") or " "


def _wrapped(box: Box) -> list[str]:
    import textwrap

    return [part for line in box.lines for part in textwrap.wrap(line, _PICTURE_WIDTH, subsequent_indent="    ")]


def _label(box: Box, arrow: Arrow) -> list[str]:
    """An only edge needs no name."""
    return [arrow.name] * (len(box.arrows) > 1) + [arrow.gradient] * bool(arrow.gradient)


def _longest_edge_drawn(survey: Survey, rows: list[int]) -> int:
    passed = 0
    for span in sorted(
        rows[arrow.target] - row for box, row in zip(survey.boxes, rows, strict=True) for arrow in box.arrows
    ):
        passed += span - 1
        if passed > _MOST_ROWS_PASSED:
            return min(span - 1, 4)
    return len(rows)


def _rows(survey: Survey) -> list[int]:
    """The length of the longest path to each box."""
    waiting = Counter(arrow.target for box in survey.boxes for arrow in box.arrows)
    rows = [0] * len(survey.boxes)
    ready = [place for place in range(len(rows)) if not waiting[place]]
    for place in ready:
        for arrow in survey.boxes[place].arrows:
            rows[arrow.target] = max(rows[arrow.target], rows[place] + 1)
            waiting[arrow.target] -= 1
            ready += [] if waiting[arrow.target] else [arrow.target]
    return rows


def as_dot(survey: Survey) -> str:
    """Where long edges are many, as to the weights of an unrolled loop, each ends in a numbered reference."""
    lines = [
        "digraph backward {",
        f'  graph [label=<{_html(survey.caption)}>, fontname="Helvetica", fontsize=10, ranksep=0.35, pad=0.1];',
        '  node [shape=box, style="rounded,filled", color="#8894a5", fontname="Helvetica", fontsize=11];',
        '  edge [color="#5b6676", fontcolor="#a33b20", fontname="Helvetica", fontsize=10, arrowsize=0.7];',
    ]
    rows = _rows(survey)
    longest = _longest_edge_drawn(survey, rows)
    numbers: dict[int, int] = {}
    edges: list[str] = []
    for place, box in enumerate(survey.boxes):
        references = []
        for arrow in box.arrows:
            if rows[arrow.target] - rows[place] > longest:
                number = numbers.setdefault(arrow.target, len(numbers) + 1)
                references.append(" ".join([*_label(box, arrow), f"to {survey.boxes[arrow.target].title} #{number}"]))
            else:
                label = "<br/>".join(f" {_html(part)} " for part in _label(box, arrow))
                edges.append(f"  n{place} -> n{arrow.target}" + (f" [label=<{label}>];" if label else ";"))
        if references:
            label = "<br/>".join(map(_html, at_most(references)))
            edges.append(f'  far{place} [style="rounded,dashed", fontsize=10, height=0.3, label=<{label}>];')
            edges.append(f"  n{place} -> far{place} [weight=0];")
    for place, box in enumerate(survey.boxes):
        title = box.title + (f" #{numbers[place]}" if place in numbers else "")
        cells = [f"<td><b>{_html(title)}</b></td>"]
        cells += [f'<td><font color="#5b6676" point-size="10">{_html(box.form)}</font></td>'] * bool(box.form)
        cells += [
            f'<td align="left"><font face="Courier" point-size="10">{_html(line)}</font></td>' for line in _wrapped(box)
        ]
        table = "".join(f"<tr>{cell}</tr>" for cell in cells)
        label = f'<table border="0" cellspacing="0" cellpadding="1">{table}</table>'
        lines.append(f'  n{place} [fillcolor="{_FILLS[box.kind]}", label=<{label}>];')
    return "\n".join([*lines, *edges, "}", ""])


def _mermaid(parts: list[str]) -> str:
    """An underscore inside a word is not emphasis, so names such as `layer_1.weight` stay readable."""
    import re

    escaped = (_entities(part, "#", " .,=_()[]/+-") for part in parts if part)
    return "<br/>".join(re.sub(r"(?<![^\W_])_|_(?![^\W_])", "#95;", part) for part in escaped)


def as_mermaid(survey: Survey) -> str:
    lines = ["flowchart TD"]
    for place, box in enumerate(survey.boxes):
        lines.append(f'  n{place}("{_mermaid([box.title, box.form, *box.lines])}"):::{box.kind}Box')
    for place, box in enumerate(survey.boxes):
        for arrow in box.arrows:
            label = _mermaid(_label(box, arrow))
            lines.append(f"  n{place} -->" + (f'|"{label}"|' if label else "") + f" n{arrow.target}")
    lines += [f"  classDef {kind}Box fill:{fill},stroke:#8894a5,color:#000" for kind, fill in _FILLS.items()]
    return "\n".join([*lines, ""])
