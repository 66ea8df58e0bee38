"""The Python half of test/bench/python.ts. For each line of stdin it times one call on one side, and checks it."""

import asyncio
import io
import json
import secrets
import struct
import sys
import tarfile
import time
from collections.abc import Callable
from typing import Any, override

import httpx2
from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    SandboxBackendProtocol,
)
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.callbacks import CallbackManager
from langchain_core.runnables.config import var_child_runnable_config

from fumehood import Fumehood, SandboxBackend


class DockerExecSandbox(BaseSandbox):
    """The usual way to put deepagents on Docker, done as well as it can be: the engine's API directly, and no CLI."""

    def __init__(self, socket: str, container: str) -> None:
        self.engine = httpx2.Client(transport=httpx2.HTTPTransport(uds=socket), base_url="http://engine", timeout=60)
        self.container = container

    @property
    @override
    def id(self) -> str:
        return self.container

    @override
    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        spec = {"Cmd": ["bash", "-c", command], "AttachStdout": True, "AttachStderr": True}
        job = self.engine.post(f"/containers/{self.id}/exec", json=spec).json()["Id"]
        frames, output = io.BytesIO(self.engine.post(f"/exec/{job}/start", json={}).content), b""
        while header := frames.read(8):
            output += frames.read(*struct.unpack(">4xI", header))
        return ExecuteResponse(output.decode(), self.engine.get(f"/exec/{job}/json").json()["ExitCode"])

    @override
    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path, content in files:
                entry = tarfile.TarInfo(path.removeprefix("/workspace/"))
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        self.engine.put(f"/containers/{self.id}/archive?path=/workspace", content=archive.getvalue()).raise_for_status()
        return [FileUploadResponse(path) for path, _ in files]

    @override
    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        def download(path: str) -> FileDownloadResponse:
            archive = self.engine.get(f"/containers/{self.id}/archive", params={"path": path}).content
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                file = tar.extractfile(tar.getmembers()[0])
                return FileDownloadResponse(path, file.read() if file else None)

        return [download(path) for path in paths]


async def one_round(backend: SandboxBackendProtocol, method: str) -> float:
    """`method` is a name like `read` or `aread`. Returns milliseconds."""
    folder = f"/workspace/{secrets.token_hex()}"
    path, lines = f"{folder}/a.py", [secrets.token_hex(24) for _ in range(50)]
    text = "\n".join(lines)

    def holds(expected: str) -> bool:
        return backend.download_files([path])[0].content == expected.encode()

    rounds: dict[str, tuple[list[str], list[str], Callable[[Any], bool]]] = {
        "execute": ([], [f"echo {lines[0]}"], lambda run: (run.output, run.exit_code) == (f"{lines[0]}\n", 0)),
        "read": ([path], [path], lambda page: page.file_data["content"] == text),
        "ls": ([f"{folder}/{index}.py" for index in range(20)], [folder], lambda listed: len(listed.entries) == 20),
        "write": ([], [path, text], lambda _: holds(text)),
        "edit": ([path], [path, lines[10], "changed"], lambda _: holds(text.replace(lines[10], "changed"))),
    }
    files, arguments, is_right = rounds[method.removeprefix("a")]
    if files:
        backend.upload_files([(file, text.encode()) for file in files])

    # As a tool call of its own, so that it has a journal key.
    with var_child_runnable_config.set({"metadata": {"lc_tool_call_id": folder}, "callbacks": CallbackManager([])}):
        start = time.perf_counter()
        result = getattr(backend, method)(*arguments)
        result = await result if method.startswith("a") else result
        seconds = time.perf_counter() - start
    assert is_right(result), result
    return seconds * 1000


if __name__ == "__main__":
    sides = {"ours": SandboxBackend(Fumehood(), name="bench"), "theirs": DockerExecSandbox(*sys.argv[1:])}
    sides["ours"].execute("sleep 1")
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            side, method = json.loads(line)
            print(runner.run(one_round(sides[side], method)), flush=True)
