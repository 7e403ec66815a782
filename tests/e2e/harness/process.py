"""Processes that a test starts, and what they leave behind."""

import contextlib
import json
import os
import select
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

# Only ever reached by a failing test, so it can be generous.
PATIENCE = 60

PIPE_SIZE = 1 << 16
HELPERS = ("context-bus", "egress-broker", "port-relay")


def eventually(condition, what="the condition", patience=PATIENCE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def is_readable(stream, milliseconds):
    poller = select.poll()
    poller.register(stream, select.POLLIN)
    return bool(poller.poll(milliseconds))


def parse_events(log, name=None):
    """The audit events in a log, whether bare or behind a [source] prefix."""
    events = []
    for line in log.splitlines():
        body = line.partition("] ")[2] if line.startswith("[") else line
        if body.startswith(('{"source":', '{"event":')) and body.endswith("}"):
            events.append(json.loads(body))
    return [event for event in events if name in (None, event["event"])]


@dataclass(repr=False)
class Result:
    code: int
    out: str
    err: str

    def __post_init__(self):
        assert "Sanitizer" not in self.err and "runtime error:" not in self.err, self.err

    def __repr__(self):
        return f"exit {self.code}\n--- stdout\n{self.out[-4000:]}\n--- stderr\n{self.err[-6000:]}"

    def ok(self):
        assert self.code == 0, repr(self)
        return self

    def refused(self, *phrases, code=125):
        assert self.code == code, repr(self)
        for phrase in phrases:
            assert phrase in self.err, repr(self)
        return self

    def json(self):
        return json.loads(self.out)

    def events(self, name=None):
        return parse_events(self.err, name)


class Process:
    """A child whose output is collected as it comes. Other keywords go to Popen."""

    def __init__(self, argv, env, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.popen = subprocess.Popen(
            [str(word) for word in argv], env=env, start_new_session=True, **(pipes | options)
        )
        self._collected = {"stdout": bytearray(), "stderr": bytearray()}
        self._lines_read, self._reading = 0, threading.Lock()
        self._readers = [
            threading.Thread(target=self._collect, args=(name,), daemon=True)
            for name in self._collected
            if getattr(self.popen, name)
        ]
        for reader in self._readers:
            reader.start()

    def _read_pending(self, name):
        """Returns False at the end of the stream."""
        stream = getattr(self.popen, name)
        with self._reading:
            if not stream or stream.closed or not is_readable(stream, 0):
                return True
            self._collected[name] += (chunk := os.read(stream.fileno(), PIPE_SIZE))
            return bool(chunk)

    def _collect(self, name):
        stream = getattr(self.popen, name)
        while is_readable(stream, None) and self._read_pending(name):
            continue
        with self._reading:
            stream.close()

    def _text(self, name):
        """All that has been written by now, even if the collecting thread is behind."""
        self._read_pending(name)
        return self._collected[name].decode(errors="surrogateescape")

    @property
    def out(self):
        return self._text("stdout")

    @property
    def err(self):
        return self._text("stderr")

    def events(self, name=None):
        return parse_events(self.err, name)

    def until(self, condition, what):
        """Like eventually(), but fails at once, with the output, if the process ends first."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if self.popen.poll() is not None:
                result = self.wait()
                assert (value := condition()), f"it ended before {what}: {result!r}"
                break
            assert time.monotonic() < deadline, f"no sign of {what}:\n{self.out}\n{self.err}"
            time.sleep(0.005)
        return value

    def wait_for(self, text):
        self.until(lambda: text in self.out or text in self.err, repr(text))
        return self

    def send(self, data):
        self.popen.stdin.write(data.encode() if isinstance(data, str) else data)
        self.popen.stdin.flush()

    def read_line(self):
        self.until(lambda: self.out.count("\n") > self._lines_read, "a line on stdout")
        self._lines_read += 1
        return self.out.split("\n")[self._lines_read - 1]

    def call(self, export, **arguments):
        """One request of Berth's line RPC. Returns the whole reply."""
        self.send(json.dumps({"id": "1", "export": export, "input": arguments}) + "\n")
        return json.loads(self.read_line())

    def finish(self, data=""):
        """Sends the rest of stdin, ends it, and waits."""
        try:
            if self.popen.stdin:
                with self.popen.stdin:
                    self.send(data)
        except BrokenPipeError:
            pass
        return self.wait()

    def wait(self, patience=PATIENCE):
        try:
            self.popen.wait(patience)
        except subprocess.TimeoutExpired:
            self.close()
            raise AssertionError(f"it did not end:\n{self.out}\n{self.err}") from None
        for reader in self._readers:
            reader.join(PATIENCE)
        code = self.popen.returncode
        return Result(code if code >= 0 else 128 - code, self.out, self.err)

    def close(self):
        self.popen.kill()
        self.popen.wait()


def children_of(pid):
    try:
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except (FileNotFoundError, ProcessLookupError):
        return None


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


class Running(Process):
    """A throwaway container. Pids are as the machine sees them."""

    def __init__(self, argv, env, user, **options):
        super().__init__(argv, env, **options)
        self.env, self.user, self._guests = env, user, []

    @property
    def pid(self):
        """Of its PID 1."""
        return self.until(lambda: children_of(self.popen.pid), "the container's start")[0]

    def child(self, name):
        """The pid of the child of PID 1 with this name, such as "egress-broker"."""
        found = self.until(lambda: [p for p in children_of(self.pid) if name_of(p) == name], name)
        return found[0]

    def signal(self, number):
        os.kill(self.pid, number)

    def stop(self):
        """As `docker stop` does."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def spawn(self, *command, user=None, env=None, **options):
        """Starts an unconfined command inside, as `docker exec` does."""
        uid = self.user if user is None else user
        identity = ["-S", uid, "-G", uid] if uid else []
        argv = ["/usr/bin/nsenter", "-t", self.pid, "-m", "-p", "-n", "-i", "-w", *identity]
        self._guests.append(Process([*argv, *command], self.env | (env or {}), **options))
        return self._guests[-1]

    def exec(self, *command, input="", **options):
        return self.spawn(*command, **options).finish(input)

    def ask(self, *arguments, **options):
        """`docker exec CONTAINER agent-init ARGUMENTS`."""
        return self.exec("agent-init", *arguments, **options)

    def status(self):
        return self.ask("--status", "--json").json()

    def finish_helpers(self):
        """Has each helper end as it does at shutdown, which is when it looks for leaks."""
        pids = [self.popen.pid] if self.popen.poll() is None else []
        for pid in pids:
            pids += children_of(pid)
        helpers = [pid for pid in pids if name_of(pid) in HELPERS]
        for pid in helpers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)  # first, or it could undo the leak check's own stop
                os.kill(pid, signal.SIGUSR1)
        eventually(lambda: all(map(has_ended, helpers)), "the helpers' end")

    def close(self):
        super().close()
        for guest in self._guests:
            guest.close()
