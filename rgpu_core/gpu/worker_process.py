"""The host side of the worker process. A driver crash or hang fails only the request that caused it."""

import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rgpu_core.base.job import Job
from rgpu_core.base.processes import PipedProcess
from rgpu_core.events import CommandStarted
from rgpu_core.gpu.model import DispatchStatus
from rgpu_core.gpu.worker.protocol import TIMEOUT_EXIT_STATUS, Response, read_frame, write_frame

WORKER_DIRECTORY = Path(__file__).with_name("worker")
_VULKAN_COMMAND = (sys.executable, "-P", "-S", str(WORKER_DIRECTORY / "__main__.py"), "-")
# The worker enforces the timeout of a request. The host waits this much longer, in case the worker itself hangs.
_STARTUP_TIMEOUT_SECONDS = 60


class WorkerError(Exception):
    """A request failed, and the worker process has exited."""

    def __init__(self, status: DispatchStatus, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message


class Worker:
    """Starts the process on demand, with the environment `variables`. `launcher` precedes `command`."""

    def __init__(
        self, variables: Mapping[str, str], launcher: Sequence[str] = (), command: Sequence[str] = _VULKAN_COMMAND
    ) -> None:
        self._variables, self._command = variables, (*launcher, *command)
        self._process: PipedProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()

    def send_request(self, request: Mapping[str, object], timeout_seconds: float, job: Job) -> Any:
        """Return the result of `request`, or raise WorkerError."""
        job.raise_if_cancelled()
        process = self._process = self._process or self._start_process(job)
        watchdog = threading.Timer(timeout_seconds + _STARTUP_TIMEOUT_SECONDS, process.abort)
        watchdog.daemon = True
        response: Response | None = None
        try:
            with job.supervise_child(process):
                watchdog.start()
                write_frame(process.stdin, {**request, "timeout_seconds": timeout_seconds})
                response = read_frame(process.stdout)
        except OSError, EOFError:
            pass
        except BaseException:
            # The pipes can be in the middle of a frame.
            process.abort()
            self.close()
            raise
        finally:
            has_expired = watchdog.finished.is_set()
            watchdog.cancel()
        if response and response["error"] is None and not job.cancelled:
            return response["result"]
        self._process = None
        exit_state = process.close()
        job.raise_if_cancelled()
        if stderr := exit_state.stderr_text.strip():
            job.log(stderr)
        if response:
            raise WorkerError("failed", str(response["error"]))
        if has_expired or exit_state.returncode == TIMEOUT_EXIT_STATUS:
            raise WorkerError("timed-out", f"timed out after {timeout_seconds:g} s")
        _, _, last_line = stderr.rpartition("\n")
        cause = f"{last_line} ({exit_state.exit_description})" if last_line else exit_state.exit_description
        raise WorkerError("crashed", f"the driver crashed: {cause}")

    def _start_process(self, job: Job) -> PipedProcess:
        job.emit(CommandStarted(self._command, None, tuple(self._variables.items())))
        return PipedProcess(self._command, {**job.context.environment, **self._variables})
