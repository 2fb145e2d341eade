"""Serves the API on its own thread and event loop, so that no lookup queues behind a chunk of clicks."""

import asyncio
import errno
import logging
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from stitch_core.errors import StitchError
from streams.api.app import is_loopback
from streams.api.options import Address, HttpOptions

# A lookup takes the GIL a few times. By default it would wait 5 ms for a stage's thread each time.
SWITCH_INTERVAL_S = 0.0002
_log = logging.getLogger(__name__)


class _RedactingFilter(logging.Filter):
    """Reduces aiohttp's log lines to the type of the error.

    aiohttp would log the client's address and quote a malformed request, which can hold a login.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.exc_info and record.exc_info[0]
        record.msg, record.args, record.exc_info = f"A request failed: {kind and kind.__name__}.", (), None
        return True


_log.addFilter(_RedactingFilter())


def listen(options: HttpOptions) -> socket.socket:
    """Open the API's socket. If the default port is taken, as by another worker on this machine, use a free one."""
    address = options.address
    if not options.token and not is_loopback(address.host):
        raise StitchError(f"--http {address} would show identities to the network. Set STITCH_TOKEN, or use 127.0.0.1.")
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and address == HttpOptions().address:
            return listen(HttpOptions(Address(address.host, 0), options.token))
        raise StitchError(f"--http {address} cannot be used: {error.strerror}. Choose another.") from None


@asynccontextmanager
async def serving(
    app: web.Application, listener: socket.socket, background: Callable[[], Awaitable[object]]
) -> AsyncIterator[asyncio.Future[None]]:
    """Serve `app` for the length of the `with` block.

    `background` runs on the server's event loop, so it never changes data in the middle of an answer. The yielded
    future finishes early if the server or `background` fails.
    """
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    stop: Future[None] = Future()
    with ThreadPoolExecutor(1, "api") as thread:
        served = asyncio.wrap_future(thread.submit(asyncio.run, _serve(app, listener, background, stop)))
        try:
            yield served
        finally:
            stop.set_result(None)
            await served


async def _serve(
    app: web.Application, listener: socket.socket, background: Callable[[], Awaitable[object]], stop: Future[None]
) -> None:
    runner = web.AppRunner(app, access_log=None, logger=_log, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ends: list[asyncio.Future[Any]] = [asyncio.wrap_future(stop), asyncio.ensure_future(background())]
        (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
    finally:
        await runner.cleanup()
