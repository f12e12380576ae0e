"""Keeps compiled objects under a digest of what went into them, so that a build compiles only what changed."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .toolchain import Toolchain, Unit

# Enough to undo an edit, or to go back and forth between sets of flags, without compiling again.
VERSIONS_KEPT = 4

_LITERAL_OR_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|/\*.*?\*/|//[^\n]*""", re.DOTALL)
# A file can also be included through a macro that names it.
_NAMED_FILE = re.compile(r"""^\s*#\s*(?:include|define\s+\w+)\s*["<]([\w./-]+\.\w+)[">]""", re.MULTILINE)


class ObjectCache:
    """One build's use of a cache folder. Builds that share a folder must take turns."""

    def __init__(self, directory: Path, toolchain: Toolchain) -> None:
        self._directory = directory
        self._toolchain = toolchain
        self._identity = toolchain.identity()
        self._scanned: dict[Path, tuple[bytes, list[str]]] = {}

    def update(self, units: Sequence[Unit]) -> tuple[list[Path], list[str]]:
        """Returns every unit's object, and the names of the units that had to be compiled."""
        objects = {unit: self._directory / f"{_label(unit)}-{self._key(unit)}.o" for unit in units}
        # A file system can lose a new file's data in a crash and still keep its name.
        missing = {unit: path for unit, path in objects.items() if not path.is_file() or path.stat().st_size == 0}
        self._toolchain.compile(missing)
        for path in objects.values():
            path.touch()
        self._prune({_label(unit) for unit in units}, set(objects.values()))
        return list(objects.values()), [unit.name for unit in missing]

    def _key(self, unit: Unit) -> str:
        """Covers the unit and every project file that it can reach, but no paths: a cache survives a move."""
        key = hashlib.sha256(repr((self._identity, unit.flags)).encode())
        reached = [unit.path.resolve()]
        for path in reached:
            digest, names = self._scan(path)
            key.update(digest)
            for name in names:
                for directory in (path.parent, *unit.include_dirs):
                    if (directory / name).is_file() and (included := (directory / name).resolve()) not in reached:
                        reached.append(included)
        return key.hexdigest()[:24]

    def _scan(self, path: Path) -> tuple[bytes, list[str]]:
        if path not in self._scanned:
            code = _without_comments(path.read_bytes().decode("latin-1"))
            self._scanned[path] = hashlib.sha256(code.encode("latin-1")).digest(), _NAMED_FILE.findall(code)
        return self._scanned[path]

    def _prune(self, labels: set[str], in_use: set[Path]) -> None:
        unused = defaultdict(list)
        for path in set(self._directory.glob("*-*.o")) - in_use:
            unused[path.name.rpartition("-")[0]].append(path)
        for label, paths in unused.items():
            paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
            for path in paths[VERSIONS_KEPT - 1 if label in labels else 0 :]:
                path.unlink()


def _label(unit: Unit) -> str:
    return unit.name.removesuffix(".c").replace("/", ".")


def _without_comments(source: str) -> str:
    """Generated files cite YAML lines in comments, and one added line shifts those of every later op."""
    code = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", source.replace("\\\n", ""))
    return "\n".join(line.strip() for line in code.split("\n") if line.strip())
