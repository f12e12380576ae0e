"""Draws the README's chart."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from timing import COMPILED, EAGER, OURS, Times

_COLOURS = {OURS: "#d9480f", COMPILED: "#868e96"}


def draw(path: Path, times: Mapping[str, Times]) -> None:
    figure = Figure(figsize=(7.2, 0.9 + 0.36 * len(times)), layout="constrained")
    axes = figure.subplots()
    for position, (name, colour) in enumerate(_COLOURS.items()):
        ratios = {row: each.ratio(EAGER) / each.ratio(name) for row, each in enumerate(times.values()) if name in each}
        places = [row + 0.4 * position - 0.2 for row in ratios]
        if ratios:
            bars = axes.barh(places, list(ratios.values()), 0.38, color=colour, label=name)
            axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(times)), list(times))
    axes.set_xlabel("times faster than PyTorch eager")
    axes.margins(x=0.08)
    axes.invert_yaxis()
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradsmith"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
