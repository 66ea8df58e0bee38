"""The public backends. They are composites, which is how deepagents learns that offloads need room in the state."""

import dataclasses
import functools
import posixpath
import uuid
from collections.abc import Mapping
from typing import Unpack, override

from deepagents.backends import CompositeBackend, StateBackend
from deepagents.backends.protocol import (
    BackendProtocol,
    DeleteResult,
    ExecuteResponse,
    GlobResult,
    GrepResult,
    SandboxBackendProtocol,
)
from langchain_core.runnables import RunnableConfig

from fumehood._box_backend import BoxBackend, ErrorHandler, log_error
from fumehood._client import Fumehood, Sandbox
from fumehood._errors import FumehoodError
from fumehood._loop import blocking, wait_for
from fumehood._run import current_config
from fumehood._sandboxes import Name, Sandboxes, Setup
from fumehood._transport import Call
from fumehood._types import SandboxOptions

# Under it deepagents puts large tool results, summarised history and media. None of that belongs in the box.
_ARTIFACTS = "/artifacts/"
_SCRATCH = ["/tmp/", "/home/sandbox/"]


class _WithShell(CompositeBackend, SandboxBackendProtocol):
    """A composite that has a sandbox's shell, and `quiet` routes that a search of `/` leaves out."""

    def __init__(
        self,
        box: BoxBackend,
        id: str,
        default: BackendProtocol,
        routes: dict[str, BackendProtocol],
        quiet: dict[str, BackendProtocol],
    ) -> None:
        super().__init__(default, routes | quiet, artifacts_root=_ARTIFACTS)
        self._box = box
        self._id = id
        self._quiet = tuple(quiet)
        self._everywhere = CompositeBackend(default, routes | quiet)
        self._usual_places = CompositeBackend(default, routes)

    @property
    @override
    def id(self) -> str:
        return self._id

    @override
    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._box.execute(command, timeout=timeout)

    @override
    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._box.aexecute(command, timeout=timeout)

    @override
    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        return self._searched(path, pattern).glob(pattern, path)

    @override
    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await self._searched(path, pattern).aglob(pattern, path)

    @override
    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        return self._searched(path, glob).grep(pattern, path, glob, max_count=max_count, ignore_case=ignore_case)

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
        return await self._searched(path, glob).agrep(pattern, path, glob, max_count=max_count, ignore_case=ignore_case)

    def _searched(self, path: str | None, pattern: str | None) -> CompositeBackend:
        is_aimed = path not in (None, "/") or (pattern or "").startswith(self._quiet)
        return self._everywhere if is_aimed else self._usual_places


