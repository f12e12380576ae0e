"""The other tests run on the machine's best instruction set. These cover the rest, and that loops use vectors."""

import platform
import re
import shutil
import subprocess

import pytest
import test_layer_functions
import test_op_gradients
import test_op_values
import variations
from child_process import run_python
from layer_cases import LARGE
from op_table import OPS, PUBLIC, arrays_in, report, samples

import gradsmith
from gradsmith.compiler.declaration import Kind

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
NARROWER = INSTRUCTION_SETS[: INSTRUCTION_SETS.index(gradsmith._C.instruction_set())]


def check_the_table():
    """The part of the op tests in which the width of a vector could matter."""
    problems = []
    for op in PUBLIC:
        if op.kind is Kind.VIEW or not arrays_in(samples(op)[0]):
            continue
        special = list(variations.special_values(op))
        found = [*test_op_values.compare(op, [*variations.lengths(op), *special, *variations.extreme_integers(op)])]
        if op in test_op_gradients.PUBLIC_DIFFERENTIABLE:
            cases = [special[0], variations.resized(op, samples(op)[0], {5: 37})]
            cases += [variations.in_dtype(sample, "float32") for sample in samples(op)[:2]]
            found += test_op_gradients.compare(op, cases)
        problems += [f"{op.full_name}: {problem}" for problem in found]
    report(problems)
    for name in LARGE:
        test_layer_functions.test_results_and_gradients_are_pytorchs(name)
    print(gradsmith._C.instruction_set())


@pytest.mark.parametrize("name", NARROWER)
def test_the_op_table_on_a_narrower_instruction_set(name):
    assert run_python(f"import {__name__} as tests; tests.check_the_table()", GRADSMITH_ISA=name).strip() == name


def test_an_unknown_instruction_set_is_refused_by_name():
    with pytest.raises(AssertionError, match="GRADSMITH_ISA is 'sse9'"):
        run_python("import gradsmith; gradsmith.ones(1)", GRADSMITH_ISA="sse9")


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("objdump"), reason="it reads x86-64 code")
def test_float_loops_use_whole_vectors():
    command = ["objdump", "--disassemble", "--no-show-raw-insn", "--no-addresses", gradsmith._native.__file__]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    loops = re.findall(r"^<(\w+_f(?:32|64))_(avx2|avx512)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    assert len(loops) >= 4 * sum(op.kind.is_fused for op in OPS)
    # A loop that is the same as another is compiled to a jump to it.
    wanted = {"avx2": r"%ymm|\A\s+jmp", "avx512": r"%zmm|\A\s+jmp"}
    assert [f"{name}_{isa}" for name, isa, code in loops if not re.search(wanted[isa], code)] == []
    # No instruction set has a vector fmod, and nor has glibc.
    calls = {call for _, _, code in loops for call in re.findall(r"call +<(\w+)@plt>", code)}
    assert {call for call in calls if not call.startswith(("_ZGV", "__stack_chk", "mem"))} <= {"fmod", "fmodf"}
