"""Fumehood's sandboxes for Python's deepagents. Everything here calls a gateway."""

from fumehood._client import Fumehood, Sandbox
from fumehood._errors import FumehoodError
from fumehood._types import ExecResult, Limits, SandboxOptions

# deepagents takes seconds to import, and the client alone does not need it.
lazy from fumehood._backend import RoutedBackend, SandboxBackend

__all__ = [
    "ExecResult",
    "Fumehood",
    "FumehoodError",
    "Limits",
    "RoutedBackend",
    "Sandbox",
    "SandboxBackend",
    "SandboxOptions",
]
