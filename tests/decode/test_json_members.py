import json

from hypothesis import given, settings
from hypothesis import strategies as st

from stitch_core.decode.json_members import MemberReader
from stitch_core.decode.json_records import DOCUMENTS
from stitch_core.decode.records import Records
from stitch_core.decode.text_column import TextColumn

READER = MemberReader({"a": object, "bb": object}, required=("a",))


def test_plain_texts_stay_in_their_records_and_other_values_are_parsed():
    lines = [
        b'{"a":"x","bb":1.50,"c":{"a":[1,"]"]}}',
        b'{"bb":2}',
        b'{ "a" : "\xc3\xa9" }',
        b'{"a":"x"',
        b'{"a":null }',
    ]
    columns, found, lacking, unsure = READER.read(Records.of(lines))
    assert isinstance(columns["a"], TextColumn)
    assert columns == {"a": ["x", "é"], "bb": ["1.50", None]}
    assert (found.tolist(), lacking.tolist(), unsure.tolist()) == ([0, 2], [1, 4], [3])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('a"\\/é\n{[,', max_size=12),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ac"), inner),
    max_leaves=3,
)


@st.composite
def lines(draw):
    """An object whose members may repeat, with some of its bytes changed."""
    members = draw(st.lists(st.tuples(st.sampled_from(["a", "a", "bb", "c"]), VALUES), max_size=4))
    space, in_ascii = draw(st.sampled_from(["", " "])), draw(st.booleans())
    written = (f'"{name}":{space}{json.dumps(value, ensure_ascii=in_ascii)}{space}' for name, value in members)
    line = bytearray(("{" + ",".join(written) + "}").encode())
    if draw(st.booleans()):
        at = draw(st.integers(0, len(line)))
        line[at : at + draw(st.integers(0, 1))] = draw(
            st.sampled_from([b"", *(bytes([b]) for b in b'"\\,:{}[] 1\xff\t')])
        )
    return bytes(line)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(lines(), max_size=3))
def test_what_is_found_is_what_the_whole_parser_reads(records):
    columns, found, lacking, unsure = READER.read(Records.of(records))
    documents, parsed, _ = DOCUMENTS.parse(records)
    expected = dict(zip(parsed.tolist(), documents, strict=True))
    assert sorted([*found, *lacking, *unsure]) == list(range(len(records)))
    for name, column in columns.items():
        assert list(column) == [expected[record].get(name) for record in found]
    assert all(expected.get(record, {}).get("a") is None for record in lacking)
