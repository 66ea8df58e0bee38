"""What a backend reads from the config of the run that is calling it."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Mapping
from urllib.parse import quote
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

_repeats: WeakKeyDictionary[object, Counter[str]] = WeakKeyDictionary()
_lock = threading.Lock()


def current_config() -> RunnableConfig:
    """Outside a run it is empty."""
    return var_child_runnable_config.get() or {}


def thread_name(config: RunnableConfig) -> str | None:
    """Names a conversation by its thread and its user, just as the JavaScript backend does."""
    values = config.get("configurable", {})
    signed_in = values.get("langgraph_auth_user")
    identity = signed_in.get("identity") if isinstance(signed_in, Mapping) else getattr(signed_in, "identity", None)
    users = [identity, values.get("langgraph_auth_user_id"), values.get("user_id")]
    user = [user for user in users if user not in (None, "")][:1]
    if (thread := values.get("thread_id")) in (None, ""):
        return None
    return ":".join(quote(str(part), safe="!*'()") for part in ["thread", *user, thread])


def idempotency_key(config: RunnableConfig, operation: str, arguments: object) -> str | None:
    """The same when a resumed run repeats a tool call, and different for every other call.

    The tool call's id is not enough: models reuse ids, a rewound run must act again, and one tool may make the same
    call twice.
    """
    if (tool_call := config.get("metadata", {}).get("lc_tool_call_id")) is None:
        return None
    call = [thread_name(config), config.get("configurable", {}).get("checkpoint_ns"), tool_call, operation, arguments]
    digest = hashlib.sha256(json.dumps(call).encode()).hexdigest()
    # Each run of a tool has a callback manager of its own, which unlike the config can be held weakly.
    manager = config.get("callbacks")
    if manager is None or isinstance(manager, list):
        return None
    with _lock:
        counts = _repeats.setdefault(manager, Counter())
        counts[digest] += 1
        return f"{digest}.{counts[digest]}"
