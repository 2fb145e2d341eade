"""Decodes a long log in other processes. Threads would not help, since parsing holds the GIL."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import replace
from functools import lru_cache

from stitch_core.decode import Decoded, Decoder
from stitch_core.errors import StitchError
from stitch_core.settings import InputSettings
from streams.inputs.chunks import Chunk
from streams.inputs.decoders import open_decoder

CHUNKS_ALONE = 64  # a shorter log is read before other processes could start
_MOST_PROCESSES = 4  # the one process that reads the file cannot keep more busy


class DecodingPool:
    """Decodes chunks in this process at first, and in a pool of processes once the input proves long.

    Results are the same either way, except that those from the pool keep only the `ip` columns of `raw_parts`.
    """

    def __init__(self, cores: int) -> None:
        self._size, self._chunks = min(cores, _MOST_PROCESSES), 0
        self._processes: Executor | None = None
        self._starts: list[Future[Decoded]] = []

    def close(self) -> None:
        if self._processes:
            self._processes.shutdown()

    def decode(self, chunks: Iterable[Chunk], decoder: Callable[[], Decoder]) -> Iterator[tuple[Chunk, Decoded]]:
        """Each chunk with its result, in order.

        `decoder` returns the current decoder, which the caller may replace between chunks. A chunk that was sent to the
        pool under an earlier decoder is decoded again.
        """
        waiting: deque[tuple[Chunk, Decoder, Future[Decoded] | None]] = deque()

        def finished() -> tuple[Chunk, Decoded]:
            chunk, used, result = waiting.popleft()
            return chunk, result.result() if result and used is decoder() else chunk.decode(decoder())

        try:
            for chunk in chunks:
                waiting.append((chunk, decoder(), self._submit(chunk, decoder().settings)))
                while waiting and (waiting[0][2] is None or len(waiting) > 3 * self._size):
                    yield finished()
            while waiting:
                yield finished()
        except BrokenExecutor:
            raise StitchError(
                "a process that decodes the log was killed, perhaps for want of memory. "
                "Add --threads 1 to use only one."
            ) from None

    def _submit(self, chunk: Chunk, settings: InputSettings) -> Future[Decoded] | None:
        if chunk.table is not None or self._size < 2:  # a table's columns are made on demand, and cannot be sent
            return None
        self._chunks += 1
        if self._chunks == CHUNKS_ALONE:
            # The standard library's processes would each run the caller's main script again.
            from loky import ProcessPoolExecutor

            self._processes = ProcessPoolExecutor(self._size, initializer=_init_process, initargs=(os.getpid(),))
            self._starts = [self._processes.submit(_decode, chunk, settings) for _ in range(self._size)]
        if self._processes and any(start.done() for start in self._starts):
            return self._processes.submit(_decode, chunk, settings)
        return None


def _init_process(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if the parent is killed, so that no process is left behind."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    gc.freeze()


_decoder = lru_cache(maxsize=2)(open_decoder)


def _decode(chunk: Chunk, settings: InputSettings) -> Decoded:
    decoded = chunk.decode(_decoder(settings))
    only_ips = [(sources, replace(raw.take(sources[:0]), ip=raw.ip)) for sources, raw in decoded.raw_parts]
    return replace(decoded, raw_parts=only_ips)
