"""Writes the tables of compatibility.md, and the list of PyTorch's names by which gradsmith knows what it lacks."""

import functools
import importlib
import inspect
import pkgutil
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "compatibility.md"
NAMES = ROOT / "runtime" / "_compat" / "pytorch_names.txt"
MARK = "<!-- `make docs` writes the rest of this page. -->\n"
NAMESPACES = """
    . Tensor accelerator amp autograd autograd.forward_ad autograd.functional autograd.graph backends backends.cuda
    backends.cudnn backends.mps cuda distributed distributions fft func hub jit library linalg multiprocessing nn
    nn.Module nn.functional nn.init nn.parallel nn.utils nn.utils.parametrizations nn.utils.parametrize nn.utils.rnn
    optim optim.Optimizer optim.lr_scheduler overrides profiler random serialization signal.windows sparse special
    testing utils utils.data
"""


def is_class(path: str) -> bool:
    return path.rpartition(".")[2].istitle()


def find(library: str, path: str) -> object:
    if is_class(path):
        module, _, name = path.rpartition(".")
        return getattr(find(library, module), name)
    return importlib.import_module(f"{library}.{path}".rstrip("."))


def is_api(name: str, value: object, namespace: str) -> bool:
    """PyTorch's namespaces also hold whatever their files happen to import."""
    if inspect.ismodule(value):
        return value.__name__ == f"{namespace}.{name}"
    origin = getattr(value, "__module__", None) if callable(value) else type(value).__module__
    return name != "TYPE_CHECKING" and (origin or "torch").startswith(("torch", "builtins", "multiprocessing"))


def pytorch_names() -> str:
    warnings.simplefilter("ignore", FutureWarning)  # some deprecated names warn when they are merely looked at
    lines = []
    for path in NAMESPACES.split():
        theirs, namespace = find("torch", path), f"torch.{path}".rstrip(".")
        if is_class(path):
            names = set(dir(theirs))
        else:
            theirs = vars(theirs).get("m", theirs)  # a module with switches stands behind a proxy
            names = {name for name, value in vars(theirs).items() if is_api(name, value, namespace)}
            names |= set(getattr(theirs, "__all__", ()))
            names |= {module.name for module in pkgutil.iter_modules(getattr(theirs, "__path__", ())) if module.ispkg}
        lines.append(f"{namespace}: {' '.join(sorted(name for name in names if not name.startswith('_')))}\n")
    return "".join(lines)


def paragraph(label: str, names: list[str]) -> str:
    listed = f"**{label}:** " + ", ".join(f"`{name}`" for name in names)
    return textwrap.fill(listed, 120) + "\n\n" if names else ""


def tables(names: str) -> str:
    from gradsmith._compat import placeholders

    rows, sections = [], []
    for line in names.splitlines():
        namespace, listed = line.split(": ")
        ours = find("gradsmith", path := namespace.removeprefix("torch").lstrip("."))
        # gradsmith.compiler is the op compiler, which has only its name in common with PyTorch's module.
        is_missing = functools.partial(placeholders.is_placeholder, path)
        has = [name for name in listed.split() if hasattr(ours, name) and name != "compiler" and not is_missing(name)]
        lacks = [name for name in listed.split() if name not in has]
        rows.append(f"| [`{namespace}`](#{namespace.replace('.', '').lower()}) | {len(has)} | {len(lacks)} |\n")
        sections.append(f"### {namespace}\n\n{paragraph('Has', has)}{paragraph('Lacks', lacks)}")
    return f"\n| Namespace | Has | Lacks |\n|---|--:|--:|\n{''.join(rows)}\n{''.join(sections)}".rstrip() + "\n"


def main() -> None:
    if sys.argv[1:] == ["--names"]:
        print(pytorch_names(), end="")
        return
    # A process of its own, because what a namespace holds depends on what has been imported.
    names = subprocess.run([sys.executable, __file__, "--names"], stdout=subprocess.PIPE, text=True, check=True).stdout
    wanted = {NAMES: names, PAGE: PAGE.read_text().partition(MARK)[0] + MARK + tables(names)}
    stale = [path for path, text in wanted.items() if path.read_text() != text]
    if sys.argv[1:] == ["--check"]:
        sys.exit(f"out of date, so run `make docs`: {', '.join(path.name for path in stale)}" if stale else 0)
    for path in stale:
        path.write_text(wanted[path])


if __name__ == "__main__":
    main()
