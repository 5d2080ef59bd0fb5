"""Toolchain selection among fake toolchains, whose rustc is a script."""

import pytest

from rgpu_core.base.errors import ConsentError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.preference import load_toolchain_preference, save_toolchain_preference
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.selection import select_toolchain
from rgpu_core.toolchain.status import get_toolchain_status
from tests.support import ALPHA_VERSION, bind_toolchain
from tests.toolchain.helpers import (
    HOST_TRIPLE,
    collect_commands,
    write_fake_toolchain,
    write_locked_shader,
)

RELEASE = RELEASES[ALPHA_VERSION]
SOURCE = PackageSource(kind="registry", version=ALPHA_VERSION)
NIGHTLY = f"{RELEASE.nightly}-{HOST_TRIPLE}"


def write_fake_nightly(directory, **options):
    return write_fake_toolchain(directory / NIGHTLY, "1.96.0-nightly", RELEASE.rustc_commit, **options)


def test_every_toolchain_has_a_compatibility_level_and_reason(tmp_path, rustup_home, job):
    toolchains = rustup_home / "toolchains"
    write_fake_nightly(toolchains)
    write_fake_toolchain(toolchains / f"1.96.0-{HOST_TRIPLE}", "1.96.0", components=["rust-src"])
    write_fake_toolchain(toolchains / f"stable-{HOST_TRIPLE}", "1.95.0")
    write_fake_toolchain(toolchains / f"nightly-{HOST_TRIPLE}", "1.96.0-nightly")
    write_fake_toolchain(toolchains / "linked", "1.96.0", components=[], is_rustup_managed=False)
    (toolchains / "incomplete").mkdir()
    (rustup_home / "settings.toml").write_text(f'default_toolchain = "stable-{HOST_TRIPLE}"\n')
    status = get_toolchain_status(write_locked_shader(tmp_path / "work", ALPHA_VERSION), job)
    assert (status.spirv_std.version, status.release.nightly) == (ALPHA_VERSION, "nightly-2026-04-11")
    results = {candidate.toolchain.name: (candidate.level, candidate.reason) for candidate in status.candidates}
    assert {name: level for name, (level, _) in results.items()} == {
        "nightly-2026-04-11": "exact",
        "1.96.0": "compatible",
        "stable": "unusable",
        "nightly": "unusable",
        "linked": "unusable",
    }
    assert "must add rustc-dev, llvm-tools" in results["1.96.0"][1]
    assert "requires 1.96" in results["stable"][1]
    assert "missing rust-src, rustc-dev" in results["linked"][1]
    assert (status.selected.toolchain.name, status.host_toolchain.name) == ("nightly-2026-04-11", "stable")
    assert not status.is_ready


def test_stable_toolchain_is_rejected_if_the_backend_requires_nightly(rustup_home, job):
    write_fake_toolchain(rustup_home / f"toolchains/1.98.1-{HOST_TRIPLE}", "1.98.1")
    with pytest.raises(NotReadyError, match="builds only with nightly-2026-07-03"):
        select_toolchain(PackageSource(kind="registry", version="0.10.0"), RELEASES["0.10.0"], "1.98.1", job)


def test_missing_rustup_is_reported(rustup_home, job):
    with pytest.raises(NotReadyError, match="rustup was not found") as exc_info:
        select_toolchain(SOURCE, RELEASE, None, job)
    assert "--toolchain" in exc_info.value.hint


def test_toolchain_on_path_is_used_without_rustup(tmp_path, rustup_home, job, monkeypatch):
    monkeypatch.setenv("PATH", str(write_fake_nightly(tmp_path / "store", is_rustup_managed=False) / "bin"))
    assert select_toolchain(SOURCE, RELEASE, None, job).sysroot == tmp_path / "store" / NIGHTLY


def test_compatible_toolchain_requires_consent_unless_requested(rustup_home):
    write_fake_toolchain(rustup_home / "toolchains/custom", "1.96.0")
    with pytest.raises(ConsentError, match="custom is compatible, not exact"):
        select_toolchain(SOURCE, RELEASE, None, Job())
    for name in ("custom", "+custom", str(rustup_home / "toolchains/custom")):
        assert select_toolchain(SOURCE, RELEASE, name, Job()).version == "1.96.0"


@pytest.mark.parametrize(
    ("name", "message"), [("missing", "missing is not installed"), ("old", r"unusable: it is Rust 1\.80")]
)
def test_invalid_toolchain_is_rejected_with_an_alternative(rustup_home, job, name, message):
    write_fake_toolchain(rustup_home / "toolchains/old", "1.80.0")
    write_fake_toolchain(rustup_home / "toolchains/matching", "1.96.0")
    with pytest.raises(NotReadyError, match=message) as exc_info:
        select_toolchain(SOURCE, RELEASE, name, job)
    assert exc_info.value.hint == "matching is installed and compatible"


def test_preference_is_per_workspace_and_ignored_if_incompatible(tmp_path, rustup_home, job, monkeypatch):
    write_fake_nightly(rustup_home / "toolchains")
    write_fake_toolchain(rustup_home / "toolchains/custom", "1.96.0")
    crate, other_crate = (write_locked_shader(tmp_path / name, ALPHA_VERSION) for name in ("first", "second"))
    files = sorted(crate.path.rglob("*"))
    save_toolchain_preference(crate.workspace_root, "custom")
    assert sorted(crate.path.rglob("*")) == files
    assert get_toolchain_status(crate, job).selected.toolchain.name == "custom"
    assert get_toolchain_status(other_crate, job).selected.toolchain.name == RELEASE.nightly
    assert get_toolchain_status(write_locked_shader(crate.path, "0.11.0"), job).requested_toolchain is None
    monkeypatch.setenv("RGPU_TOOLCHAIN", RELEASE.nightly)
    assert get_toolchain_status(write_locked_shader(crate.path, ALPHA_VERSION), Job()).selected.level == "exact"
    save_toolchain_preference(crate.workspace_root, None)
    assert load_toolchain_preference(crate.workspace_root) is None


@pytest.mark.parametrize("key", ["default_host_triple", "default_host_tuple"])
def test_build_id_differs_between_host_triples(tmp_path, rustup_home, job, key):
    for host in ("x86_64-pc-windows-gnu", "x86_64-pc-windows-msvc"):
        directory = rustup_home / f"toolchains/{RELEASE.nightly}-{host}"
        write_fake_toolchain(directory, "1.96.0-nightly", RELEASE.rustc_commit, host=host)
    (rustup_home / "settings.toml").write_text(f'{key} = "x86_64-pc-windows-msvc"\n')
    status = get_toolchain_status(write_locked_shader(tmp_path / "work", ALPHA_VERSION), job)
    assert len({candidate.toolchain.build_id for candidate in status.candidates}) == 2
    assert status.selected.toolchain.host == "x86_64-pc-windows-msvc"


def test_toolchain_in_the_project_requires_an_explicit_path(tmp_path, rustup_home, job, events, monkeypatch):
    write_fake_toolchain(tmp_path / "work/custom", "1.96.0")
    crate = write_locked_shader(tmp_path / "work", ALPHA_VERSION)
    monkeypatch.chdir(crate.path)
    monkeypatch.setenv("PATH", "custom/bin")
    assert get_toolchain_status(crate, bind_toolchain(job, "custom")).candidates == ()
    assert collect_commands(events) == []
    assert get_toolchain_status(crate, bind_toolchain(job, "./custom")).selected.level == "compatible"
