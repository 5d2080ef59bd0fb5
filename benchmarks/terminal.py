"""Runs a program in a pseudo-terminal, sends it keys and reads its output."""

import codecs
import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

_ESCAPES = re.compile(r"\x1b(\[[0-9;?<>=$ ]*[A-Za-z]|\][^\x07]*\x07)")
_TIMEOUT_SECONDS = 300
_EXIT_TIMEOUT_SECONDS = 20


class PseudoTerminal:
    def __init__(
        self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str], size: tuple[int, int] = (120, 36)
    ) -> None:
        self._controller, self._tty = os.openpty()
        fcntl.ioctl(self._tty, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        self._modes = termios.tcgetattr(self._tty)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        # All output, and its length when the last key was sent.
        self.output = ""
        self._last_key_offset = 0
        self.process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**os.environ, "TERM": "xterm-256color", "COLUMNS": str(size[0]), "LINES": str(size[1]), **env},
            stdin=self._tty,
            stdout=self._tty,
            stderr=self._tty,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self) -> PseudoTerminal:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.wait_for_exit()
        self.close()

    def send_keys(self, keys: str) -> None:
        self._read_output(0)
        self._last_key_offset = len(self.output)
        os.write(self._controller, keys.encode())

    def has_drawn(self, text: str) -> bool:
        """Return whether `text` has been drawn since the last key."""
        return text in _ESCAPES.sub("", self.output[self._last_key_offset :])

    def wait_for_text(self, text: str) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not self.has_drawn(text):
            if not self._read_output(0.1) and (self.process.poll() is not None or time.monotonic() > deadline):
                raise RuntimeError(
                    f"{text!r} was not drawn; the output ends with:\n{_ESCAPES.sub('', self.output)[-6000:]}"
                )

    def read_for_duration(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            self._read_output(remaining_seconds)

    def wait_for_exit(self) -> int:
        deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        while self._read_output(0.02) or self.process.poll() is None:
            if time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"process {self.process.pid} did not exit within {_EXIT_TIMEOUT_SECONDS} s")
        return self.process.returncode

    def close(self) -> None:
        """Close the terminal, which sends SIGHUP to the program."""
        for descriptor in (self._controller, self._tty):
            with contextlib.suppress(OSError):
                os.close(descriptor)
        self._controller = self._tty = -1

    @property
    def is_restored(self) -> bool:
        """Whether the terminal modes, the main screen and the cursor are restored, and mouse reporting is off."""
        reset_sequences = {"?1049h": "?1049l", "?25l": "?25h", "?1003h": "?1003l"}
        is_reset = all(self.output.rfind(on) <= self.output.rfind(off) for on, off in reset_sequences.items())
        return is_reset and termios.tcgetattr(self._tty) == self._modes

    def _read_output(self, timeout: float) -> bool:
        if not select.select([self._controller] if self._controller >= 0 else [], [], [], timeout)[0]:
            return False
        self.output += self._decoder.decode(os.read(self._controller, 1 << 20))
        return True
