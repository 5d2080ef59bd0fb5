"""The lifecycle of the task that the progress line shows."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from rgpu_core import CancelledError, ConsentError, Job, RgpuError
from rgpu_core.events import Event
from rgpu_tui.app.services.job_runner import JobRunner
from rgpu_tui.app.services.notifications import NotificationService
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.progress import AppTask

_BACKGROUND_DISPLAY_DELAY_SECONDS = 0.5


class TaskManager:
    def __init__(self, state: AppState, jobs: JobRunner, notifications: NotificationService) -> None:
        self._state, self._jobs, self._notifications = state, jobs, notifications
        self._background_tasks: dict[int, AppTask] = {}
        # Called when only the current task and the log have changed.
        self.progress_listeners: list[Callable[[], None]] = []

    @property
    def blocking_task(self) -> AppTask | None:
        """The running task, unless a new task may preempt it."""
        task = self._state.running_task
        return task if task and not task.is_preemptible else None

    def check_availability(self) -> bool:
        """Return whether a task can start, and notify the user if not."""
        if task := self.blocking_task:
            self._notifications.show_notification(f"Still {task.title}. Press x to cancel it.", "warning")
        return task is None

    @contextlib.contextmanager
    def run_task(self, title: str, *, is_preemptible: bool = False) -> Iterator[AppTask]:
        """Show the block on the progress line. An `RgpuError` is suppressed and recorded as a problem."""
        state = self._state
        if state.running_task:
            self._jobs.signal_job(state.running_task.run_id, Job.cancel)
        task = state.task = AppTask(self._jobs.allocate_run_id(), title, is_preemptible=is_preemptible)
        if not is_preemptible:
            state.task_error = None
        state.log.append_text("title", title)
        state.notify_change()
        try:
            yield task
        except CancelledError:
            pass
        except ConsentError as error:
            task.set_result(None, f"Stopped: {error.message}")
        except RgpuError as error:
            state.task_error = error
            state.log.append_text("error", error.message)
            # A toast with the same message would hide the problems tab.
            self._notifications.clear_notifications()
            task.set_result(False, state.shorten_paths(error.message).partition("\n")[0])
        finally:
            if task.is_running:
                task.set_result(None, "Cancelled")
            state.notify_change()

    @contextlib.contextmanager
    def run_background_task(self, title: str) -> Iterator[AppTask]:
        """Show the block on the progress line only if it is slow, then restore the previous task."""
        state, previous_task = self._state, self._state.task
        task = AppTask(self._jobs.allocate_run_id(), title, is_preemptible=True)
        self._background_tasks[task.run_id] = task

        def show_task() -> None:
            if state.task is previous_task and not state.running_task:
                state.task = task
                state.notify_change()

        timer = asyncio.get_running_loop().call_later(_BACKGROUND_DISPLAY_DELAY_SECONDS, show_task)
        try:
            yield task
        finally:
            timer.cancel()
            del self._background_tasks[task.run_id]
            task.set_result(None, "")
            if state.task is task:
                state.task = previous_task
                state.notify_change()

    def cancel_task(self) -> None:
        if task := self._state.running_task:
            task.is_cancelling = True
            self._jobs.signal_job(task.run_id, Job.cancel)
            self._state.notify_change()

    def skip_optimizer(self) -> None:
        if task := self._state.running_task:
            task.skips_optimizer = True
            self._jobs.signal_job(task.run_id, Job.skip_optimizer)
            self._state.notify_change()

    def dispatch_events(self, events: list[tuple[int, Event]]) -> None:
        task = self._state.task
        for run_id, event in events:
            if task and task.run_id == run_id:
                task.handle_event(event)
                self._state.log.append_event(event)
            elif run_id in self._background_tasks:
                self._background_tasks[run_id].handle_event(event)
        if task and any(run_id == task.run_id for run_id, _ in events):
            for listener in self.progress_listeners:
                listener()
