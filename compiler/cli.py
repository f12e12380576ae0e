"""The `gradsmith` command."""

import argparse
import importlib
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from .build.extensions import build_builtin, keep_sources
from .emit.generate import Generator
from .errors import CompileError, suggest
from .semantics.indexed.entry import IndexedOp
from .semantics.library import Library, load_library
from .semantics.op import Op


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments) or 0
        sys.stdout.flush()
        return status
    except (CompileError, ImportError) as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
    except OSError as error:
        print(f"{error.filename or 'gradsmith'}: {error.strerror}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gradsmith",
        description="Runs PyTorch scripts. Compiles, shows and checks ops: without FILE, the built-in ones.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run a PyTorch script unchanged, with gradsmith as its torch")
    run.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module, as in python -m")
    run.add_argument("--compile", action="store_true", help="fuse the whole script's ops, as compile does a call's")
    run.add_argument("command", metavar="SCRIPT [ARGS]", nargs=argparse.PARSER)
    run.set_defaults(run=lambda given: _runtime("_run").run(["-m"] * given.is_module + given.command, given.compile))

    build = commands.add_parser("build", help="generate and compile ops")
    build.add_argument("file", metavar="FILE", nargs="?")
    build.add_argument("--out", metavar="DIR", type=Path, help="keep the .c, .cu and .pyi files and their headers here")
    build.set_defaults(run=_build)

    check = commands.add_parser("check", help="validate a file, and check each op's derivatives numerically")
    check.add_argument("file", metavar="FILE", nargs="?")
    check.set_defaults(run=lambda given: _runtime("_tools.check").main(load_library(given.file)))

    bench = commands.add_parser("bench", help="time a file's ops, fused against unfused")
    bench.add_argument("file", metavar="FILE")
    bench.add_argument("--elements", type=_count, default=1_000_000, help="in each input (default: %(default)s)")
    bench.set_defaults(run=lambda given: _runtime("_tools.bench").main(load_library(given.file), given.elements))

    show = commands.add_parser("show", help="print an op's formulas, what it saves, or its source")
    show.add_argument(
        "op", metavar="OP", help="a name, such as mul or sum.dim_IntList, or a Node's, such as MulBackward0"
    )
    show.add_argument("--file", metavar="FILE", help="the op file that declares it")
    target = show.add_mutually_exclusive_group()
    target.add_argument("--c", action="store_true", help="print its C source")
    target.add_argument("--cuda", action="store_true", help="print its CUDA source")
    show.set_defaults(run=_show)

    ops = commands.add_parser("ops", help="list the ops")
    ops.add_argument("file", metavar="FILE", nargs="?")
    ops.add_argument("--markdown", action="store_true", help="print the op reference")
    ops.set_defaults(run=_ops)

    info = commands.add_parser("info", help="print versions, instruction set, threads, CUDA status and cache folder")
    info.set_defaults(run=lambda _: print(_runtime("_tools.info").report()))
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10**9:
        raise argparse.ArgumentTypeError("it must be a whole number from 1 to 1000000000")
    return int(text)


def _runtime(module: str) -> ModuleType:
    """The few commands that run ops are the runtime's. The rest work while it is unbuilt or broken."""
    importlib.import_module("gradsmith").nn  # noqa: B018 - raises if the extension did not load
    return importlib.import_module(f"gradsmith.{module}")


def _build(arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    if arguments.file is not None:
        library = load_library(arguments.file)
        if arguments.out is not None:
            keep_sources(Generator(library).all_files(f"{Path(arguments.file).stem}.pyi"), arguments.out)
        _runtime("_op_files.loading").load_ops(arguments.file)
        print(f"built {len(library.ops)} op(s) from {arguments.file} in {time.monotonic() - started:.1f} s")
        return
    report = build_builtin(out=arguments.out)
    if report.compiled or report.reused:
        listed = f" ({', '.join(report.compiled)})" if 0 < len(report.compiled) <= 6 else ""
        print(
            f"compiled {len(report.compiled)} file(s){listed} and reused {report.reused}, "
            f"in {time.monotonic() - started:.1f} s"
        )
    print(f"the built-in ops are in {report.library}")


def _find(library: Library, name: str) -> list[Op]:
    found = library.overloads.get(name) or library.aliased.get(name)
    found = found or [op for op in library.ops.values() if name in (op.full_name, op.node_name)]
    if not found:
        hint = suggest(name, library.ops, "'gradsmith ops' lists them")
        raise CompileError(f"{library.path} has no op '{name}'{hint} (--file says where to look)")
    return found


def _show(arguments: argparse.Namespace) -> None:
    generator = Generator(load_library(arguments.file))
    ops = _find(generator.library, arguments.op)
    if arguments.cuda:
        sources = [source for op in ops if (source := generator.cuda_source(op))]
        if not sources:
            raise CompileError(f"'{arguments.op}' is a {ops[0].kind.name} op, which has no CUDA source of its own")
        print("\n".join(sources), end="")
    elif arguments.c:
        print("\n".join(generator.loops_source(op) for op in ops), end="")
    else:
        print("\n\n".join(_summary(generator, op) for op in ops))


def _summary(generator: Generator, op: Op) -> str:
    description = generator.description(op)
    lines = [*op.declaration.doc.splitlines(), f"{op.kind.name}, at {op.library.path}:{op.line}", *description.lines()]
    if op.declaration.surrogate:
        lines.append("surrogate: the gradient differs from the true slope on purpose")
    if isinstance(op, IndexedOp):
        for name, plan in zip(("forward", "gradient"), generator.general_plans(op), strict=False):
            lines += [f"schedule of the {name}:", *(f"    {line}" for line in plan.schedule)]
            lines += [f"{op.node_name} saves {', '.join(plan.saved_names) or 'nothing'}"] * (
                op.has_node and name == "forward"
            )
    elif op.has_node:
        saves = [f"{name} (for {', '.join(readers)})" for name, readers in description.saves.items()]
        lines.append(f"{op.node_name} saves {', '.join(saves) or 'nothing'}")
    return "\n    ".join([op.signature.text, *lines])


def _ops(arguments: argparse.Namespace) -> None:
    library = load_library(arguments.file)
    if arguments.markdown:
        print(Generator(library).reference(), end="")
        return
    shown = [op for op in library.ops.values() if op.has_node or not (library.built_in and op.name.startswith("_"))]
    rows = [
        ("op", "kind", "node", "line"),
        *((op.full_name, op.kind.name, op.node_name or "-", str(op.line)) for op in shown),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
