"""The real rustup, with a local directory as its distribution server and a fake rustc."""

import hashlib
import io
import shutil
import subprocess
import tarfile

import pytest
import tomlkit

from rgpu_core.base.errors import ConsentError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.toolchain.discovery import find_host_toolchain
from rgpu_core.toolchain.doctor.runner import run_doctor_checks
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.releases import LATEST_RELEASE, RELEASES
from rgpu_core.toolchain.rustup import ensure_clippy
from rgpu_core.toolchain.selection import select_toolchain
from rgpu_core.workspace.scan import scan_workspace
from tests.support import ALPHA_VERSION, MAIN_VERSION, skip_or_fail, write_files
from tests.toolchain.helpers import HOST_TRIPLE, collect_commands, write_fake_toolchain, write_locked_shader

RUSTUP = shutil.which("rustup")


def run_rustup(*arguments, cwd=None):
    return subprocess.run([RUSTUP, *arguments], cwd=cwd, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def server(tmp_path, rustup_home, monkeypatch):
    if RUSTUP is None:
        skip_or_fail("requires rustup")
    (tmp_path / "bin/rustup").symlink_to(RUSTUP)
    monkeypatch.setenv("RUSTUP_DIST_SERVER", (tmp_path / "server").as_uri())
    write_files(rustup_home, {"settings.toml": f'version = "12"\ndefault_host_triple = "{HOST_TRIPLE}"\n'})
    return tmp_path / "server"


def publish_release(server, release):
    date = release.nightly.removeprefix("nightly-")
    directory = server / "dist" / date
    directory.mkdir(parents=True)
    version_info = (
        f"commit-hash: {release.rustc_commit}\\nhost: {HOST_TRIPLE}\\nrelease: 1.{release.rustc_minor}.0-nightly\\n"
    )
    contents = {
        "rustc": ("bin/rustc", f"#!/bin/sh\nprintf '{version_info}'\n"),
        "cargo": ("bin/cargo", "#!/bin/sh\n"),
        "rust-src": ("lib/rustlib/src/rust/library/core/Cargo.toml", ""),
        "rustc-dev": ("lib/rustlib/rustc-src/rust/compiler/README", ""),
        "clippy": ("bin/clippy-driver", "#!/bin/sh\n"),
        "llvm-tools-preview": (f"lib/rustlib/{HOST_TRIPLE}/bin/llc", ""),
    }
    targets = {name: "*" if name == "rust-src" else HOST_TRIPLE for name in contents}
    downloads = {name: create_archive(directory, name, *content) for name, content in contents.items()}
    components = [{"pkg": name, "target": target} for name, target in targets.items()]
    downloads["rust"] = downloads["rustc"] | {"components": components[:2], "extensions": components[2:]}
    manifest = {
        "manifest-version": "2",
        "date": date,
        "pkg": {
            name: {"version": "1", "target": {targets.get(name, HOST_TRIPLE): download}}
            for name, download in downloads.items()
        },
        "renames": {"llvm-tools": {"to": "llvm-tools-preview"}},
        "profiles": {"minimal": ["rustc", "cargo"], "default": list(contents)},
    }
    text = tomlkit.dumps(manifest).encode()
    (directory / "channel-rust-nightly.toml").write_bytes(text)
    (directory / "channel-rust-nightly.toml.sha256").write_text(hashlib.sha256(text).hexdigest())


def create_archive(directory, name, path, text):
    files = {"rust-installer-version": "3", "components": name, f"{name}/manifest.in": f"file:{path}"}
    file = directory / f"{name}.tar.gz"
    with tarfile.open(file, "w:gz") as tar:
        for member, content in (files | {f"{name}/{path}": text}).items():
            info = tarfile.TarInfo(f"{name}/{member}")
            info.size, info.mode = len(content), 0o755
            tar.addfile(info, io.BytesIO(content.encode()))
    return {"available": True, "url": file.as_uri(), "hash": hashlib.sha256(file.read_bytes()).hexdigest()}


def select_default_toolchain(release, job):
    return select_toolchain(PackageSource(kind="registry", version=release.version), release, None, job)


@pytest.mark.parametrize("version", ["0.9.0", "0.11.0"])
def test_nightly_is_installed_once_and_only_after_consent(server, job, events, version):
    release = RELEASES[version]
    publish_release(server, release)
    with pytest.raises(ConsentError, match=f"{release.nightly} is not installed"):
        select_default_toolchain(release, Job(events.append))
    assert collect_commands(events) == []
    assert select_default_toolchain(release, job).name == release.nightly
    installed_components = run_rustup("component", "list", "--installed", "--toolchain", release.nightly)
    assert installed_components.replace(f"-{HOST_TRIPLE}", "").split() == [
        "cargo",
        "llvm-tools",
        "rust-src",
        "rustc",
        "rustc-dev",
    ]
    assert select_default_toolchain(release, Job()).name == release.nightly


def test_only_missing_components_are_added(server, job, events):
    release = RELEASES[ALPHA_VERSION]
    publish_release(server, release)
    run_rustup("toolchain", "install", release.nightly, "--profile=minimal", "-c", "llvm-tools", "--no-self-update")
    select_default_toolchain(release, job)
    assert collect_commands(events)[-1][-2:] == ("rust-src", "rustc-dev")
    assert "rustc-dev" in run_rustup("component", "list", "--installed", "--toolchain", release.nightly)


@pytest.mark.parametrize("default", [None, "custom"])
def test_installation_keeps_the_default_toolchain(server, rustup_home, job, default):
    publish_release(server, LATEST_RELEASE)
    if default:
        write_fake_toolchain(rustup_home / "toolchains" / default, "1.95.0")
        run_rustup("default", default)
    select_default_toolchain(LATEST_RELEASE, job)
    result = subprocess.run([RUSTUP, "default"], capture_output=True, text=True)
    assert (result.stdout.split()[0] if result.returncode == 0 else None) == default


def test_interrupted_installation_is_reported_and_repeated(server, rustup_home, tmp_path, job):
    publish_release(server, LATEST_RELEASE)
    # After SIGINT, rustup leaves the components that it has unpacked, and has not written its configuration.
    sysroot = select_default_toolchain(LATEST_RELEASE, job).sysroot
    for path in (*sysroot.glob("lib/rustlib/multirust-*"), sysroot / f"lib/rustlib/{HOST_TRIPLE}/bin/llc"):
        path.unlink()
    workspace = scan_workspace(write_locked_shader(tmp_path / "work", MAIN_VERSION).path, job.context)
    (check,) = (check for check in run_doctor_checks(workspace, job) if check.name == "toolchain")
    assert (check.status, check.summary) == ("error", f"{LATEST_RELEASE.nightly} is incomplete")
    with pytest.raises(ConsentError, match="interrupted installation"):
        select_default_toolchain(LATEST_RELEASE, Job())
    assert select_default_toolchain(LATEST_RELEASE, job).sysroot == sysroot
    assert (sysroot / f"lib/rustlib/{HOST_TRIPLE}/bin/llc").is_file()


def test_clippy_is_added_on_demand_after_consent(server, job):
    publish_release(server, LATEST_RELEASE)
    toolchain = select_default_toolchain(LATEST_RELEASE, job)
    with pytest.raises(ConsentError, match="clippy"):
        ensure_clippy(toolchain, Job())
    assert ensure_clippy(toolchain, job) == toolchain.sysroot / "bin/clippy-driver"
    assert ensure_clippy(toolchain, Job()).is_file()


def test_failed_download_has_a_hint(job):
    with pytest.raises(NotReadyError, match=r"(?s)could not install.*nightly-2026-04-11") as exc_info:
        select_default_toolchain(RELEASES[ALPHA_VERSION], job)
    assert "network" in exc_info.value.hint


@pytest.mark.parametrize(
    ("files", "override"),
    [
        ({}, None),
        ({"rust-toolchain": "from-file\r\n"}, None),
        ({"rust-toolchain.toml": '[toolchain]\nchannel = "from-file"\n'}, None),
        ({"rust-toolchain.toml": '[toolchain]\nchannel = "from-file"\n', "rust-toolchain": "override-name"}, None),
        (
            {
                "rust-toolchain": "from-file",
                "inner/rust-toolchain.toml": '[toolchain]\nprofile = "minimal"\ntargets = []',
            },
            None,
        ),
        ({"rust-toolchain": "from-file"}, "."),
        ({"inner/rust-toolchain": "from-file"}, "."),
        ({"rust-toolchain": "from-file"}, "inner"),
    ],
)
def test_host_toolchain_matches_the_active_toolchain_of_rustup(tmp_path, rustup_home, job, files, override):
    for name in ("default-name", "from-file", "override-name"):
        write_fake_toolchain(rustup_home / "toolchains" / name, "1.95.0")
    run_rustup("default", "default-name")
    work = write_files(tmp_path / "work", files | {"inner/Cargo.toml": ""})
    if override:
        run_rustup("override", "set", "override-name", cwd=work / override)
    (tmp_path / "link").symlink_to(work)
    expected = run_rustup("show", "active-toolchain", cwd=work / "inner").split()[0]
    assert find_host_toolchain(tmp_path / "link/inner", job).name == expected
