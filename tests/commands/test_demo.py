import re
from pathlib import Path

from tests.support import results


def test_the_demo_needs_no_input_and_most_of_its_guesses_are_right(stitch):
    outcome = stitch("demo", "--out", "kept")
    assert outcome.code == 0
    assert int(re.search(r"(\d+)% are right", outcome.out)[1]) >= 80
    assert any(row.inferred_user_id for row in results.checked_table(Path("kept")).values())
