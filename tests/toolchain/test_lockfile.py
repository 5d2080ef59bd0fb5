from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import CancelledError, InputError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.toolchain.dependency_pins import PinViolation, find_pin_violations
from rgpu_core.toolchain.lockfile import Lockfile, read_lockfile
from rgpu_core.toolchain.lockfile_update import create_lockfile
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.spirv_std import resolve_spirv_std_source
from rgpu_core.toolchain.status import get_toolchain_status
from rgpu_core.toolchain.version_requirement import parse_version
from tests.support import ALPHA_VERSION, bind_toolchain
from tests.toolchain.helpers import (
    CRATES_IO,
    collect_commands,
    format_lockfile,
    write_locked_shader,
    write_proxy_toolchain,
    write_shader,
)

GIT_SOURCE = f"git+https://example.invalid/rust-gpu?branch=main#{'a' * 40}"


def write_shader_with_packages(tmp_path, *packages):
    return write_shader(tmp_path / "work", 'spirv-std = "*"', files={"Cargo.lock": format_lockfile(*packages)})


def test_direct_spirv_std_is_selected_and_a_duplicate_is_reported(tmp_path, rustup_home, job):
    crate = write_shader_with_packages(
        tmp_path,
        ("another", "0.1.0", None, ["spirv-std 0.11.0"]),
        ("helper", "1.0.0", CRATES_IO, [f"spirv-std 0.9.0 ({CRATES_IO})"]),
        ("shader", "0.1.0", None, ["helper", f"spirv-std 0.9.0 ({GIT_SOURCE.partition('#')[0]})"]),
        ("spirv-std", "0.9.0", CRATES_IO, []),
        ("spirv-std", "0.9.0", GIT_SOURCE, []),
        ("spirv-std", "0.11.0", CRATES_IO, []),
    )
    status = get_toolchain_status(crate, job)
    url = "https://example.invalid/rust-gpu"
    assert status.spirv_std == PackageSource(kind="git", version="0.9.0", location=url, commit="a" * 40)
    assert status.duplicate_spirv_stds == (PackageSource(kind="registry", version="0.9.0"),)
    assert status.release is None, "a git source is not the published 0.9.0"


def test_transitive_spirv_std_is_resolved(tmp_path):
    crate = write_shader_with_packages(
        tmp_path,
        ("shader", "0.1.0", None, ["helper"]),
        ("helper", "1.0.0", CRATES_IO, ["shader", "spirv-std"]),
        ("spirv-std", "0.10.0", CRATES_IO, []),
    )
    assert resolve_spirv_std_source(crate, read_lockfile(crate), read_context()).version == "0.10.0"


@pytest.mark.parametrize(
    ("requirement", "locked", "is_outdated"),
    [
        ("0.11", "0.10.0", True),
        ("=0.10.0", ALPHA_VERSION, True),
        (ALPHA_VERSION, "0.10.0", False),
        (">=0.9", "0.11.0", False),
    ],
)
def test_changed_requirement_is_detected_before_installation(
    tmp_path, rustup_home, job, requirement, locked, is_outdated
):
    root = write_locked_shader(tmp_path / "work", locked).path
    status = get_toolchain_status(write_shader(root, f'spirv-std = "{requirement}"'), job)
    assert (status.release is None, "is out of date" in (status.note or "")) == (is_outdated, is_outdated)


def test_outdated_lockfile_is_unmodified_and_has_a_fix(tmp_path, job):
    crate = write_shader_with_packages(tmp_path, ("shader", "0.1.0", None, []))
    original = (crate.path / "Cargo.lock").read_bytes()
    with pytest.raises(NotReadyError, match=r"Cargo\.lock is out of date") as exc_info:
        provision_compiler(crate, job)
    assert exc_info.value.diagnostics[0].fixes[0].argv == ("cargo", "update", "--workspace")
    assert (crate.path / "Cargo.lock").read_bytes() == original


@pytest.mark.parametrize("text", ["<<<<<<< HEAD\n", "package = 3\n", "[[package]]\nname = 'x'\n"])
def test_invalid_lockfile_error_names_the_file(tmp_path, job, text):
    crate = write_shader(tmp_path, 'spirv-std = "*"', files={"Cargo.lock": text})
    with pytest.raises(InputError, match=r"Cargo\.lock: "):
        provision_compiler(crate, job)


def test_lockfile_with_bom_and_crlf_is_parsed(tmp_path):
    crate = write_locked_shader(tmp_path, ALPHA_VERSION)
    lockfile = crate.path / "Cargo.lock"
    lockfile.write_bytes(b"\xef\xbb\xbf" + lockfile.read_bytes().replace(b"\n", b"\r\n"))
    assert resolve_spirv_std_source(crate, read_lockfile(crate), read_context()).version == ALPHA_VERSION


