import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.decode.grid import Grid
from stitch_core.decode.records import Records
from stitch_core.decode.spans import Escape

WIDTH = 3


def cells_by_record(lines, separator, escape):
    grid = Grid(Records.of([line.encode() for line in lines]), separator, WIDTH, escape)
    return dict(zip(grid.rows.tolist(), map(list, zip(*map(grid.column, range(WIDTH)), strict=True)), strict=True))


def written(cells):
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(cells)
    return text.getvalue()


def rows_of(alphabet):
    return st.lists(st.lists(st.text(alphabet, max_size=4), min_size=WIDTH, max_size=WIDTH), max_size=4)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(rows_of('a", é'), st.lists(st.text('a",, é', max_size=8), max_size=20))
def test_a_row_is_what_the_csv_module_reads_or_is_left_to_it(rows, noise):
    lines = [*map(written, rows), *noise]
    found = cells_by_record(lines, ",", Escape.QUOTES)
    assert {at for at, row in enumerate(rows) if "a" in "".join(row)} <= found.keys()
    for at, cells in found.items():
        expected = next(csv.reader([lines[at]], skipinitialspace=True, strict=True))
        assert list(map(str.strip, cells)) == list(map(str.strip, expected))


@settings(derandomize=True, deadline=None)
@given(rows_of('a"\\\t\né'))
def test_backslashes_escape_tabs_line_ends_and_themselves(rows):
    rows = [["a" + first, *rest] for first, *rest in rows]
    escapes = {ord(special): "\\" + special for special in "\\\t\n"}
    lines = ["\t".join(cell.translate(escapes) for cell in row) for row in rows]
    broken = [line + tail for line in lines for tail in ("\\", "\t")]
    assert cells_by_record(lines + broken, "\t", Escape.BACKSLASHES) == dict(enumerate(rows))
