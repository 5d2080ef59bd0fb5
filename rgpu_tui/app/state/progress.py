"""The progress of a task, derived from its events."""

import time

from rgpu_core.events import Event, Logged, PassFinished, Progress, Stage, StageFinished, StageStarted

# rust-gpu links during the compile stage, and reports progress without start and finish events.
_BACKEND_LINK_SUBJECT = "rust-gpu's link"


class StageProgress:
    """The progress of one stage over all its subjects, which may run concurrently."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.running_subjects: set[str] = set()
        self.has_failed = False
        self.latest_event: Progress | None = None
        self._accumulated_seconds = 0.0
        self._start_time = time.monotonic()

    def start_subject(self, subject: str) -> None:
        if not self.running_subjects:
            self._start_time = time.monotonic()
            self.latest_event = None
        self.running_subjects.add(subject)

    def finish_subject(self, subject: str, succeeded: bool) -> None:
        seconds = self.seconds
        self.running_subjects.discard(subject)
        self.has_failed |= not succeeded
        if not self.running_subjects:
            self._accumulated_seconds = seconds

    @property
    def seconds(self) -> float:
        return self._accumulated_seconds + (time.monotonic() - self._start_time if self.running_subjects else 0)

    @property
    def fraction(self) -> float | None:
        """The completed fraction, or None if it is unknown."""
        event = self.latest_event
        return min(event.done / event.total, 1) if event and event.total else None

    @property
    def remaining_seconds(self) -> float | None:
        """The estimate from the previous run, or None once it is exceeded."""
        if self.latest_event is None or self.latest_event.estimate is None:
            return None
        remaining_seconds = self.latest_event.estimate - (time.monotonic() - self._start_time)
        return remaining_seconds if remaining_seconds > 0 else None


class AppTask:
    """An operation that the progress line shows."""

    def __init__(self, run_id: int, title: str, *, is_preemptible: bool = False) -> None:
        self.run_id, self.title, self.is_preemptible = run_id, title, is_preemptible
        self.stages: dict[Stage, StageProgress] = {}
        self.slowest_pass: PassFinished | None = None
        # The latest notice, such as the lock that the task is waiting for.
        self.notice = ""
        self.has_consent = self.is_cancelling = self.skips_optimizer = False
        # None while running, and for a task that ended without success or failure, such as a cancelled task.
        self.succeeded: bool | None = None
        self.summary = ""
        self._start_time = time.monotonic()
        self._end_time: float | None = None

    @property
    def seconds(self) -> float:
        return (self._end_time or time.monotonic()) - self._start_time

    @property
    def is_running(self) -> bool:
        return self._end_time is None

    def set_result(self, succeeded: bool | None, summary: str) -> None:
        self.succeeded, self.summary, self._end_time = succeeded, summary, time.monotonic()

    def handle_event(self, event: Event) -> None:
        match event:
            case StageStarted(stage, subject):
                self._get_stage(stage).start_subject(subject)
            case Logged(text, notice=True):
                self.notice = text
            case Progress(stage):
                if stage == "compile":
                    self._finish_backend_link(succeeded=True)
                elif stage == "link" and not self._get_stage(stage).running_subjects:
                    self._get_stage(stage).start_subject(_BACKEND_LINK_SUBJECT)
                self._get_stage(stage).latest_event = event
            case StageFinished(stage, subject, _, succeeded):
                self._finish_backend_link(succeeded=succeeded)
                self._get_stage(stage).finish_subject(subject, succeeded)
            case PassFinished(seconds=seconds) if self.slowest_pass is None or seconds > self.slowest_pass.seconds:
                self.slowest_pass = event

    def _finish_backend_link(self, *, succeeded: bool) -> None:
        if (link := self.stages.get("link")) and _BACKEND_LINK_SUBJECT in link.running_subjects:
            link.finish_subject(_BACKEND_LINK_SUBJECT, succeeded)

    def _get_stage(self, stage: Stage) -> StageProgress:
        if stage not in self.stages:
            self.stages[stage] = StageProgress(stage)
        return self.stages[stage]