@given(st.lists(st.text("a 1.()#+", max_size=8), max_size=4))
def test_any_dependency_entry_resolves_to_a_listed_package_or_none(entries):
    lockfile = Lockfile(Path("Cargo.lock"), format_lockfile(("a", "1", None, entries), ("a", "1.1", "a+a#1", [])))
    assert set(lockfile.get_dependencies(lockfile.find_packages("a")[0])) <= set(lockfile.find_packages("a"))


def test_files_that_an_old_cargo_rejects_are_reported_before_installation(tmp_path, rustup_home, job, events):
    crate = write_locked_shader(tmp_path / "work", "0.9.0", edition="2024")
    original = (crate.path / "Cargo.lock").read_bytes()
    with pytest.raises(NotReadyError, match="too new") as exc_info:
        provision_compiler(crate, job)
    lockfile, manifest = exc_info.value.diagnostics
    assert lockfile.location.file == str(crate.path / "Cargo.lock")
    assert manifest.location.file == str(crate.manifest_path)
    assert "version = 3" in lockfile.message
    assert 'edition = "2021"' in manifest.message
    assert (crate.path / "Cargo.lock").read_bytes() == original
    assert collect_commands(events) == []


@pytest.mark.parametrize(
    ("spirv_std_glam", "crate_glam", "expected"),
    [
        ("0.32.1", None, []),
        ("0.33.0", "0.33.0", [PinViolation("glam", "0.33.0", "0.32.1", is_known_incompatible=False)]),
        ("0.34.4", None, [PinViolation("glam", "0.34.4", "0.32.1", is_known_incompatible=True)]),
        ("0.34.4", "0.30.10", [PinViolation("glam", "0.34.4", "0.30.10", is_known_incompatible=True)]),
        ("0.34.4", "0.29.0", [PinViolation("glam", "0.34.4", "0.32.1", is_known_incompatible=True)]),
    ],
)
def test_pin_violation_suggests_the_glam_version_of_the_crate(tmp_path, spirv_std_glam, crate_glam, expected):
    crate = write_shader_with_packages(
        tmp_path,
        ("shader", "0.1.0", None, ["spirv-std", *([f"glam {crate_glam}"] if crate_glam else [])]),
        ("spirv-std", ALPHA_VERSION, CRATES_IO, [f"glam {spirv_std_glam}"]),
        *[("glam", version, CRATES_IO, []) for version in {spirv_std_glam, crate_glam} if version],
    )
    assert find_pin_violations(crate, read_lockfile(crate), RELEASES[ALPHA_VERSION]) == expected


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("dependencies", "glam"),
    [(f'spirv-std = "{ALPHA_VERSION}"', "0.32.1"), (f'spirv-std = "={ALPHA_VERSION}"\nglam = "=0.31.0"', "0.31.0")],
)
def test_new_lockfile_has_a_runnable_release_and_a_single_glam(tmp_path, job, dependencies, glam):
    nightly = write_proxy_toolchain(tmp_path / "nightly", RELEASES[ALPHA_VERSION])
    crate = write_shader(tmp_path / "work", dependencies)
    create_lockfile(crate, bind_toolchain(job, nightly))
    lockfile = read_lockfile(crate)
    assert [package.version for package in lockfile.find_packages("spirv-std")] == [ALPHA_VERSION]
    assert [package.version for package in lockfile.find_packages("glam")] == [glam]


@pytest.mark.compiler
def test_cancellation_leaves_no_partial_lockfile(tmp_path):
    crate = write_shader(tmp_path, f'spirv-std = "={ALPHA_VERSION}"')
    cancelling_job = Job(lambda event: "update" in getattr(event, "argv", ()) and cancelling_job.cancel())
    with pytest.raises(CancelledError):
        create_lockfile(crate, bind_toolchain(cancelling_job))
    assert not (tmp_path / "Cargo.lock").exists()


@pytest.mark.compiler
def test_new_lockfile_for_0_9_is_compatible_with_its_nightly(tmp_path, job):
    nightly = write_proxy_toolchain(tmp_path / "nightly", RELEASES["0.9.0"])
    crate = write_shader(tmp_path / "work", 'spirv-std = "0.9"\nindexmap = "2"')
    create_lockfile(crate, bind_toolchain(job, nightly))
    lockfile = read_lockfile(crate)
    assert (lockfile.format_version, lockfile.find_packages("libm")[0].version) == (3, "0.2.11")
    assert parse_version(lockfile.find_packages("indexmap")[0].version) < (2, 12), "indexmap 2.12 requires Rust 1.82"


def test_libm_pin_violation_has_an_update_command(tmp_path):
    crate = write_shader_with_packages(
        tmp_path,
        ("shader", "0.1.0", None, ["spirv-std"]),
        ("spirv-std", "0.9.0", CRATES_IO, ["num-traits"]),
        ("num-traits", "0.2.19", CRATES_IO, ["libm"]),
        ("libm", "0.2.15", CRATES_IO, []),
    )
    (violation,) = find_pin_violations(crate, read_lockfile(crate), RELEASES["0.9.0"])
    assert violation.create_fix(crate).title == "cargo update libm@0.2.15 --precise 0.2.11"
