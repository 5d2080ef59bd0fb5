import os
import time

import pytest

from rgpu_core.base.inputs import InputSet, compute_fingerprint
from tests.support import write_files

TEN_SECONDS_NS = 10**10


def fingerprint_paths(*paths, **options):
    return compute_fingerprint(InputSet.from_paths(paths), {}, **options)


def test_fingerprint_compares_content_and_stores_no_variable_value(tmp_path):
    source, missing_path = tmp_path / "lib.rs", tmp_path / "build.rs"
    source.write_text("old")
    environment = {"TOKEN": "secret"}
    fingerprint = compute_fingerprint(InputSet.from_paths([source, missing_path], environment), environment)
    assert "secret" not in repr(fingerprint)
    status = source.stat()
    os.utime(source, (0, 0))
    assert fingerprint.find_change(environment) is None
    assert fingerprint.find_change({}) == "TOKEN"
    missing_path.touch()
    assert fingerprint.find_change(environment) == str(missing_path)
    source.write_text("new")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(fingerprint.iterate_changes(environment)) == [str(source), str(missing_path)]


def test_fingerprint_by_status_detects_a_timestamp_change(tmp_path):
    source = write_files(tmp_path, {"lib.rs": ""}) / "lib.rs"
    fingerprint = fingerprint_paths(source, by_status=True)
    assert fingerprint.find_change({}) is None
    os.utime(source, (0, 0))
    assert fingerprint.find_change({}) == str(source)


def test_path_modified_after_the_start_time_is_always_changed(tmp_path):
    (tmp_path / "lib.rs").write_text("old")
    for path in (tmp_path / "lib.rs", tmp_path):
        assert fingerprint_paths(path, start_time_ns=time.time_ns() - TEN_SECONDS_NS).find_change({}) == str(path)
        assert fingerprint_paths(path, start_time_ns=time.time_ns() + TEN_SECONDS_NS).find_change({}) is None


def test_merging_different_states_of_a_path_marks_it_changed(tmp_path):
    source = write_files(tmp_path, {"lib.rs": "old"}) / "lib.rs"
    previous_fingerprint = fingerprint_paths(source)
    source.write_text("new")
    assert (previous_fingerprint | fingerprint_paths(source)).find_change({}) == str(source)


def test_directory_fingerprint_excludes_build_output(tmp_path):
    write_files(tmp_path, {"Cargo.toml": "", "src/target/a.rs": "", "target/a": "", "out/CACHEDIR.TAG": ""})
    (tmp_path / "src/loop").symlink_to(tmp_path)
    fingerprint = fingerprint_paths(tmp_path)
    write_files(tmp_path, {"target/b": "", "out/b": "", ".git/index": ""})
    assert fingerprint.find_change({}) is None
    write_files(tmp_path, {"src/target/b.rs": ""})
    assert fingerprint.find_change({}) == str(tmp_path)


def test_manifest_fingerprint_ignores_comments_and_metadata(tmp_path):
    manifest = write_files(tmp_path, {"Cargo.toml": '[package]\nname = "a"\n'}) / "Cargo.toml"
    fingerprint = compute_fingerprint(InputSet(manifests=(str(manifest),)), {})
    manifest.write_text('# Comment\n[package]\nname = "a"\nmetadata.rgpu.target = "vulkan1.1"\n')
    assert fingerprint.find_change({}) is None
    for text in ('[package]\nname = "b"\n', "[invalid"):
        manifest.write_text(text)
        assert fingerprint.find_change({}) == str(manifest)


def test_input_set_union_keeps_order_and_contains_nested_paths(tmp_path):
    write_files(tmp_path, {"src/lib.rs": ""})
    inputs = InputSet(files=("b", "a")) | InputSet.from_paths(["a", tmp_path / "src"], ["NAME"])
    assert inputs == InputSet(files=("b", "a"), directories=(str(tmp_path / "src"),), variables=("NAME",))
    assert inputs.contains(tmp_path / "src/new.rs")
    assert not inputs.contains(tmp_path / "build.rs")


def wait_for_start_time():
    """Return a time that is after every previous timestamp and before every later one."""
    time.sleep(0.02)
    start_time_ns = time.time_ns()
    time.sleep(0.02)
    return start_time_ns


def test_missing_file_is_unknown_if_it_was_read_and_absent_if_it_is_optional(tmp_path):
    deleted_path, optional_path = str(tmp_path / "deleted.rs"), str(tmp_path / "build.rs")
    fingerprint = compute_fingerprint(InputSet((deleted_path,), optional_files=(optional_path,)), {}, time.time_ns())
    assert list(fingerprint.iterate_changes({})) == [deleted_path]
    assert fingerprint.inputs == InputSet((deleted_path,), optional_files=(optional_path,))


@pytest.mark.parametrize("change", ["rename directory", "replace symlink", "delete entry", "add sibling"])
def test_path_that_is_redirected_after_the_start_time_is_changed(tmp_path, change):
    write_files(tmp_path, {"old/src/lib.rs": "old", "old/src/other.rs": "", "new/src/lib.rs": "new"})
    (tmp_path / "inner").symlink_to("old")
    (tmp_path / "outer").symlink_to("inner")
    start_time_ns = wait_for_start_time()
    if change == "rename directory":
        (tmp_path / "old").rename(tmp_path / "backup")
        (tmp_path / "new").rename(tmp_path / "old")
    elif change == "replace symlink":
        (tmp_path / "inner").unlink()
        (tmp_path / "inner").symlink_to("new")
    elif change == "delete entry":
        (tmp_path / "old/src/other.rs").unlink()
    else:
        (tmp_path / "old/notes.txt").touch()
    path = tmp_path / ("outer/src" if change == "delete entry" else "outer/src/lib.rs")
    expected = None if change == "add sibling" else str(path)
    assert fingerprint_paths(path, start_time_ns=start_time_ns).find_change({}) == expected


def test_merging_different_values_of_a_variable_marks_it_changed():
    old, new = (compute_fingerprint(InputSet(variables=("NAME",)), {"NAME": value}) for value in ("old", "new"))
    assert (old | new).find_change({"NAME": "new"}) == "NAME"
