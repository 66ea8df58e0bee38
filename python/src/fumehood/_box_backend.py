import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import override

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)
from langchain_core.runnables import RunnableConfig

from fumehood._client import Sandbox
from fumehood._errors import FumehoodError
from fumehood._loop import blocking
from fumehood._run import current_config, idempotency_key
from fumehood._sandboxes import Sandboxes

type ErrorHandler = Callable[[FumehoodError, RunnableConfig], object]

_INFRASTRUCTURE = re.compile(
    r"(engine|image|storage|sandbox|gateway|quota)_|files_lost|closed|failed|forbidden|unauthorized"
)
# deepagents acts on these words. For any other failure of a transfer it gets the whole message.
_TRANSFER_ERRORS = {"file_not_found", "permission_denied", "is_directory"}
_PARALLEL_DOWNLOADS = 16


def log_error(error: FumehoodError, _config: RunnableConfig) -> None:
    logging.getLogger("fumehood").warning("%s: %s", error.code, error)


@dataclass(frozen=True, eq=False)
class BoxBackend(SandboxBackendProtocol):
    """Passes each of deepagents' calls to the gateway. An exception would end the run, so a failure is a result."""

    sandboxes: Sandboxes
    timeout: float | None
    overwrite: bool
    shell_glob: bool
    on_infrastructure_error: ErrorHandler
    root: str = ""
    """The route that a composite has stripped from the paths."""

    @override
    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        key = idempotency_key(current_config(), "execute", [command, timeout])
        # A model's 0 asks for no limit, which is not the model's to lift.
        seconds = timeout or self.timeout
        run = await self._settle(
            lambda box: box.aexec(command, timeout=seconds, merge_output=True, idempotency_key=key)
        )
        if isinstance(run, FumehoodError):
            return ExecuteResponse(f"Error: {run}")
        notice = f"\n[{run.notice}]" if run.notice else ""
        return ExecuteResponse(run.stdout + run.stderr + notice, run.exit_code, run.truncated)

    @override
    async def als(self, path: str) -> LsResult:
        return await self._call(LsResult, "ls", path=path)

    @override
    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return await self._call(ReadResult, "read", path=file_path, offset=offset, limit=limit)

    @override
    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._call(WriteResult, "write", path=file_path, content=content, overwrite=self.overwrite)

    @override
    async def aedit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return await self._call(
            EditResult, "edit", path=file_path, old_string=old_string, new_string=new_string, replace_all=replace_all
        )

    @override
    async def adelete(self, file_path: str) -> DeleteResult:
        return await self._call(DeleteResult, "delete", path=file_path)

    @override
    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await self._call(GlobResult, "glob", path=path, pattern=pattern, shell=self.shell_glob)

    @override
    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        return await self._call(
            GrepResult, "grep", path=path, pattern=pattern, glob=glob, max_count=max_count, ignore_case=ignore_case
        )

    @override
    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = [FileUploadResponse(path, None if path.startswith("/") else "invalid_path") for path, _ in files]
        valid = [index for index, response in enumerate(responses) if not response.error]
        batch = [(self.root + files[index][0], files[index][1]) for index in valid]
        key = idempotency_key(current_config(), "upload", [(path, len(content)) for path, content in batch])
        failures = await self._settle(lambda box: box._write_many(batch, key)) if batch else {}
        for position, index in enumerate(valid):
            if error := failures if isinstance(failures, FumehoodError) else failures.get(position):
                responses[index].error = _transfer_error(error)
        return responses

    @override
    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        slots = asyncio.Semaphore(_PARALLEL_DOWNLOADS)

        async def download(path: str) -> FileDownloadResponse:
            if not path.startswith("/"):
                return FileDownloadResponse(path, error="invalid_path")
            async with slots:
                content = await self._settle(lambda box: box.aread(self.root + path))
            if isinstance(content, FumehoodError):
                return FileDownloadResponse(path, error=_transfer_error(content))
            return FileDownloadResponse(path, content)

        return await asyncio.gather(*map(download, paths))

    execute = blocking(aexecute)
    ls = blocking(als)
    read = blocking(aread)
    write = blocking(awrite)
    edit = blocking(aedit)
    delete = blocking(adelete)
    glob = blocking(aglob)
    grep = blocking(agrep)
    upload_files = blocking(aupload_files)
    download_files = blocking(adownload_files)

    async def _call[Result](self, result: Callable[..., Result], method: str, **arguments: object) -> Result:
        changes = method in {"write", "edit", "delete"}
        key = idempotency_key(current_config(), method, [self.root, arguments]) if changes else None

        async def call(box: Sandbox) -> Result:
            route, fields = f"python/{method}", {"workdir": box.workdir, "root": self.root, **arguments}
            return result(**await (box._change(route, fields, key=key) if changes else box._ask(route, fields)))

        answer = await self._settle(call)
        return result(error=str(answer)) if isinstance(answer, FumehoodError) else answer

    async def _settle[T](self, work: Callable[[Sandbox], Awaitable[T]]) -> T | FumehoodError:
        config = current_config()
        try:
            return await self.sandboxes.use(config, work)
        except FumehoodError as error:
            if _INFRASTRUCTURE.match(error.code):
                self.on_infrastructure_error(error, config)
            return error


def _transfer_error(error: FumehoodError) -> str:
    return error.code if error.code in _TRANSFER_ERRORS else str(error)
