"""The examples in the README and in docs/ run, and print what they show.

A `yaml` block that starts with `# NAME.yaml` is saved under that name. `pycon` blocks are doctests that share a
namespace. A `console` block is a `gradsmith` command and its output.
"""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gradsmith.compiler import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples_in(page):
    return [(kind, text) for kind, text in BLOCK.findall(page.read_text()) if kind in ("yaml", "pycon", "console")]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if {kind for kind, _ in examples_in(p)} - {"yaml"}], ids=lambda p: p.name
)
def test_a_pages_examples_print_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, text in examples_in(page):
        if kind == "yaml" and (named := re.match(r"# (\w+\.yaml)\n", text)):
            Path(named[1]).write_text(text)
        elif kind == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
            assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed == 0
            names = test.globs
        elif kind == "console":
            command, shown = text.removeprefix("$ ").split("\n", 1)
            process = subprocess.run(
                [sys.executable, "-m", *shlex.split(command)],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            assert doctest.OutputChecker().check_output(shown, process.stdout, doctest.ELLIPSIS), process.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_stated_limits_are_the_compilers():
    stated = (ROOT / "docs" / "op-files.md").read_text().partition("## Limits")[2].partition("\n## ")[0]
    numbers = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\d|\d", stated)}
    assert numbers == {value for name, value in vars(limits).items() if name.isupper()}
