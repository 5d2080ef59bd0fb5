"""Execution of blocking core calls in threads, with batched delivery of their events to the event loop."""

import asyncio
import contextlib
import contextvars
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future

from rgpu_core import CancelledError, Installation, Job
from rgpu_core.events import Event
from rgpu_tui.app.services.notifications import NotificationService

type EventHandler = Callable[[list[tuple[int, Event]]], None]
type ConsentHandler = Callable[[Installation], Coroutine[None, None, bool]]

# Events are batched over this interval. The batch size is limited so that input is handled between batches.
_BATCH_SECONDS = 0.04
_BATCH_SIZE = 2000
_SHUTDOWN_TIMEOUT_SECONDS = 5


class JobRunner:
    """Every event carries a run id, so that late events of a cancelled run are not attributed to the next run."""

    def __init__(
        self, on_events: EventHandler, request_consent: ConsentHandler, notifications: NotificationService
    ) -> None:
        self._on_events, self._request_consent, self._notifications = on_events, request_consent, notifications
        self._run_ids = itertools.count(1)
        self._jobs: dict[int, tuple[Job, threading.Thread]] = {}
        self._waiting_run_ids: set[int] = set()
        self._queue: deque[tuple[int, Event]] = deque()
        self._is_delivery_scheduled = False

    @property
    def is_idle(self) -> bool:
        return self._jobs.keys() <= self._waiting_run_ids and not self._queue

    def allocate_run_id(self) -> int:
        return next(self._run_ids)

    async def run_job[T](self, function: Callable[[Job], T], run_id: int | None = None) -> T:
        """Call `function` in a thread, converting exceptions to `RgpuError`.

        Without `run_id`, the job reports no events and may not install anything.
        """
        if run_id is None:
            return await self._run_in_thread(function, self.allocate_run_id(), Job())
        return await self._run_in_thread(function, run_id, self._create_reporting_job(run_id))

    async def run_with_job[T](self, function: Callable[[Job], T], job: Job) -> T:
        """Like `run_job`, with a `job` that the caller can cancel."""
        return await self._run_in_thread(function, self.allocate_run_id(), job)

    async def run_blocking_wait[T](self, function: Callable[[Job], T], job: Job) -> T:
        """Like `run_job`, for a `function` that waits for an external event. The runner counts as idle meanwhile."""
        run_id = self.allocate_run_id()
        self._waiting_run_ids.add(run_id)
        try:
            return await self._run_in_thread(function, run_id, job)
        finally:
            self._waiting_run_ids.discard(run_id)

    async def _run_in_thread[T](self, function: Callable[[Job], T], run_id: int, job: Job) -> T:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def call_function() -> None:
            try:
                future.set_result(function(job))
            except BaseException as error:
                future.set_exception(error)
            finally:
                del self._jobs[run_id]

        thread = threading.Thread(target=call_function, name=f"run-{run_id}", daemon=True)
        self._jobs[run_id] = job, thread
        with self._notifications.convert_errors():
            thread.start()
            try:
                return await asyncio.wrap_future(future)
            except asyncio.CancelledError:
                self.signal_job(run_id, Job.cancel)
                raise
            finally:
                while self._queue:
                    self._deliver_batch()

    def _create_reporting_job(self, run_id: int) -> Job:
        loop = asyncio.get_running_loop()
        # Textual stores the active app in a context variable, which is not set in the core's threads.
        app_context = contextvars.copy_context()

        def enqueue_event(event: Event) -> None:
            self._queue.append((run_id, event))
            if not self._is_delivery_scheduled:
                self._is_delivery_scheduled = True
                # The loop is closed after the app exits.
                with contextlib.suppress(RuntimeError):
                    run_in_context = app_context.copy().run
                    loop.call_soon_threadsafe(loop.call_later, _BATCH_SECONDS, run_in_context, self._deliver_events)

        def wait_for_consent(installation: Installation) -> bool:
            future = app_context.copy().run(asyncio.run_coroutine_threadsafe, self._request_consent(installation), loop)
            while not job.cancelled:
                with contextlib.suppress(TimeoutError):
                    return future.result(0.1)
            raise CancelledError

        job = Job(enqueue_event, wait_for_consent)
        return job

    def _deliver_events(self) -> None:
        self._is_delivery_scheduled = False
        self._deliver_batch()
        if self._queue:
            self._is_delivery_scheduled = True
            asyncio.get_running_loop().call_later(0.005, self._deliver_events)

    def _deliver_batch(self) -> None:
        self._on_events([self._queue.popleft() for _ in range(min(len(self._queue), _BATCH_SIZE))])

    def signal_job(self, run_id: int, method: Callable[[Job], None]) -> None:
        """Call `method` on the job in a new thread, because terminating a process can take a second."""
        if entry := self._jobs.get(run_id):
            job, _ = entry
            threading.Thread(target=method, args=(job,)).start()

    def shut_down(self) -> None:
        """Cancel all jobs, which terminates their child processes, and wait for the threads to clean up."""
        entries = list(self._jobs.values())
        for job, _ in entries:
            job.cancel()
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for _, thread in entries:
            thread.join(max(deadline - time.monotonic(), 0))
