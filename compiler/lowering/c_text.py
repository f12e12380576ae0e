"""Writes names, numbers and users' text into C, so that they stay what they were."""

import math
import re


def identifier(name: str) -> str:
    """Letters, digits and underscores. Callers add a prefix, which keeps it clear of every name that C or we use."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: f"_u{ord(found[0]):04x}", name.replace("[", "").replace("]", ""))


def string(text: str) -> str:
    escapes = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?", 0: " "}
    body = "".join(escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in text.encode(errors="replace"))
    return '"' + body.replace("/*", "/\\052").replace("*/", "\\052/").replace("//", "/\\057") + '"'


def long_string(text: str, indent: int = 4) -> str:
    """Adjacent literals, one for each line."""
    return ("\n" + " " * indent).join(string(line) for line in text.splitlines(keepends=True) or [""])


def comment(text: str) -> str:
    """One line that can neither end the comment around it, nor start another, nor be joined to the next."""
    line = "".join(c if c.isprintable() else " " for c in text).replace("\\", "\u2216")
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line)


def number(value: bool | int | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else str(value)
    if math.isnan(value):
        return '__builtin_nan("")'
    return repr(value) if math.isfinite(value) else f"{'-' if value < 0 else ''}__builtin_inf()"


class Namer:
    """Hands out C names, never the same one twice."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._temporaries = 0

    def named(self, prefix: str, name: str) -> str:
        chosen = prefix + identifier(name)
        while chosen in self._taken:
            chosen += "_2"
        self._taken.add(chosen)
        return chosen

    def temporary(self) -> str:
        self._temporaries += 1
        return self.named("t", str(self._temporaries))
