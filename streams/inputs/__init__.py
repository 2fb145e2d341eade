"""Reads logs from files or a Kafka topic, and gives their contents in order of day.

`clicks.clicks_by_day` gives decoded clicks, for a replay or training. `raw.raw_by_day` gives records, for `publish`.
Both read all the input first, in these steps:

1. `folders` lists the files, and `files` reads each in blocks of bytes, decompressed.
2. `containers` detects a file's type, and that type's reader cuts it into `Chunk`s of records. `topic` does the same
   for Kafka.
3. `logs` decodes the chunks, with `pool` for a long log, and `survey` counts what they held.
4. `spill` holds the result by day, on disk if need be, and `sorting` orders each day's clicks.

So the input need not be sorted or fit in memory, and a broken file is refused before any click is used.

This file imports nothing, because `stitch` loads `options` for its help and before it applies `--threads`.
"""
