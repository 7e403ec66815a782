"""A pseudo-terminal that a test types at."""

import contextlib
import fcntl
import os
import struct
import termios
import threading

from .process import eventually


class Terminal:
    """Pass `**terminal.stdio` to what starts a command, and put CLAIM before the command."""

    CLAIM = ("setsid", "--ctty")

    def __init__(self):
        self._master, self.device = os.openpty()
        self.stdio = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self._screen, self._seen = bytearray(), 0
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def _collect(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._master, 1 << 16):
                self._screen += chunk

    @property
    def screen(self):
        return self._screen.decode(errors="replace")

    def type(self, keys):
        os.write(self._master, keys.encode())
        return self

    def expect(self, text):
        """Waits for this text, after whatever was expected last."""
        try:
            eventually(lambda: text in self.screen[self._seen :])
        except AssertionError:
            raise AssertionError(f"no {text!r} on the screen:\n{self.screen}") from None
        self._seen = self.screen.index(text, self._seen) + len(text)
        return self

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        return self

    def close(self):
        os.close(self.device)
        os.close(self._master)
