"""HTTP to the gateway. A call is repeated until it has an answer, and its key keeps it from running twice."""

import asyncio
import atexit
import contextlib
import json
import os
import random
import socket
import ssl
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx2

from fumehood._errors import FumehoodError
from fumehood._loop import on_shared_loop, wait_for

_FIRST_RETRY_SECONDS = 0.025
_LONGEST_RETRY_SECONDS = 1.0
_CONNECT_SECONDS = 10.0
# How long a cancel tries to reach a gateway that is away.
_CANCEL_SECONDS = 3.0
_CHECK_GATEWAY = "Check that `fumehood serve` is running, and its address."

# A command may be silent for hours, so it takes probes to tell that from a peer that has vanished.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in [("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)]
    if hasattr(socket, name)
]

# Those in flight, which a close or an exit has to see to.
_commands: dict[asyncio.Task[object], tuple[Transport, httpx2.Request]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_commands.clear)


async def _finish_kills() -> None:
    """The caller of a cancelled command goes on at once, while the gateway is still being told."""
    if cancelled := [task for task in _commands if task.cancelling()]:
        await asyncio.wait(cancelled)


@atexit.register
def _finish_kills_at_exit() -> None:
    if _commands:
        wait_for(_finish_kills())


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: str
    input: Mapping[str, object] = field(default_factory=dict)
    body: Sequence[bytes] | None = None
    """Bytes that follow the input."""
    changes: bool = False
    key: str | None = None
    """A change that has none gets one that serves only for its own retries."""


class Transport:
    def __init__(self, url: str, token: str, ca: str | os.PathLike[str] | None, reconnect_timeout: float) -> None:
        self._url = url.rstrip("/")
        self._token = token
        self._verify = ssl.create_default_context(cafile=os.fspath(ca)) if ca else True
        self._reconnect_timeout = reconnect_timeout
        self._pools: dict[int, httpx2.AsyncHTTPTransport] = {}
        self._has_connected = False
        self._closed = False

    async def send(self, call: Call, user: str | None) -> bytes:
        # As ASCII, since a model's text may hold half of a surrogate pair.
        content = json.dumps(call.input).encode()
        headers = {"authorization": f"Bearer {self._token}"}
        if user is not None:
            headers["fumehood-user"] = quote(user, safe="")
        if call.changes:
            headers["idempotency-key"] = call.key or uuid.uuid4().hex
            if not call.key:
                headers["fumehood-transient"] = "1"
        url = f"{self._url}/v1{call.path}"
        if call.method == "GET":
            query = {name: str(value) for name, value in call.input.items()}
            request = httpx2.Request("GET", url, params=query, headers=headers)
        else:
            if call.body is not None:
                headers["fumehood-input-length"] = str(len(content))
            request = httpx2.Request(call.method, url, headers=headers, content=b"".join([content, *(call.body or [])]))
        request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
        send = self._command if call.path.endswith("/exec") else self._until_answered
        return await on_shared_loop(send(request))

    async def close(self) -> None:
        await on_shared_loop(self._close())

    async def _close(self) -> None:
        await asyncio.gather(*(self._kill(request) for owner, request in _commands.values() if owner is self))
        self._closed = True
        if pool := self._pools.pop(os.getpid(), None):
            await pool.aclose()

    @property
    def _pool(self) -> httpx2.AsyncHTTPTransport:
        """One for each process, since a forked child must not share its parent's connections."""
        if (pid := os.getpid()) not in self._pools:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)
            self._pools[pid] = httpx2.AsyncHTTPTransport(self._verify, limits=limits, socket_options=_KEEP_ALIVE)
        return self._pools[pid]

    async def _command(self, request: httpx2.Request) -> bytes:
        task = asyncio.current_task()
        assert task
        _commands[task] = self, request
        try:
            return await self._until_answered(request)
        except asyncio.CancelledError:
            await self._kill(request)
            raise
        finally:
            del _commands[task]

    async def _kill(self, request: httpx2.Request) -> None:
        """A command that has a key outlives its connection, so the gateway has to be told."""
        headers = {**request.headers, "fumehood-cancel": "1"}
        cancel = httpx2.Request("POST", request.url, headers=headers, content=request.content)
        with contextlib.suppress(FumehoodError, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._until_answered(cancel)

    async def _until_answered(self, request: httpx2.Request) -> bytes:
        outage_began: float | None = None
        delay = _FIRST_RETRY_SECONDS
        while not self._closed:
            began = time.monotonic()
            try:
                return await self._attempt(request)
            except _TryAgain as failure:
                now = time.monotonic()
                # A proxy that drops a long and silent command is no outage, however often it does so.
                if outage_began is None or (failure.was_cut and now - began > _LONGEST_RETRY_SECONDS):
                    outage_began, delay = now, _FIRST_RETRY_SECONDS
                # A wrong address shows at once.
                if not self._has_connected or now - outage_began >= self._reconnect_timeout:
                    raise failure.error from failure.__cause__
            await asyncio.sleep(delay * random.uniform(0.5, 1.5))
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        raise FumehoodError("closed", "Fumehood has been closed.", "Make a new Fumehood.")

    async def _attempt(self, request: httpx2.Request) -> bytes:
        try:
            response = await self._pool.handle_async_request(request)
        except httpx2.TransportError as cause:
            was_cut = not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise _TryAgain(self._unavailable(request, str(cause) or type(cause).__name__), was_cut=was_cut) from cause
        try:
            content = await response.aread()
        except httpx2.TransportError as cause:
            error = self._unavailable(request, "its answer was cut off")
            # That is also how the gateway says that a download failed midway, which a repeat would not mend.
            raise (error if request.method == "GET" else _TryAgain(error, was_cut=True)) from cause
        finally:
            await response.aclose()
        if response.is_success:
            self._has_connected = True
            return content
        try:
            error = FumehoodError(**json.loads(content)["error"])
        except ValueError, LookupError, TypeError:
            error = self._unavailable(request, f"something else answered with status {response.status_code}")
            if response.status_code not in {502, 503, 504}:
                raise error from None
            raise _TryAgain(error, was_cut=response.status_code == 504) from None
        self._has_connected = True
        raise _TryAgain(error, was_cut=False) if "retry-after" in response.headers else error

    def _unavailable(self, request: httpx2.Request, why: str) -> FumehoodError:
        in_doubt = self._has_connected and "idempotency-key" in request.headers
        hint = "The call may have taken effect; check before you repeat it." if in_doubt else _CHECK_GATEWAY
        return FumehoodError("gateway_unavailable", f"The gateway at {self._url} cannot be reached: {why}.", hint)


class _TryAgain(Exception):
    def __init__(self, error: FumehoodError, *, was_cut: bool) -> None:
        self.error = error
        self.was_cut = was_cut
