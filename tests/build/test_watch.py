import json
import os
import threading
import time

import pytest

from rgpu_core import CancelledError, Job, Overrides, Workbench
from tests.build.test_stale_outputs import PROFILE
from tests.support import TOOLCHAIN, append_text, requires_main_release, write_files


@pytest.fixture
def job():
    """A job with a timeout, so that a missed change fails the test instead of hanging it."""
    job = Job()
    timer = threading.Timer(20, job.cancel)
    timer.start()
    yield job
    timer.cancel()


@pytest.fixture
def changes(demo, job):
    watch = Workbench(demo).watch(job=job)
    assert next(watch) == frozenset()
    return watch


def run_after_delay(action):
    threading.Timer(0.25, action).start()


def test_multiple_writes_during_a_build_trigger_one_rebuild(demo, changes):
    modified_paths = {demo / "shaders/src/lib.rs", demo / "common/src/lib.rs", demo / "shaders/Cargo.toml"}
    for path in [*modified_paths, *modified_paths]:
        path.write_text(path.read_text() + "\n")
    assert next(changes) == modified_paths

    draw = demo / "shaders/src/draw.rs"
    run_after_delay(lambda: draw.write_text(""))
    assert next(changes) == {draw}


def test_host_code_editor_files_and_output_are_ignored(demo, changes):
    (demo / "target").mkdir()
    for name in ("host/src/main.rs", "shaders/src/.lib.rs.swp", "shaders/src/lib.rs~", "target/x"):
        (demo / name).write_text("")
    run_after_delay((demo / "shaders/src/draw.rs").unlink)
    assert next(changes) == {demo / "shaders/src/draw.rs"}


def test_file_in_a_new_directory_and_older_mtime_are_detected(demo, changes):
    new_file = demo / "shaders/src/post/blur.rs"
    run_after_delay(lambda: (new_file.parent.mkdir(), run_after_delay(new_file.touch)))
    assert next(changes) == {new_file}
    os.utime(new_file, (0, 0))
    assert next(changes) == {new_file}


def test_cancellation_ends_the_watch(demo):
    job = Job()
    watch = Workbench(demo).watch(job=job)
    next(watch)
    run_after_delay(job.cancel)
    with pytest.raises(CancelledError):
        next(watch)


def test_deletion_of_an_input_discovered_by_the_build_is_detected(demo, tools, job):
    profile, workbench = demo / "device.json", Workbench(demo)
    profile.write_text(json.dumps(PROFILE))
    # The file must be older than the start of the first build.
    time.sleep(0.05)
    watch = workbench.watch(job=job)
    next(watch)
    workbench.build(overrides=Overrides(device=str(profile))).raise_for_errors()
    run_after_delay(profile.unlink)
    assert next(watch) == {profile}


@pytest.mark.compiler
@requires_main_release
def test_file_that_never_compiled_is_watched(demo, tools):
    table, workbench, job = demo / "table.rs", Workbench(demo, toolchain=TOOLCHAIN), Job()
    table.write_text("const BROKEN: u32 = 1.5;")
    with (demo / "shaders/src/lib.rs").open("a") as source:
        source.write('include!("../../table.rs");\n')
    watch = workbench.watch(job=job)
    next(watch)
    assert not workbench.build().ok
    table.write_text("")
    run_after_delay(job.cancel)
    assert table in next(watch)


@pytest.mark.compiler
@requires_main_release
def test_missing_include_in_a_missing_directory_is_watched(demo, tools, job):
    workbench = Workbench(demo, toolchain=TOOLCHAIN)
    append_text(demo / "common/src/lib.rs", 'include!("../../data/table.rs");\n')
    watch = workbench.watch(job=job)
    next(watch)
    assert not workbench.build().ok
    run_after_delay(lambda: write_files(demo, {"data/table.rs": ""}))
    assert {path.resolve() for path in next(watch)} == {demo / "data/table.rs"}
