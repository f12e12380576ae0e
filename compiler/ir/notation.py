"""Writes a program's terms back in index notation, for `show`, Nodes and the comments of generated code."""

from collections.abc import Iterable

from . import algebra
from .expr import Expr
from .indices import Array, compare, fresh
from .printer import print_formulas
from .program import Item, Term, terms_in


def print_value(value: Expr) -> str:
    texts, parts = print_formulas({"": value}, {}, set())
    return texts[""] + "".join(f", with {name} = {text}" for name, text in parts.items())


def print_key(array: Array, at: Iterable[Expr]) -> str:
    return array.name + (f"[{', '.join(map(print_value, at))}]" if array.indices else "")


def print_term(term: Term) -> str:
    """As the loop runs it."""
    sign = {"sum": "+=", "amax": "max=", "amin": "min="}[term.target.combine]
    where = f", where {print_value(algebra.connect('and', term.where))}" if term.where else ""
    return f"{print_key(term.target, term.at)} {sign} {print_value(term.value)}{where}"


def print_definitions(items: Iterable[Item]) -> dict[Array, tuple[str, str]]:
    """Each array's key and formula, as an entry would have them."""
    by_array: dict[Array, list[Term]] = {}
    for term in terms_in(items):
        by_array.setdefault(term.target, []).append(term)
    found = {}
    for array, terms in by_array.items():
        key: list[Expr] = []
        for dim, model in enumerate(array.indices):
            first = terms[0].at[dim]
            name = first if first.op == "index" else model
            clashes = name in key or any(name in term.loops and term.at[dim] is not name for term in terms)
            key.append(fresh(name, [*key, *(loop for term in terms for loop in term.loops)]) if clashes else name)
        found[array] = print_key(array, key), " + ".join(_print_share(term, key) for term in terms)
    return found


def _print_share(term: Term, key: list[Expr]) -> str:
    names: dict[Expr, Expr] = {}
    for value, name in zip(term.at, key, strict=True):
        if value.op == "index":
            names.setdefault(value, name)
    term = term.renamed(names)
    places = [compare("eq", value, name) for value, name in zip(term.at, key, strict=True)]
    condition = algebra.connect("and", [*places, *term.where])
    folds = [loop for loop in term.loops if loop not in key]
    if not folds:
        text = print_value(algebra.where(condition, term.value, term.target.identity))
        return text if condition.is_const else f"({text})"
    text = print_value(term.value) + ("" if condition.is_const else f", where={print_value(condition)}")
    for loop in reversed(folds):
        text = f"{term.target.combine}({loop.value.name}, {text})"
    return text
