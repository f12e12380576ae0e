"""Finds or builds the plan of a list of launches, and loads it. The compiler is imported only to build."""

import _ctypes
import array
import contextlib
import ctypes
import json
import os
import warnings
import weakref
from pathlib import Path
from typing import Any

from gradsmith import _C
from gradsmith._cuda import card
from gradsmith._deferral.words import Structure
from gradsmith._disk import disk_cache
from gradsmith._disk.folders import cache_folder
from gradsmith._op_files import op_cache

MOST_STORED_BYTES = 256 << 20
_warned: set[str] = set()


class Plan(bytes):
    """The words that `core/deferral/plans.c` follows. They point into a library, which lasts as long as they do."""

    library: ctypes.CDLL | None
    data: dict[str, Any]


def plan_of(structure: Structure) -> Plan | None:
    """None, with one warning for each cause, if it cannot be built."""
    content = op_cache.content_digest("", [tuple(step) for step in structure.steps], structure.live)
    entry = Path(cache_folder(), "steps", f"{content}-{op_cache.compiler_digest()}.so")
    try:
        with op_cache.loading:
            return _load(_stored(entry) or _build(structure, entry), entry.parent)
    except Exception as error:  # whatever it was, the launches can still run one by one
        if (message := f"gradsmith could not compile a step, so its ops run one by one: {error}") not in _warned:
            _warned.add(message)
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None


def _stored(entry: Path) -> bytes | None:
    for candidate in op_cache.candidates(entry):
        if (stored := disk_cache.read(candidate)) is not None:
            with contextlib.suppress(OSError):
                os.utime(candidate)
            return stored
    return None


def _build(structure: Structure, entry: Path) -> bytes:
    from gradsmith.compiler.build.steps import build_plan

    data, library = build_plan(structure.steps, structure.live, _C.instruction_set())
    stored = json.dumps(data).encode() + b"\0" + library
    disk_cache.write(entry, stored)
    disk_cache.trim(entry.parent, MOST_STORED_BYTES)
    return stored


def _load(stored: bytes, folder: Path) -> Plan:
    text, _, image = stored.partition(b"\0")
    data, library = json.loads(text), None
    if image:
        library = ctypes.CDLL(None, handle=op_cache.load_copy(image, folder, _open))
        weakref.finalize(library, _ctypes.dlclose, library._handle).atexit = False
    words = array.array("q")
    on_card: dict[str, int] = {}
    for source, names in data["card_sources"]:
        on_card.update(zip(names, card.start(None).kernels.find_in(source, "a fused step", names), strict=True))
    for each in data["instructions"]:
        name, arrays, numbers, done = each["kernel"], each["arrays"], each["numbers"], each["done"]
        if name in on_card:
            what = -1 - each["threads"], on_card[name]
        else:
            what = (-1, _ctypes.dlsym(library._handle, name)) if library and name else (each["steps"][0], 0)
        words.extend(
            [*what, len(arrays), len(numbers), len(done), *(n for pair in arrays for n in pair), *numbers, *done]
        )
    plan = Plan(words)
    plan.library, plan.data = library, data
    return plan


def _open(path: Path) -> int:
    return _ctypes.dlopen(str(path))
