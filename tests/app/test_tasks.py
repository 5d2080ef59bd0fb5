import asyncio
import threading

from rgpu_core.events import PassFinished, Progress, StageStarted
from rgpu_tui.app.state.progress import AppTask
from tests.app.driver import open_app


def test_task_records_slowest_pass():
    task = AppTask(1, "build")
    for name, seconds in (("prune", 0.2), ("optimize", 1800), ("validate", 3)):
        task.handle_event(PassFinished("shaders/default", name, seconds))
    assert task.slowest_pass.name == "optimize"


async def test_late_events_of_preempted_task_are_dropped(empty_directory):
    async with open_app(empty_directory) as driver:
        context, resume = driver.app.context, threading.Event()

        def log_after_resume(job):
            resume.wait()
            job.log("late message")

        with context.tasks.run_task("first", is_preemptible=True) as first_task:
            first_job = asyncio.create_task(context.jobs.run_job(log_after_resume, first_task.run_id))
            await asyncio.sleep(0)
            with context.tasks.run_task("second") as second_task:
                resume.set()
                await first_job
                await context.jobs.run_job(lambda job: job.log("current message"), second_task.run_id)
        assert [entry.text for entry in driver.state.log.entries] == ["first", "second", "current message"]


async def test_progress_line_shows_current_pass_estimate_and_slowest_pass(empty_directory):
    async with open_app(empty_directory) as driver:

        def emit_events(job):
            job.emit(StageStarted("compile", "shaders"))
            job.emit(PassFinished("shaders", "inline", 12.0))
            job.emit(Progress("link", "shaders", 12.5, 600.5, "structurize", estimate=600.5))

        with driver.app.context.tasks.run_task("building") as task:
            await driver.app.context.jobs.run_job(emit_events, task.run_id)
            await driver.wait_until("structurize")
            driver.find_line("link", "min", "left", "slowest inline 12.0 s")
