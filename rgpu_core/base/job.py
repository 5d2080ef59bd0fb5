"""`Job`: the event handler, consent callback, context and child processes of one operation."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self
lazy import copy
lazy from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from rgpu_core.base.context import Context, read_context
from rgpu_core.base.errors import CancelledError, ConsentError, Failure
from rgpu_core.events import CommandStarted, Event, Logged, Stage, StageFinished, StageStarted
lazy from rgpu_core.base.processes import ChildProcess, LineHandler, ProcessResult


class Installation(Struct, frozen=True):
    """A request for consent. `what` names the software; `detail` gives its source, destination and duration."""

    what: str
    detail: str


class _SharedState:
    """The state that a job shares with the copies that `Job.bind` creates."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        # The value is true for an optimizer process.
        self.children: dict[ChildProcess, bool] = {}
        self.deferred_task: Callable[[], object] | None = None
        self.cancelled = False
        self.optimizer_skipped = False


class Job:
    """Any thread may call `cancel` and `skip_optimizer`, and `on_event` may be called on any thread."""

    def __init__(
        self,
        on_event: Callable[[Event], None] | None = None,
        consent: Callable[[Installation], bool] | bool = False,
        *,
        context: Context | None = None,
    ) -> None:
        self._on_event, self._consent, self._context = on_event, consent, context
        self._state = _SharedState()

    @property
    def context(self) -> Context:
        self._context = self._context or read_context()
        return self._context

    @property
    def cancelled(self) -> bool:
        return self._state.cancelled

    @property
    def optimizer_skipped(self) -> bool:
        return self._state.optimizer_skipped

    def bind(self, context: Context) -> Self:
        """Return this job with another `context`. Cancelling either cancels both."""
        bound_job = copy.copy(self)
        bound_job._context = context
        return bound_job

    def emit(self, event: Event) -> None:
        if self._on_event is not None:
            self._on_event(event)

    def log(self, text: str, *, notice: bool = False) -> None:
        self.emit(Logged(text, notice))

    @contextmanager
    def report_stage(self, stage: Stage, subject: str) -> Iterator[list[Failure]]:
        """The stage fails if the block raises, or adds an item to the yielded list."""
        self.raise_if_cancelled()
        self.emit(StageStarted(stage, subject))
        start_time, succeeded = time.perf_counter(), False
        failures: list[Failure] = []
        try:
            yield failures
            succeeded = not failures
        finally:
            self.emit(StageFinished(stage, subject, time.perf_counter() - start_time, succeeded))

    def require_consent(self, name: str, detail: str) -> None:
        if self.context.is_offline:
            hint = "run without --offline, --frozen and CARGO_NET_OFFLINE"
            raise ConsentError(f"{name} is not installed, and the network is disabled", hint=hint)
        is_approved = self._consent(Installation(name, detail)) if callable(self._consent) else self._consent
        self.raise_if_cancelled()
        if not is_approved:
            raise ConsentError(f"{name} is not installed. {detail}", hint="pass --yes to install it")

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise CancelledError

    def cancel(self) -> None:
        self._state.cancelled = True
        self._abort_children(only_optimizers=False)

    def skip_optimizer(self) -> None:
        """Terminate running optimizers and start no more. The job continues with unoptimized modules."""
        self._state.optimizer_skipped = True
        self._abort_children(only_optimizers=True)

    def _abort_children(self, *, only_optimizers: bool) -> None:
        with self._state.lock:
            children = dict(self._state.children)
        for child, is_optimizer in children.items():
            if is_optimizer or not only_optimizers:
                child.abort()

    def defer_until_next_command(self, task: Callable[[], object] | None) -> None:
        """Start `task` on a thread when the next child process starts, to overlap it with the wait."""
        self._state.deferred_task = task

    def run(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes | None = None,
        on_stdout: LineHandler | None = None,
        on_stderr: LineHandler | None = None,
        timeout: float | None = None,
        is_optimizer: bool = False,
    ) -> ProcessResult:
        """Run `command` to completion. `env` replaces the environment. A non-zero exit status does not raise."""
        argv, base_env, state = tuple(map(str, command)), self.context.environment, self._state
        env = base_env if env is None else env
        overrides = tuple((name, value) for name, value in env.items() if base_env.get(name) != value)
        self.emit(CommandStarted(argv, None if cwd is None else str(cwd), overrides))
        with state.lock:
            self.raise_if_cancelled()
            child = ChildProcess(argv, cwd, env, stdin)
            state.children[child] = is_optimizer
            if state.deferred_task:
                threading.Thread(target=state.deferred_task).start()
                state.deferred_task = None
        try:
            if is_optimizer and self.optimizer_skipped:
                child.abort()
            result = child.communicate(on_stdout, on_stderr, timeout)
        finally:
            with state.lock:
                del state.children[child]
        self.raise_if_cancelled()
        return result

    @contextmanager
    def supervise_child(self, child: ChildProcess) -> Iterator[None]:
        """Within the block, `cancel` terminates `child`, a process that can outlive this job."""
        with self._state.lock:
            self.raise_if_cancelled()
            self._state.children[child] = False
        try:
            yield
        finally:
            with self._state.lock:
                del self._state.children[child]

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply `function` to `items` with one thread per available core. The results keep the order of `items`."""
        if len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            try:
                return list(pool.map(function, items))
            except KeyboardInterrupt:
                self.cancel()
                raise
