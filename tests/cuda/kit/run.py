"""Installs gradsmith from this folder, tests and times it on the card, and writes a report. It needs no network.

With no stage named, it runs them all. Any stage can be run alone, and adds to the report that is there.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True  # the kit stays as it was made

from report import Report  # noqa: E402
from stages import STAGES, Stage  # noqa: E402

KIT = Path(__file__).resolve().parent


def digest_of_kit():
    files = sorted(path for path in KIT.glob("[sw]*/**/*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def install(work):
    """Into a folder of its own, so that the machine's environment is left as it was."""
    if not (work / "installed").exists():
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(KIT / "source", work)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-cache-dir"]
        if subprocess.run([*pip, "--target", work / "site", *KIT.glob("wheels/*.whl")]).returncode:
            sys.exit("The kit's wheels did not install. Their names say which Python and glibc they need.")
        (work / "installed").touch()


def enter(work, stand_in):
    """Sets the environment that every stage inherits."""
    sys.path.insert(0, str(work / "tests" / "cuda"))
    import with_device

    with_device.prepend("PYTHONPATH", work / "site")
    os.environ["PATH"] += f"{os.pathsep}{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
    cache = str(work / "cache")
    os.environ.update(DEVICE="cuda", GRADSMITH_CACHE_DIR=cache, TEST_CACHE_DIR=cache, PYTHONUNBUFFERED="1")
    if stand_in:
        if not (toolkit := with_device.find_toolkit()):
            sys.exit("The stand-in is built from the CUDA toolkit's headers, and nvcc is not on PATH.")
        with_device.use_stand_in(toolkit)


def parse_arguments():
    listing = "\n".join(f"  {name:20}{stage.__doc__}" for name, stage in STAGES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"stages:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    beside = f"{KIT.name}-{{}}, beside the kit"
    parser.add_argument("stages", nargs="*", metavar="STAGE")
    parser.add_argument("--out", type=Path, default=f"{KIT}-report", help=f"default: {beside.format('report')}")
    parser.add_argument("--work", type=Path, default=f"{KIT}-work", help=f"default: {beside.format('work')}")
    parser.add_argument("--seconds", type=float, default=510, help="when a stage is stopped (default: %(default)s)")
    parser.add_argument("--only", metavar="TEXT", help="only the tests and benchmark rows whose names hold this")
    parser.add_argument("--stand-in", action="store_true", help="rehearse with no card, and with PyTorch on the CPU")
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]}; the stages are {', '.join(STAGES)}")
    return options


def main():
    options, about = parse_arguments(), json.loads((KIT / "kit.json").read_text())
    if (version := "{}.{}".format(*sys.version_info)) != about["python"]:
        sys.exit(f"This kit is for Python {about['python']}; make one with `make cuda-kit KIT_PYTHON={version}`.")
    work = options.work.resolve() / digest_of_kit()
    install(work)
    enter(work, options.stand_in)
    asked = subprocess.run([sys.executable, KIT / "machine.py"], stdout=subprocess.PIPE, text=True)
    if asked.returncode:
        sys.exit("No stage was run. To rehearse on a machine with no card, pass --stand-in.")
    facts = {"Kit": f"{work.name}, from commit {about['commit']}", **json.loads(asked.stdout)}
    report = Report(options.out.resolve(), facts, list(STAGES))
    names = options.stages or list(STAGES)
    for name in names:
        print(f"Stage {name}: {STAGES[name].__doc__}", flush=True)
        report.add(name, Stage(work, report.log, options).run(STAGES[name]))
    print(f"\n{report.markdown()}\nThe report and the whole log are in {report.folder}.")
    sys.exit(any(report.results[name]["status"] != "passed" for name in names))


if __name__ == "__main__":
    main()
