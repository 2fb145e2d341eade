"""Serves the API from a thread and a loop of its own, so that no lookup queues behind a chunk of clicks."""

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

# A lookup needs the interpreter a few times, and would wait 5 ms for a stage's thread each time.
SWITCH_INTERVAL_S = 0.0002
_log = logging.getLogger(__name__)


class _Discreet(logging.Filter):
    """aiohttp would name the client's address, and quote a malformed request, which can hold a login."""

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.exc_info and record.exc_info[0]
        record.msg, record.args, record.exc_info = f"A request failed: {kind and kind.__name__}.", (), None
        return True


_log.addFilter(_Discreet())


def listen(options: HttpOptions) -> socket.socket:
    """Where the default port is taken, as by another worker on this machine, a free one stands in."""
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
    app: web.Application, listener: socket.socket, beside: Callable[[], Awaitable[object]]
) -> AsyncIterator[asyncio.Future[None]]:
    """`beside` runs on the server's loop, and so never during an answer. The future ends if either fails."""
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    stop: Future[None] = Future()
    with ThreadPoolExecutor(1, "api") as thread:
        served = asyncio.wrap_future(thread.submit(asyncio.run, _serve(app, listener, beside, stop)))
        try:
            yield served
        finally:
            stop.set_result(None)
            await served


async def _serve(
    app: web.Application, listener: socket.socket, beside: Callable[[], Awaitable[object]], stop: Future[None]
) -> None:
    runner = web.AppRunner(app, access_log=None, logger=_log, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ends: list[asyncio.Future[Any]] = [asyncio.wrap_future(stop), asyncio.ensure_future(beside())]
        (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
    finally:
        await runner.cleanup()
