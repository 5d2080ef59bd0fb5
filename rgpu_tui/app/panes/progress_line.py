"""The status line with the progress of the running task or the result of the last task."""

import time

from textual.content import Content

from rgpu_tui.app.content import join_fields, join_text, render_check
from rgpu_tui.app.details.guidance import suggest_next_step
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.progress import AppTask, StageProgress
from rgpu_tui.app.styles import ACCENT, BOLD, FAINT, KEY, MUTED, PRIMARY, WARNING, TextLike
from rgpu_tui.app.widgets.segment_bar import BarSegment, SegmentBar
from rgpu_tui.formatting import format_duration

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAMES_PER_SECOND = 8


class ProgressLine(SegmentBar):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.state = state

    def on_mount(self) -> None:
        self._timer = self.set_interval(1 / _FRAMES_PER_SECOND, self.refresh, pause=True)

    def sync_state(self) -> None:
        if self.state.running_task:
            self._timer.resume()
        else:
            self._timer.pause()
        self.refresh()

    def get_segments(self, width: int) -> list[BarSegment]:
        task = self.state.task
        if task is None:
            return [(join_text(" ", suggest_next_step(self.state)), "")]
        text = _render_running_task(task, width) if task.is_running else _render_finished_task(task)
        return [(text, "show_tab('log')")]


def _get_frame_index() -> int:
    return int(time.monotonic() * _FRAMES_PER_SECOND)


def _render_running_task(task: AppTask, width: int) -> Content:
    spinner = KEY(_SPINNER[_get_frame_index() % len(_SPINNER)])
    active_stage = next((stage for stage in reversed(task.stages.values()) if stage.running_subjects), None)
    if task.is_cancelling or active_stage is None:
        title = "cancelling" if task.is_cancelling else task.title
        return join_text(" ", spinner, f" {title}  ", MUTED(join_fields(_format_seconds(task.seconds), task.notice)))
    finished_stages = [stage for stage in task.stages.values() if not stage.running_subjects and width >= 110]
    event, seconds_left = active_stage.latest_event, active_stage.remaining_seconds
    has_item_count = event and event.total > 1 and event.done.is_integer() and event.total.is_integer()
    estimate = f", about {_format_seconds(seconds_left + 1)} left" if seconds_left else ""
    fields = join_fields(
        f"{event.done:.0f}/{event.total:.0f}" if event and has_item_count else "",
        _format_seconds(active_stage.seconds) + estimate,
        PRIMARY(event.current if event and event.current else task.notice or min(active_stage.running_subjects)),
        _render_slowest_pass(task),
    )
    bar = _render_progress_bar(active_stage.fraction, min(max(width // 6, 10), 30))
    prefix = join_text(" ", *map(_render_finished_stage, finished_stages))
    return join_text(prefix, spinner, BOLD(f" {active_stage.stage} "), bar, " ", fields)


def _format_seconds(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 59.5 else format_duration(max(seconds, 60))


def _render_progress_bar(fraction: float | None, width: int) -> Content:
    if fraction is None:
        start = _get_frame_index() % (width + 4) - 4
        filled_cells = range(start, start + 4)
    else:
        filled_cells = range(round(fraction * width))
    return join_text(*(ACCENT("━") if index in filled_cells else FAINT("─") for index in range(width)))


def _render_finished_stage(stage: StageProgress) -> Content:
    return join_text(render_check(not stage.has_failed), MUTED(f" {stage.stage} {format_duration(stage.seconds)}   "))


def _render_finished_task(task: AppTask) -> Content:
    symbol = WARNING("■") if task.succeeded is None else render_check(task.succeeded)
    timed_stages = (stage for stage in task.stages.values() if stage.seconds > 0.001)
    stages = [f"{stage.stage} {format_duration(stage.seconds)}" for stage in timed_stages]
    return join_text(" ", symbol, " ", join_fields(task.summary, *map(MUTED, stages), _render_slowest_pass(task)))


def _render_slowest_pass(task: AppTask) -> TextLike:
    event = task.slowest_pass
    return MUTED(f"slowest {event.name} {format_duration(event.seconds)}") if event and event.seconds > 0.1 else ""
