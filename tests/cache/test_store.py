import os
import shutil
from pathlib import Path

import pytest
from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.files import compute_digest
from rgpu_core.cache.store import CacheKind, CacheStore
from tests.support import write_files
from tests.toolchain.helpers import collect_log_text


class SampleRecord(Struct):
    path: Path
    data: bytes


@pytest.fixture
def store(tmp_path):
    return CacheStore(Context(frozendict(), tmp_path / "cache", None))


@pytest.fixture
def entry(store):
    return store.get_entry(CacheKind.COMPILER_SUPPORT, "key")


def populate_directory(directory):
    write_files(directory, {"bin/program": "original", "share/notes": "text"})


def overwrite_with_same_size(path):
    path.write_text("modified")
    os.utime(path, (1, 1))


def test_key_depends_on_the_format_version(store, entry, monkeypatch):
    monkeypatch.setattr("rgpu_core.cache.store.FORMAT_VERSION", "next")
    assert store.get_entry(CacheKind.COMPILER_SUPPORT, "key") != entry


def test_record_round_trips_and_any_corruption_is_a_miss(entry):
    record = SampleRecord(Path(os.fsdecode(b"/not-utf8-\xff")), b"\n\0")
    assert entry.load_record(SampleRecord) is None
    entry.save_record(record)
    assert (entry.load_record(SampleRecord), entry.load_record(int)) == (record, None)
    content = entry.path.read_bytes()
    for index in range(len(content)):
        for corrupt in (content[:index], content[:index] + bytes([content[index] ^ 0x80]) + content[index + 1 :]):
            entry.path.write_bytes(corrupt)
            assert entry.load_record(SampleRecord) is None


def test_unwritable_cache_raises_only_for_a_required_record(store, entry):
    store.root.touch()
    entry.save_record(1)
    with pytest.raises(NotADirectoryError):
        entry.save_record(1, required=True)


def test_blob_is_verified_against_its_digest(entry):
    entry.write_blob(b"module")
    assert entry.read_blob(compute_digest(b"module")) == b"module"
    assert entry.read_blob(compute_digest(b"other")) is None


@pytest.mark.parametrize("corrupt_file", [Path.unlink, lambda path: os.truncate(path, 1), overwrite_with_same_size])
def test_corrupt_directory_is_recreated(entry, job, events, corrupt_file):
    program = entry.ensure_directory("sample", populate_directory, job) / "bin/program"
    corrupt_file(program)
    assert not entry.is_intact()
    entry.ensure_directory("sample", populate_directory, job)
    assert program.read_text() == "original"
    assert "is corrupt" in collect_log_text(events)


def test_changed_mtimes_and_unmatched_files_keep_a_directory_intact(entry, job):
    directory = entry.ensure_directory("sample", populate_directory, job, patterns=["bin/*"])
    os.utime(directory / "bin/program", (1, 1))
    shutil.rmtree(directory / "share")
    assert entry.is_intact()


def test_only_an_installation_is_intact_without_a_manifest(store, entry):
    tool = store.get_named_entry(CacheKind.TOOLS, "tool")
    assert not tool.is_intact()
    populate_directory(tool.path)
    populate_directory(entry.path)
    assert (tool.is_intact(), entry.is_intact()) == (True, False)


def test_failed_replacement_keeps_the_previous_directory(entry):
    def write_partial_directory(directory):
        (directory / "partial").touch()
        raise OSError("disk full")

    entry.replace_directory(populate_directory)
    with pytest.raises(OSError, match="disk full"):
        entry.replace_directory(write_partial_directory)
    assert entry.is_intact()
    assert list(entry.path.parent.iterdir()) == [entry.path]


def test_children_are_listed_newest_first(entry):
    for name, mtime in (("a", 2), ("b", 3), ("c", 1), (".staging", 4)):
        (entry / name).write_blob(b"")
        os.utime(entry.path / name, (mtime, mtime))
    assert [child.path.name for child in entry.list_children()] == ["b", "a", "c"]
