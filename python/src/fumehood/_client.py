import copy
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack
from urllib.parse import quote

from fumehood._errors import FumehoodError
from fumehood._loop import blocking
from fumehood._transport import Call, Transport
from fumehood._types import ExecResult, SandboxOptions


class Fumehood:
    """A client of a gateway. Each method has an asynchronous twin whose name starts with `a`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        user: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        reconnect_timeout: float = 300,
    ) -> None:
        """Nothing is sent until the first call.

        Args:
            url: The gateway. The default is FUMEHOOD_URL, or else its default port on this machine.
            token: The default is FUMEHOOD_TOKEN.
            user: With a tenant's service token, the user to act for. The default is FUMEHOOD_USER.
            ca: A file with the certificate of the CA that signed the gateway's.
            reconnect_timeout: How many seconds calls wait for a gateway that has gone away.
        """
        url = url or os.environ.get("FUMEHOOD_URL") or "http://127.0.0.1:7411"
        token = (os.environ.get("FUMEHOOD_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/[^\s?#]*)?", url):
            raise FumehoodError("invalid_input", "The gateway's url is invalid.", "Write it like http://127.0.0.1:7411")
        if not re.fullmatch(r"[!-~]+", token):
            hint = "Pass token, or set FUMEHOOD_TOKEN, as `fumehood token create` prints it."
            raise FumehoodError("unauthorized", "There is no valid token for the gateway.", hint)
        self._transport = Transport(url, token, ca, reconnect_timeout)
        self._user = (os.environ.get("FUMEHOOD_USER") or None) if user is None else user

    def for_user(self, user: str) -> Self:
        """The same connections, acting for one of the tenant's users."""
        hood = copy.copy(self)
        # An absent user must not quietly become the tenant itself.
        hood._user = user or ""
        return hood

    async def asandbox(self, name: str | None = None, **options: Unpack[SandboxOptions]) -> Sandbox:
        """Gets the sandbox of this name, or creates it. Named or not, it lasts until it is destroyed."""
        spec: dict[str, Any] = {key: value for key, value in {"name": name, **options}.items() if value is not None}
        if "allow" in spec:
            spec["network"] = {"allow": spec.pop("allow")}
        if "env" in spec:
            spec["env"] = dict(spec["env"])
        if "limits" in spec:
            spec["limits"] = {limit.replace("_mb", "Mb"): value for limit, value in spec["limits"].items()}
        info = await self._json(Call("POST", "/sandboxes", spec))
        return Sandbox(self, info["id"], info["name"], info["workdir"])

    async def aclose(self) -> None:
        """Kills the commands in flight, and closes the connections. The sandboxes stay."""
        await self._transport.close()

    sandbox = blocking(asandbox)
    close = blocking(aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _bytes(self, call: Call) -> bytes:
        return await self._transport.send(call, self._user)

    async def _json(self, call: Call) -> dict[str, Any]:
        try:
            return dict(json.loads(await self._bytes(call)))
        except json.JSONDecodeError as cause:
            raise FumehoodError("gateway_unavailable", "The answer is not a gateway's.", "Check the url.") from cause


class Sandbox:
    """Durable files, and a container whenever a call needs one. A `with` block destroys it at its end."""

    def __init__(self, hood: Fumehood, id: str, name: str | None, workdir: str) -> None:
        self.hood = hood
        self.id = id
        self.name = name
        self.workdir = workdir
        self._path = f"/sandboxes/{quote(id, safe='')}"

    async def aexec(
        self,
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        timeout: float | None = None,  # noqa: ASYNC109 - the gateway keeps it, and it gives a result
        merge_output: bool = False,
        idempotency_key: str | None = None,
    ) -> ExecResult:
        """Runs a command in a fresh bash. However it ends, that is a result. Cancelling the call kills it."""
        given = {
            "command": command,
            "cwd": cwd,
            "env": None if env is None else dict(env),
            "timeoutMs": None if timeout is None else timeout * 1000,
            "mergeOutput": merge_output,
        }
        fields = {name: value for name, value in given.items() if value is not None}
        body = None if stdin is None else [_as_bytes(stdin)]
        run = await self._change("exec", fields, body, idempotency_key)
        return ExecResult(
            exit_code=run["exitCode"],
            stdout=run["stdout"],
            stderr=run["stderr"],
            truncated=run["truncated"],
            duration_ms=run["durationMs"],
            ending=run["ending"],
            notice=run.get("notice"),
        )

    async def aread(self, path: str) -> bytes:
        """The whole file, of up to 256 MiB. A relative path starts at the workdir."""
        query = {"path": path, "maxBytes": 256 * 2**20}
        return await self.hood._bytes(Call("GET", f"{self._path}/files/read", query))

    async def awrite(self, files: Mapping[str, str | bytes]) -> None:
        """Creates or replaces files, by path, in one call. It raises the first failure; the rest are written."""
        if failures := await self._write_many([(path, _as_bytes(content)) for path, content in files.items()]):
            raise failures[min(failures)]

    async def adestroy(self) -> None:
        """Removes the container and the files. Doing so twice is no error."""
        try:
            await self.hood._json(Call("DELETE", self._path))
        except FumehoodError as error:
            if error.code != "sandbox_not_found":
                raise

    exec = blocking(aexec)
    read = blocking(aread)
    write = blocking(awrite)
    destroy = blocking(adestroy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.adestroy()

    async def _info(self) -> dict[str, Any]:
        return await self.hood._json(Call("GET", self._path))

    async def _ask(self, route: str, fields: Mapping[str, object]) -> dict[str, Any]:
        return await self.hood._json(Call("POST", f"{self._path}/{route}", fields))

    async def _change(
        self, route: str, fields: Mapping[str, object], body: Sequence[bytes] | None = None, key: str | None = None
    ) -> dict[str, Any]:
        return await self.hood._json(Call("POST", f"{self._path}/{route}", fields, body, changes=True, key=key))

    async def _write_many(self, files: Sequence[tuple[str, bytes]], key: str | None = None) -> dict[int, FumehoodError]:
        """Returns the failures, by index."""
        sizes = [{"path": path, "size": len(content)} for path, content in files]
        answer = await self._change("files/writeMany", {"files": sizes}, [content for _, content in files], key)
        return {failure["index"]: FumehoodError(**failure["error"]) for failure in answer["failures"]}


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
