"""Child processes, each in a separate process group so that its descendants can be terminated with it."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from msgspec import Struct

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.programs import resolve_command

type LineHandler = Callable[[str], None]

_GRACE_PERIOD_SECONDS = 1


class ProcessResult(Struct, frozen=True):
    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0

    @property
    def exit_description(self) -> str:
        """For example, `status 1` or `Segmentation fault`."""
        return (self.returncode < 0 and signal.strsignal(-self.returncode)) or f"status {self.returncode}"

    @property
    def stdout_text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def stderr_text(self) -> str:
        return self.stderr.decode(errors="replace")


@contextlib.contextmanager
def _kill_group_on_exit(group_id: int) -> Iterator[None]:
    """Kill the process group when the block ends, or when SIGKILL ends this process and closes the watchdog's pipe."""
    if sys.platform == "win32":
        yield
        return
    script = f"read _; kill -s KILL -- -{group_id}"
    watchdog = subprocess.Popen(
        script, shell=True, cwd="/", env={}, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
    )
    try:
        yield
    finally:
        # Closing the pipe is not sufficient if a fork of this process has inherited it.
        watchdog.communicate(b"\n")


@contextlib.contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Raise a `KeyboardInterrupt` that arrives within the block only after the block."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    candidates = (getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
    signals = [
        number for number in candidates if is_main_thread and signal.getsignal(number) is signal.default_int_handler
    ]
    received_signals: list[int] = []
    for number in signals:
        signal.signal(number, lambda signal_number, _: received_signals.append(signal_number))
    try:
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.default_int_handler)
        if received_signals:
            raise KeyboardInterrupt


class ChildProcess:
    def __init__(
        self, argv: Sequence[str], cwd: Path | None, env: Mapping[str, str] | None, stdin: bytes | None
    ) -> None:
        self._stdin = stdin
        self._handler_errors: list[Exception] = []
        self._aborted = False
        input_pipe = DEVNULL if stdin is None else PIPE
        self._watchdog = contextlib.ExitStack()
        # An interrupt or an error before the watchdog exists must not leave the child running.
        with contextlib.ExitStack() as rollback:
            with _defer_interrupts():
                try:
                    command = resolve_command(argv, env)
                    self._process = subprocess.Popen(
                        command, cwd=cwd, env=env, stdin=input_pipe, stdout=PIPE, stderr=PIPE, start_new_session=True
                    )
                except OSError as error:
                    raise NotReadyError(f"cannot run {argv[0]}: {error.strerror}") from error
                rollback.callback(self._terminate)
                self._watchdog.enter_context(_kill_group_on_exit(self._process.pid))
            rollback.pop_all()

    def communicate(
        self, on_stdout: LineHandler | None, on_stderr: LineHandler | None, timeout: float | None
    ) -> ProcessResult:
        """Read both pipes until the child exits, then terminate its remaining descendants."""
        stdout: list[bytes] = []
        stderr: list[bytes] = []
        threads = [
            threading.Thread(target=self._read_pipe, args=(self._process.stdout, stdout, on_stdout), daemon=True),
            threading.Thread(target=self._read_pipe, args=(self._process.stderr, stderr, on_stderr), daemon=True),
        ]
        if self._stdin is not None:
            threads.append(threading.Thread(target=self._write_stdin, args=(self._process.stdin,), daemon=True))
        timed_out = False
        with self._watchdog:
            try:
                for thread in threads:
                    thread.start()
                self._process.wait(timeout)
            except subprocess.TimeoutExpired:
                timed_out = True
            finally:
                self._terminate()
        for thread in threads:
            # A daemon that the child started is outside the group, and can keep a pipe open indefinitely.
            while thread.is_alive():
                thread.join(_GRACE_PERIOD_SECONDS)
                if timed_out or self._aborted:
                    break
        if self._handler_errors:
            raise self._handler_errors[0]
        return ProcessResult(self._process.returncode, b"".join(stdout), b"".join(stderr), timed_out)

    def abort(self) -> None:
        """Terminate the child without waiting for its remaining output."""
        self._aborted = True
        self._terminate()

    def _terminate(self) -> None:
        """Send SIGTERM to the process group, then SIGKILL after the grace period."""
        process = self._process
        if sys.platform == "win32":
            if process.poll() is None:
                taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
                subprocess.run([taskkill, "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
        else:
            # macOS returns EPERM for a group of zombie processes.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_PERIOD_SECONDS)
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _write_stdin(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            pipe.write(self._stdin or b"")

    def _read_pipe(self, pipe: IO[bytes], chunks: list[bytes], on_line: LineHandler | None) -> None:
        with pipe:
            try:
                if on_line is None:
                    chunks.append(pipe.read())
                    return
                for line in pipe:
                    chunks.append(line)
                    on_line(line.decode(errors="replace").rstrip("\r\n"))
            except Exception as error:
                self._handler_errors.append(error)
                self.abort()


class PipedProcess(ChildProcess):
    """A long-lived child whose `stdin` and `stdout` the caller uses directly, until it calls `close`."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        super().__init__(argv, None, env, b"")
        assert self._process.stdin and self._process.stdout
        self.stdin, self.stdout = self._process.stdin, self._process.stdout
        self._stderr: list[bytes] = []
        arguments = (self._process.stderr, self._stderr, None)
        self._reader = threading.Thread(target=self._read_pipe, args=arguments, daemon=True)
        self._reader.start()

    def close(self) -> ProcessResult:
        """Close the pipes, and terminate the child unless it exits within the grace period."""
        with contextlib.suppress(OSError):
            self.stdin.close()
        self.stdout.close()
        with self._watchdog:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_PERIOD_SECONDS)
            self._terminate()
        self._reader.join(_GRACE_PERIOD_SECONDS)
        return ProcessResult(self._process.returncode, b"", b"".join(self._stderr))
