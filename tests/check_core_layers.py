"""Checks, for `make lint`, that the C core's includes point down its layers and form no circle."""

import graphlib
import re
import sys
from pathlib import Path

CORE = Path(__file__).resolve().parents[1] / "runtime" / "core"
LAYERS = [
    "include",
    "machine",
    "special",
    "products",
    "convolution",
    "sequences",
    "nests",
    "loops",
    "interpreter",
    "driver",
    "tensor",
    "cuda",
    "dispatch",
    "deferral",
    "autograd",
    "transforms",
    "kernels",
    "python",
]


def includes_of(path, core):
    for name in re.findall(r'^#include "([^"]+)"', path.read_text(), re.MULTILINE):
        places = (path.parent / name, core / name, core / "include" / name)
        yield from [place.relative_to(core) for place in places if place.is_file()][:1]


def faults_in(core):
    """A source file and its header count as one module."""
    modules = {}
    for path in sorted(core.rglob("*.[ch]")):
        source = path.relative_to(core)
        if source.parts[0] not in LAYERS:
            yield f"{source}: its folder has no place in LAYERS"
            continue
        module = str(source.with_suffix(""))
        for header in includes_of(path, core):
            if header.parts[0] in LAYERS[LAYERS.index(source.parts[0]) + 1 :]:
                yield f"{source} includes {header}, which is in a higher layer"
            modules.setdefault(module, set()).update({str(header.with_suffix(""))} - {module})
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        yield f"these include each other in a circle: {' <- '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(faults_in(CORE)) or None)
