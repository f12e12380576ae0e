"""A damaged op file gives a CompileError, or gives source."""

import re
from pathlib import Path

from gradsmith.compiler.emit.generate import Generator
from gradsmith.compiler.errors import CompileError
from gradsmith.compiler.semantics.library import BUILT_IN_FILE, Library

TOKEN = re.compile(r"\w+|\s+|.")
NAMES = [
    "grad",
    "result",
    "grads[0]",
    "result1",
    "x_t",
    "column",
    "width",
    "pi",
    "inf",
    "None",
    "True",
    "sum(x)",
    "amax(x)",
    "detach(x)",
    "x.shape",
    "x[0]",
    "exp",
    "i",
    "size(i)",
    "result[i - 1]",
]
SYNTAX = [
    *"[](){},:*&!|>'\"#-?=.@%\\\t\0é",
    "\n",
    "\n  ",
    "\n- ",
    "**",
    "if",
    "else",
    "is",
    "not",
    "lambda",
    "<<",
    "!!",
]
NUMBERS = ["0", "-1", "1e999", "1e-999", "9" * 30, "0.5", "2**99999", "1/0", "1j", ".nan", "~"]


def entries_of(path):
    return re.findall(r"^- name: .*\n(?:  .*\n)*", path.read_text(), re.MULTILINE)


EXAMPLES = entries_of(Path(__file__).parents[2] / "examples" / "ops.yaml")
INDEXED = entries_of(Path(__file__).parents[1] / "indexed" / "indexed.yaml")
BUILT_IN = [re.sub(r"  (api|operator|node|alias): .*\n", "", entry) for entry in entries_of(BUILT_IN_FILE)]
BUILT_IN = [entry for entry in BUILT_IN if not re.search(r"kind: (kernel|view)|\b_\w|: \*", entry)]


def damage(rng, tokens):
    at = rng.randrange(len(tokens))
    other = TOKEN.findall(rng.choice(rng.choice([BUILT_IN, INDEXED])))
    words = [i for i, token in enumerate(tokens) if token[0].isalnum()] or [at]
    match rng.randrange(8):
        case 0:
            del tokens[at : at + rng.choice([1, 1, 3, 10])]
        case 1:
            tokens.insert(at, rng.choice(SYNTAX))
        case 2:
            tokens[at:at] = tokens[at : at + rng.randrange(1, 6)] * rng.choice([1, 2, 300])
        case 3:
            tokens.append(rng.choice("".join(other).splitlines(keepends=True)))
        case 4:
            tokens[rng.choice(words)] = rng.choice([token for token in other if token[0].isalnum()])
        case 5:
            tokens[rng.choice(words)] = tokens[rng.choice(words)]
        case _:
            tokens[rng.choice(words[len(words) // 2 :])] = rng.choice(NAMES + NUMBERS)


def run_case(rng):
    tokens = TOKEN.findall("".join(rng.sample(rng.choice([EXAMPLES, BUILT_IN, INDEXED]), rng.choice([1, 1, 2]))))
    for _ in range(rng.choice([1, 1, 2, 4])):
        if tokens:
            damage(rng, tokens)
    try:
        Generator(Library("".join(tokens).encode(), "ops.yaml").analyse()).all_files("ops.pyi")
    except CompileError:
        return False
    return True
