"""What the end-to-end tests stand on: throwaway containers, a private network and mock hosts."""

from .attempts import attempt, attempt_unconfined, attempts_command
from .box import (
    ABI,
    BINARY,
    REPO,
    SANITIZED,
    Box,
    at_abi,
    needs_abi,
    sdk_environment,
    skip_if_sanitized,
    tool,
)
from .network import MOCK_RANGE, Network
from .process import Result, Running, eventually

__all__ = [
    "ABI",
    "BINARY",
    "MOCK_RANGE",
    "REPO",
    "SANITIZED",
    "Box",
    "Network",
    "Result",
    "Running",
    "at_abi",
    "attempt",
    "attempt_unconfined",
    "attempts_command",
    "eventually",
    "needs_abi",
    "sdk_environment",
    "skip_if_sanitized",
    "tool",
]
