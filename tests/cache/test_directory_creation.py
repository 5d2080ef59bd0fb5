import threading
import time

import pytest

from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.events import Logged


def test_failed_creation_leaves_no_files(tmp_path, job):
    def write_partial_directory(directory):
        (directory / "partial").touch()
        raise OSError("disk full")

    entry = CacheEntry(tmp_path / "tool")
    with pytest.raises(OSError, match="disk full"):
        entry.ensure_directory("the tool", write_partial_directory, job)
    entry.ensure_directory("the tool", lambda directory: (directory / "complete").touch(), job)
    assert [child.path.name for child in entry.list_children()] == ["complete"]


def test_concurrent_creation_waits_for_the_lock_and_logs_it(tmp_path, job, events):
    entry, populated_directories = CacheEntry(tmp_path / "tool"), []
    second_thread = threading.Thread(
        target=entry.ensure_directory, args=("the tool", populated_directories.append, job)
    )

    def populate_entry(directory):
        populated_directories.append(directory)
        second_thread.start()
        while not events:
            time.sleep(0.02)

    entry.ensure_directory("the tool", populate_entry, Job())
    second_thread.join()
    assert len(populated_directories) == 1
    assert events == [Logged("waiting for another process that is working on the tool", notice=True)]
