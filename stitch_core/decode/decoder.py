"""The one way from records to clicks, for files and topics alike."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from stitch_core.decode.normalise import normalise
from stitch_core.decode.results import Decoded
from stitch_core.decode.sources import canonical


def decode(records: Sequence[bytes], placeholders: tuple[str, ...] = ()) -> Decoded:
    """Decode lines or Kafka messages. What a record gives never depends on the others.

    `placeholders` are the site's own ids that mean nobody.
    """
    columns, sources, unparsed = canonical.read(records)
    decoded = normalise(columns, sources, placeholders)
    return replace(decoded, rejects=sorted(unparsed + decoded.rejects, key=attrgetter("index")))