class SandboxBackend(_WithShell):
    """A deepagents backend on Fumehood, for synchronous and asynchronous runs."""

    def __init__(
        self,
        source: Fumehood | Sandbox,
        *,
        setup: Setup | None = None,
        name: Name | None = None,
        timeout: float | None = None,
        offloads: BackendProtocol | None = None,
        on_infrastructure_error: ErrorHandler = log_error,
        overwrite: bool = True,
        shell_glob: bool = False,
        **options: Unpack[SandboxOptions],
    ) -> None:
        """With a Fumehood, each thread gets its own sandbox on first use. With a sandbox, every run uses that one.

        Args:
            setup: Runs once for each sandbox, before its first call. If it fails, the next call tries it again.
            name: The sandbox to use instead of the thread's, or a function of the run's config that names it.
            timeout: Seconds for each command, unless the model gives a timeout.
            offloads: Where large tool results, summarised history and media go. The default is the run's state.
            on_infrastructure_error: Told of failures that are not the model's doing. Raise from it to end the run.
            overwrite: If false, `write` refuses a file that exists.
            shell_glob: If true, `glob` answers as a shell would: folders too, and paths relative to the one searched.
        """
        sandboxes = Sandboxes(source, name, setup, options)
        box = BoxBackend(sandboxes, timeout, overwrite, shell_glob, on_infrastructure_error)
        if isinstance(source, Sandbox):
            self._hood, id, workdir = source.hood, source.id, source.workdir
        else:
            self._hood, id, workdir = source, f"fumehood-{uuid.uuid4()}", options.get("workdir") or "/workspace"
        self.workdir = posixpath.normpath(workdir)
        super().__init__(box, id, box, {}, {_ARTIFACTS: offloads or StateBackend()})
        if _folder(self.workdir).startswith(_ARTIFACTS):
            reason = f"The workdir is under {_ARTIFACTS}, which this backend keeps outside the sandbox."
            raise FumehoodError("invalid_input", reason, "Choose another workdir.")

    @functools.cached_property
    def system_prompt(self) -> str:
        """Tells the model where its files are. The first use asks the gateway."""
        return self._prompt([])

    async def asandbox_for(self, config: RunnableConfig | None = None) -> Sandbox:
        """The sandbox that runs with this config use, set up and ready. The default is the calling run's."""

        async def checked(box: Sandbox) -> Sandbox:
            await box._info()
            return box

        return await self._box.sandboxes.use(config or current_config(), checked)

    sandbox_for = blocking(asandbox_for)

    def _prompt(self, outside: list[str]) -> str:
        layout = {"workdir": self.workdir, "outside": [folder.rstrip("/") for folder in [*outside, _ARTIFACTS]]}
        return str(wait_for(self._hood._json(Call("POST", "/python/prompt", layout)))["prompt"])

    def _beside(self, files: BackendProtocol) -> _WithShell:
        """`files`, with this sandbox's shell and the folders that it can write."""
        mounts: dict[str, BackendProtocol] = {
            folder: dataclasses.replace(self._box, root=folder.rstrip("/"), shell_glob=False)
            for folder in [_folder(self.workdir), *_SCRATCH]
        }
        quiet = {folder: mounts.pop(folder) for folder in _SCRATCH}
        return _WithShell(self._box, self.id, files, mounts, quiet | self.routes)


class RoutedBackend(CompositeBackend):
    """A CompositeBackend in which a SandboxBackend can be a route, and still gives the agent `execute`."""

    def __init__(self, default: BackendProtocol, routes: Mapping[str, BackendProtocol]) -> None:
        folders = {_folder(prefix): backend for prefix, backend in routes.items()}
        if "/" in folders or len(folders) < len(routes):
            raise FumehoodError("invalid_input", "Two backends serve one folder.", "Give each a folder of its own.")
        sandboxes = {backend for backend in [default, *folders.values()] if isinstance(backend, SandboxBackend)}
        if len(sandboxes) != 1:
            reason = f"A RoutedBackend needs one SandboxBackend, and has {len(sandboxes)}."
            raise FumehoodError("invalid_input", reason, "Make one the default, or the route /workspace/.")
        [self._sandbox] = sandboxes
        workspace = _folder(self._sandbox.workdir)
        for folder, backend in folders.items():
            if backend is self._sandbox and folder not in [workspace, *_SCRATCH]:
                reason = f"The sandbox cannot be the route {folder}, on which its shell would not agree."
                raise FumehoodError("invalid_input", reason, f"Route it as {workspace}, or make it the default.")
        # deepagents asks only the default to execute, and accepts permission rules for the routes alone. So the
        # sandbox's folders, where a rule would not bind the shell, go inside the default.
        others = {folder: backend for folder, backend in folders.items() if backend is not self._sandbox}
        inner = default if default is self._sandbox else self._sandbox._beside(default)
        super().__init__(inner, others, artifacts_root=_ARTIFACTS)

    @functools.cached_property
    def system_prompt(self) -> str:
        """Like `SandboxBackend.system_prompt`, and names the routes that the shell cannot see."""
        return self._sandbox._prompt(list(self.routes))

    @override
    def delete(self, file_path: str) -> DeleteResult:
        return self._refusal(file_path) or super().delete(file_path)

    @override
    async def adelete(self, file_path: str) -> DeleteResult:
        return self._refusal(file_path) or await super().adelete(file_path)

    def _refusal(self, path: str) -> DeleteResult | None:
        if not any(route.startswith(_folder(path)) for route in [*self.routes, _ARTIFACTS]):
            return None
        return DeleteResult(f"'{path}' is or holds the root of a route, and cannot be deleted. Delete what is in it.")


def _folder(path: str) -> str:
    """With one slash at each end."""
    return posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/") + "/"
