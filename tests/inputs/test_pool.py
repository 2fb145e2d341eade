import json
import os
from concurrent.futures import wait
from contextlib import closing

import pytest

from stitch_core.decode import Decoder
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.inputs import pool
from streams.inputs.chunks import Chunk


def chunk(number):
    click = {"timestamp": "03/02/2026 10:00", "visitor_id": f"v{number}", "ip": "94.15.3.7", "url": "/a"}
    return Chunk("log", range(2 * number, 2 * number + 2), [json.dumps(click).encode(), b"oops"])


def test_other_processes_decode_as_this_one_does_even_when_the_decoder_changes(monkeypatch):
    monkeypatch.setattr(pool, "CHUNKS_ALONE", 1)
    decoders, results = [Decoder(InputSettings(date_order=order)) for order in ("dmy", "mdy")], []

    def chunks():
        yield chunk(0)
        wait(processes._starts)
        yield from map(chunk, range(1, 30))

    with closing(pool.DecodingPool(cores=2)) as processes:
        for given, decoded in processes.decode(chunks(), lambda: decoders[len(results) >= 10]):
            expected = chunk(len(results)).decode(decoders[len(results) >= 10])
            assert given == chunk(len(results))
            assert decoded.clicks.rows.tolist() == expected.clicks.rows.tolist()
            assert (decoded.rejects, decoded.raw_fields.ip) == (expected.rejects, ["94.15.3.7"])
            results.append(decoded)
    assert len(results) == 30
    from_elsewhere = [not decoded.raw_fields.url for decoded in results]
    assert from_elsewhere[1] and from_elsewhere[-1]


def test_a_killed_process_is_an_error_with_a_fix(monkeypatch):
    monkeypatch.setattr(pool, "CHUNKS_ALONE", 1)
    decoder = Decoder(InputSettings())

    def chunks():
        yield chunk(0)
        wait(processes._starts)
        wait([processes._processes.submit(os._exit, 1)])
        yield chunk(1)

    with closing(pool.DecodingPool(cores=2)) as processes, pytest.raises(StitchError, match="--threads 1"):
        list(processes.decode(chunks(), lambda: decoder))
