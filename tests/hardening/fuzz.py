"""Runs a fuzzer. Each case follows from its seed alone, and the last number printed is the seed of the one that failed.

python tests/hardening/fuzz.py ops --seconds 600
python tests/hardening/fuzz.py ops --seed 1234 --cases 1
"""

import argparse
import faulthandler
import importlib
import itertools
import math
import random
import sys
import time
import warnings

FUZZERS = ("op_files", "checkpoints", "ops")
HANG_SECONDS = 60


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fuzzer", choices=FUZZERS)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this much processor time")
    options = parser.parse_args(arguments)
    run_case = importlib.import_module(f"fuzz_{options.fuzzer}").run_case
    warnings.simplefilter("ignore")
    faulthandler.enable()
    accepted = count = 0
    for seed in itertools.islice(itertools.count(options.seed), options.cases):
        if time.process_time() > options.seconds:
            break
        sys.stdout.write(f"\r{seed}")
        sys.stdout.flush()
        if count % 20 == 0:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        accepted += run_case(random.Random(seed))
        count += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"\r{options.fuzzer}: {accepted} of {count} cases were accepted, and the rest refused")


if __name__ == "__main__":
    main()
