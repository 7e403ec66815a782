"""Runs a command with only the files and hosts that it is granted.

    result = agent_init.run("make test", containment="workspace-write", timeout=300)
    print(result.exit_code, result.stdout, result.denied)

Each call is one run of `agent-init --containment`, whose manual explains the options.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Union

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Containment", "Error", "Options", "Result", "Spill", "executable", "run", "run_async"]

Containment = Literal["read-only", "workspace-write", "danger-full-access"]
_Word = Union[str, "os.PathLike[str]"]  # noqa: UP007


class Options(TypedDict, total=False):
    """The keywords of run() and run_async(). Most are the flag of the same name."""

    containment: Containment  # "read-only" unless given
    allow: Iterable[str]
    hide: Iterable[_Word]
    readonly: Iterable[_Word]
    protect: Iterable[str]
    timeout: float | None  # seconds
    max_output: int | None
    spill: _Word | None
    env: Mapping[str, str | None]  # Sets each variable. None keeps one that would be dropped.
    flags: Iterable[str]  # any others, such as ["--with", "git"]
    cwd: _Word | None  # the folder that "workspace-write" makes writable
    input: str | bytes | None  # Without it, stdin is empty.


@dataclass(frozen=True)
class Spill:
    path: str
    bytes: int
    lines: int
    complete: bool


@dataclass(frozen=True)
class Result:
    """A command that fails, times out or is refused has a result too."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    containment: str
    denied: list[str]  # what the broker refused, as capabilities for `allow`
    spill: Spill | None
    error: str | None  # why the command was not run
    log: str  # agent-init's own warnings, and the fix for an error


class Error(RuntimeError):
    """agent-init gave no result, as when it was killed."""


@cache
def executable() -> Path:
    """The binary that came with this module. PATH, which a command might change, is not used."""
    listed = [file.locate() for file in metadata.files("agent-init") or ()]
    beside = Path(__file__).parent.parent / "bin/agent-init"  # after pip install --target
    for path in map(Path, (beside, *listed)):
        if path.name == "agent-init" and path.is_file():
            return path.resolve()
    raise Error("the agent-init binary is missing; install the agent-init wheel again")


def _each(name: str, values: Iterable[_Word]) -> list[str]:
    if isinstance(values, (str, bytes)):  # noqa: UP038
        raise TypeError(f"{name} takes a list, not one string")
    return [os.fspath(value) for value in values]


def _argv(command: str | Sequence[_Word], options: Options) -> list[str]:
    """A value is joined to its flag, so that none can pass for another option."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    timeout, spill = options.get("timeout"), options.get("spill")
    single = {
        "containment": options.get("containment", "read-only"),
        "timeout": None if timeout is None else f"{timeout:.3f}",
        "max-output": options.get("max_output"),
        "spill": None if spill is None else os.fspath(spill),
    }
    repeated = {
        "allow": options.get("allow", ()),
        "hide": options.get("hide", ()),
        "readonly": options.get("readonly", ()),
        "protect": options.get("protect", ()),
        # As flags, and not in agent-init's own environment, where some would weaken the sandbox.
        "env": [k if v is None else f"{k}={v}" for k, v in options.get("env", {}).items()],
    }
    return [
        os.fspath(executable()),
        "--json",
        *(f"--{flag}={value}" for flag, value in single.items() if value is not None),
        *(
            f"--{flag}={value}"
            for flag, values in repeated.items()
            for value in _each(flag, values)
        ),
        *_each("flags", options.get("flags", ())),
        "--",
        *(
            ["/bin/sh", "-c", "--", command]
            if isinstance(command, str)
            else _each("command", command)
        ),
    ]


def _input(options: Options) -> tuple[int, bytes | None]:
    """What stdin is, and what to write to it."""
    given = options.get("input")
    if not given:
        return subprocess.DEVNULL, None
    return subprocess.PIPE, given.encode() if isinstance(given, str) else given


def _result(status: int | None, output: bytes, errors: bytes) -> Result:
    log = errors.decode(errors="replace")
    try:
        keys = json.loads(output)
    except ValueError:
        raise Error(f"agent-init gave no result, and exit status {status}\n{log}".strip()) from None
    return Result(
        exit_code=keys["exitCode"],
        stdout=keys["stdout"],
        stderr=keys["stderr"],
        timed_out=keys["timedOut"],
        truncated=keys["truncated"],
        containment=keys["containment"],
        denied=keys["denied"],
        spill=Spill(**keys["spill"]) if "spill" in keys else None,
        error=keys.get("error"),
        log=log,
    )


# agent-init runs as two processes. When the first is killed, the second ends the command's tree and
# removes its folder. Only then does it exit, and so close the pipes.


def run(command: str | Sequence[_Word], **options: Unpack[Options]) -> Result:
    """Runs a program with its arguments, or a string through /bin/sh, and waits for it.

    If an exception interrupts the wait, the command's processes have ended when it is raised.
    """
    argv, (stdin, data), pipe = _argv(command, options), _input(options), subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=options.get("cwd"), stdin=stdin, stdout=pipe, stderr=pipe
    ) as process:
        try:
            output, errors = process.communicate(data)
        except BaseException:
            process.kill()
            process.communicate()
            raise
    return _result(process.returncode, output, errors)


async def run_async(command: str | Sequence[_Word], **options: Unpack[Options]) -> Result:
    """As run(). If it is cancelled, the command's processes have ended when that is raised."""
    argv, (stdin, data), pipe = _argv(command, options), _input(options), subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv, cwd=options.get("cwd"), stdin=stdin, stdout=pipe, stderr=pipe
    )
    talking = asyncio.ensure_future(process.communicate(data))
    try:
        output, errors = await asyncio.shield(talking)
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await asyncio.wait([talking])
        raise
    return _result(process.returncode, output, errors)
