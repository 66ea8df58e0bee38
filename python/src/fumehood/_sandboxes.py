import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor

from langchain_core.runnables import RunnableConfig

from fumehood._client import Fumehood, Sandbox
from fumehood._errors import FumehoodError
from fumehood._run import thread_name
from fumehood._types import SandboxOptions

type Setup = Callable[[Sandbox, RunnableConfig], object]
type Name = str | Callable[[RunnableConfig], str | None]

# Forgetting one costs only a look-up on its next call.
_MAX_REMEMBERED = 10_000


class Sandboxes:
    """Picks the sandbox for a run, and sets it up."""

    def __init__(
        self, source: Fumehood | Sandbox, name: Name | None, setup: Setup | None, options: SandboxOptions
    ) -> None:
        if isinstance(source, Sandbox) and (options or name):
            reason = "A backend on one fixed sandbox takes no name and no sandbox options."
            raise FumehoodError("invalid_input", reason, "Give them to hood.sandbox().")
        if unknown := options.keys() - SandboxOptions.__optional_keys__:
            raise TypeError(f"SandboxBackend has no option {min(unknown)!r}")
        self._source = source
        self._name = name or thread_name
        self._setup = setup
        self._options = options
        # Not asyncio's futures, since callers may be on different loops.
        self._ready: dict[str, Future[Sandbox]] = {}
        self._refreshed: set[str] = set()
        self._lock = threading.Lock()

    async def use[T](self, config: RunnableConfig, work: Callable[[Sandbox], Awaitable[T]]) -> T:
        """Runs `work` on the run's sandbox. If that has been destroyed, the thread gets a new one."""
        name = self._name_for(config)
        box = await self._get(name, config)
        try:
            return await work(box)
        except FumehoodError as error:
            if error.code != "sandbox_not_found" or box is self._source:
                raise
        return await work(await self._get(name, config, missing=box))

    def _name_for(self, config: RunnableConfig) -> str:
        if isinstance(self._source, Sandbox):
            return self._source.id
        if name := self._name if isinstance(self._name, str) else self._name(config):
            return name
        raise FumehoodError(
            "invalid_input",
            "This backend keeps one sandbox for each thread, but the run has no thread_id.",
            'Pass {"configurable": {"thread_id": ...}}, or use one fixed sandbox with SandboxBackend(box).',
        )

    async def _get(self, name: str, config: RunnableConfig, missing: Sandbox | None = None) -> Sandbox:
        with self._lock:
            ready = self._ready.get(name)
            if not ready or (ready.done() and (ready.cancelled() or ready.exception() or ready.result() is missing)):
                ready = asyncio.run_coroutine_threadsafe(self._open(name, config), asyncio.get_running_loop())
                self._ready[name] = ready
                if len(self._ready) > _MAX_REMEMBERED:
                    del self._ready[next(iter(self._ready))]
        # One caller's cancellation must not end a set-up for which others wait.
        return ready.result() if ready.done() else await asyncio.shield(asyncio.wrap_future(ready))

    async def _open(self, name: str, config: RunnableConfig) -> Sandbox:
        if isinstance(self._source, Sandbox):
            box = self._source
        else:
            fresh = self._options.get("fresh", False) and name not in self._refreshed
            box = await self._source.asandbox(name, **(self._options | {"fresh": fresh}))
            if fresh:
                self._refreshed.add(name)
        if self._setup and not (await box._info())["prepared"]:
            try:
                await _call(self._setup, box, config)
            except Exception as cause:
                # Not the code of a file error, which would pass for an answer about the file that the call names.
                reason = f"The sandbox's setup failed: {str(cause).rstrip('.') or type(cause).__name__}."
                raise FumehoodError("failed", reason, "The next call tries it again.") from cause
            await box._ask("prepared", {})
        return box


async def _call(setup: Setup, box: Sandbox, config: RunnableConfig) -> None:
    """A plain function may block, so it gets a thread. Not one of the loop's own, which DNS look-ups need."""
    executor = ThreadPoolExecutor(1)
    called = executor.submit(contextvars.copy_context().run, setup, box, config)
    executor.shutdown(wait=False)
    if inspect.isawaitable(result := await asyncio.wrap_future(called)):
        await result
