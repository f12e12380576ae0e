"""The samples of PyTorch's op tests, in the 16-bit, narrow and complex dtypes, and under vmap."""

import op_db_forms
import pytest
from op_db_exceptions import OTHERWISE_IN_FORM
from op_table import report

SAMPLES_OF_EACH_OP = 6


@pytest.mark.xdist_group("op_db")
@pytest.mark.parametrize("form", op_db_forms.FORMS)
def test_no_entry_is_wrong_and_few_raise(form):
    verdicts = op_db_forms.verdicts(form, SAMPLES_OF_EACH_OP)
    excused = tuple(f"{name}." for name in OTHERWISE_IN_FORM[form])
    report(
        f"{name}: {each.wrong[0]}"
        for name, each in verdicts.items()
        if each.wrong and not f"{name}.".startswith(excused)
    )
    assert len(verdicts) > 300
    assert sum(each.agrees for each in verdicts.values()) >= 0.95 * len(verdicts)
