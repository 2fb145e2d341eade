"""Which source a record is from, and where its fields are, given --format and --map."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stitch_core.decode.record_table import ANY_KEY, Header, RecordTable, Values, fold, heads
from stitch_core.decode.results import MAPPED
from stitch_core.decode.source import Fields, LineFormat, Source
from stitch_core.decode.sources import SOURCES, canonical
from stitch_core.errors import StitchError
from stitch_core.settings import CLICK_FIELDS, InputSettings

# A container is known by its bytes, so naming one chooses nothing.
_ANY_SOURCE = ("auto", "json", "jsonl", "csv", "tsv", "parquet")
# As a path of --map, it leaves a field unread.
NOWHERE = "-"


@dataclass(frozen=True)
class Binding:
    """A source's field map over one set of names, with the user's own on top."""

    source: Source
    header: Header
    mapped: dict[str, list[str]]
    settings: InputSettings

    @property
    def paths(self) -> dict[str, list[str]]:
        """Any source may also carry a canonical field under its canonical name."""
        own = {name: paths.split() for name, paths in self.source.paths.items()}
        return own | {name: [*dict.fromkeys([*own.get(name, ()), name])] for name in CLICK_FIELDS} | self.mapped

    def names(self, fields: Iterable[str] = ()) -> set[str]:
        """The names that are read, for these fields or for all."""
        by_field = self.paths
        paths = [path for name in fields or by_field for path in by_field[name]]
        flattened = {name for path in paths if path.endswith(ANY_KEY) for name in self.header.keys_under(path).values()}
        return flattened | {steps[0] for steps in map(self.header.find, paths) if steps}

    def read(self, table: RecordTable, positions: Sequence[int]) -> Fields:
        values = Values(table, self.header)
        fields = Fields({name: values.first_of(paths) for name, paths in self.paths.items()}, positions, self.settings)
        mapped = {name: fields[name] for name in self.mapped}
        self.source.refine(fields)
        for name, column in mapped.items():
            fields.seen[MAPPED + name] = sum(value not in (None, "") for value in column)
            # A source may still make a visitor of its own, since a click needs one.
            made = fields[name] if self.mapped[name] or name == "visitor_id" else column
            fields[name] = [own if value is None else value for value, own in zip(column, made, strict=True)]
        self.source.vet(fields)
        return fields


class FieldMap:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._mapped: dict[str, list[str]] = {}
        for name, path in settings.field_map:
            self._mapped.setdefault(name, []).extend([] if path == NOWHERE else [path])
        self._sources = _chosen(settings.source)
        self._fallback = self._sources[0]
        paths = [
            path
            for source in self._sources
            for text in (*source.marks, *source.paths.values())
            for path in text.split()
        ]
        paths += [*CLICK_FIELDS, canonical.CONVERTED, *(path for _, path in settings.field_map)]
        self._read = {fold(head) for path in paths for head in heads(path)}
        self._read_below = tuple(fold(path) for path in paths if path.endswith(ANY_KEY))

    @property
    def takes_canonical_as_it_is(self) -> bool:
        return self._fallback is canonical.SOURCE and not self._mapped

    @property
    def line_formats(self) -> list[LineFormat]:
        return [source.line for source in self._sources if source.line]

    def is_read(self, name: str) -> bool:
        return fold(name) in self._read or fold(name).startswith(self._read_below)

    def bind(self, names: Sequence[str]) -> Binding:
        header = Header(names)
        if canonical.CONVERTED in names:
            return Binding(canonical.SOURCE, header, {}, self._settings)
        marked = (one for one in self._sources if any(all(map(header.find, mark.split())) for mark in one.marks))
        return Binding(next(marked, self._fallback), header, self._mapped, self._settings)


def _chosen(name: str) -> Sequence[Source]:
    if name in _ANY_SOURCE:
        return SOURCES
    if named := [source for source in SOURCES if name in source.names]:
        return named
    known = ", ".join(name for source in SOURCES for name in source.names)
    raise StitchError(f"--format is {name!r}, but must be one of auto, {known}. For anything else, use --map.")
