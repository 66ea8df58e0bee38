"""One event loop in a thread of its own, so that each call is written once, as a coroutine.

All connections live on it, so a client also works from any number of threads and of other loops.
"""

import asyncio
import functools
import os
import selectors
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_THREAD = "fumehood"


def shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            # A forked child shares an epoll with its parent, which would stop hearing any connection that it dropped.
            _loop = asyncio.SelectorEventLoop(getattr(selectors, "PollSelector", selectors.DefaultSelector)())
            _loop.set_exception_handler(_report)
            threading.Thread(target=_loop.run_forever, name=_THREAD, daemon=True).start()
        return _loop


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A client need not be closed. aiohttp then closes its connections itself, and would complain of that."""
    if context.keys().isdisjoint({"client_session", "connector"}):
        loop.default_exception_handler(context)


def _forget() -> None:
    """A forked child has none of its parent's threads."""
    global _lock, _loop
    _lock, _loop = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


async def on_shared_loop[T](work: Coroutine[Any, Any, T]) -> T:
    loop = shared_loop()
    if asyncio.get_running_loop() is loop:
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def wait_for[T](work: Coroutine[Any, Any, T]) -> T:
    """Blocks until `work` is done. It sees the caller's context, and Ctrl-C cancels it."""
    if threading.current_thread().name == _THREAD:
        work.close()
        raise RuntimeError("A synchronous call would block Fumehood's own loop here. Await its asynchronous twin.")
    future = asyncio.run_coroutine_threadsafe(work, shared_loop())
    try:
        return future.result()
    finally:
        future.cancel()


def blocking[**P, T](method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """The synchronous twin of a method."""

    @functools.wraps(method)
    def call(self: object, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(method(self, *args, **kwargs))

    return call
