from typing import override


class FumehoodError(Exception):
    """The only error that Fumehood raises. `code` is one of the gateway's, and `hint` says what to do."""

    def __init__(self, code: str, reason: str, hint: str) -> None:
        super().__init__(code, reason, hint)
        self.code = code
        self.reason = reason
        self.hint = hint

    @override
    def __str__(self) -> str:
        return f"{self.reason} {self.hint}"
