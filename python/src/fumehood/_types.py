from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict


class Limits(TypedDict, total=False):
    """What one sandbox may use."""

    memory_mb: int
    cpus: float
    processes: int
    disk_mb: int


class SandboxOptions(TypedDict, total=False):
    """Given for a sandbox that exists, they replace its own."""

    image: str
    workdir: str
    runtime: str
    env: Mapping[str, str]
    limits: Limits
    allow: Sequence[str]
    """The hosts that it may reach."""
    fresh: bool
    """Destroy it first."""


@dataclass(frozen=True, slots=True)
class ExecResult:
    """How a command ended, and what it printed."""

    exit_code: int | None
    """None if it did not end by itself."""
    stdout: str
    stderr: str
    truncated: bool
    duration_ms: float
    ending: Literal["exited", "timeout", "cancelled", "out_of_memory", "disk_full", "sandbox_lost"]
    notice: str | None = None
    """In words: why it was ended, or what the sandbox has lost since the last command."""
