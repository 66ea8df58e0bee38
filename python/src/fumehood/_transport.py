"""HTTP to the gateway. A call is repeated until it has an answer, and its key keeps it from running twice."""

import asyncio
import atexit
import contextlib
import io
import json
import os
import random
import socket
import ssl
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from fumehood._errors import FumehoodError
from fumehood._loop import on_shared_loop, wait_for

_FIRST_RETRY_SECONDS = 0.025
_LONGEST_RETRY_SECONDS = 1.0
_CONNECT_SECONDS = 10.0
# How long a cancel tries to reach a gateway that is away.
_CANCEL_SECONDS = 3.0
# aiohttp wants a larger body as a stream, which costs a small one time.
_STREAMED_BYTES = 2**19
_CHECK_GATEWAY = "Check that `fumehood serve` is running, and its address."

# A command may be silent for hours, so it takes probes to tell that from a peer that has vanished.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in [("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)]
    if hasattr(socket, name)
]

# Those in flight, which a close or an exit has to see to.
_commands: dict[asyncio.Task[object], tuple[Transport, _Request]] = {}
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


@dataclass(frozen=True, slots=True)
class _Request:
    method: str
    url: URL
    headers: Mapping[str, str]
    content: bytes | None


def _probed_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    for option in _KEEP_ALIVE:
        made.setsockopt(*option)
    return made


def _trusting(ca: str | os.PathLike[str]) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca)
    except OSError as cause:
        reason = f"The CA in {ca} could not be read: {cause.strerror}."
        raise FumehoodError("invalid_input", reason, "Name a PEM file that holds its certificate.") from cause


class Transport:
    def __init__(self, url: str, token: str, ca: str | os.PathLike[str] | None, reconnect_timeout: float) -> None:
        self._url = url.rstrip("/")
        self._token = token
        self._verify = _trusting(ca) if ca else True
        self._reconnect_timeout = reconnect_timeout
        self._sessions: dict[int, aiohttp.ClientSession] = {}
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
            request = _Request("GET", URL(f"{url}?{urlencode(call.input)}", encoded=True), headers, None)
        else:
            if call.body is not None:
                headers["fumehood-input-length"] = str(len(content))
            request = _Request(call.method, URL(url, encoded=True), headers, b"".join([content, *(call.body or [])]))
        send = self._command if call.path.endswith("/exec") else self._until_answered
        return await on_shared_loop(send(request))

    async def close(self) -> None:
        await on_shared_loop(self._close())

    async def _close(self) -> None:
        await asyncio.gather(*(self._kill(request) for owner, request in _commands.values() if owner is self))
        self._closed = True
        if session := self._sessions.pop(os.getpid(), None):
            await session.close()

    @property
    def _session(self) -> aiohttp.ClientSession:
        """One for each process, since a forked child must not share its parent's connections."""
        if (pid := os.getpid()) not in self._sessions:
            self._sessions[pid] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    ssl=self._verify, limit=0, keepalive_timeout=30, socket_factory=_probed_socket
                ),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[pid]

    async def _command(self, request: _Request) -> bytes:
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

    async def _kill(self, request: _Request) -> None:
        """A command that has a key outlives its connection, so the gateway has to be told."""
        cancel = replace(request, headers={**request.headers, "fumehood-cancel": "1"})
        with contextlib.suppress(FumehoodError, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._until_answered(cancel)

    async def _until_answered(self, request: _Request) -> bytes:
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

    async def _attempt(self, request: _Request) -> bytes:
        body = request.content
        data = io.BytesIO(body) if body and len(body) > _STREAMED_BYTES else body
        try:
            response = await self._session.request(
                request.method, request.url, headers=request.headers, data=data, allow_redirects=False
            )
        except aiohttp.ClientConnectorCertificateError as cause:
            error = self._unavailable(request, str(cause.certificate_error), "Trust its CA with ca.")
            raise _TryAgain(error, was_cut=False) from cause
        except aiohttp.ClientError as cause:
            was_cut = not isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise _TryAgain(self._unavailable(request, str(cause) or type(cause).__name__), was_cut=was_cut) from cause
        try:
            content = await response.read()
        except aiohttp.ClientError as cause:
            error = self._unavailable(request, "its answer was cut off")
            # That is also how the gateway says that a download failed midway, which a repeat would not mend.
            raise (error if request.method == "GET" else _TryAgain(error, was_cut=True)) from cause
        if response.status // 100 == 2:
            self._has_connected = True
            return content
        try:
            error = FumehoodError(**json.loads(content)["error"])
        except ValueError, LookupError, TypeError:
            error = self._unavailable(request, f"something else answered with status {response.status}")
            if response.status not in {502, 503, 504}:
                raise error from None
            raise _TryAgain(error, was_cut=response.status == 504) from None
        self._has_connected = True
        raise _TryAgain(error, was_cut=False) if "retry-after" in response.headers else error

    def _unavailable(self, request: _Request, why: str, remedy: str = _CHECK_GATEWAY) -> FumehoodError:
        in_doubt = self._has_connected and "idempotency-key" in request.headers
        hint = "The call may have taken effect; check before you repeat it." if in_doubt else remedy
        return FumehoodError("gateway_unavailable", f"The gateway at {self._url} cannot be reached: {why}.", hint)


class _TryAgain(Exception):
    def __init__(self, error: FumehoodError, *, was_cut: bool) -> None:
        self.error = error
        self.was_cut = was_cut
