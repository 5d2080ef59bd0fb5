"""Backend installation with the real cargo and rustc, on a backend that is small enough to build repeatedly."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

from rgpu_core.base.errors import ConsentError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.events import Logged, Progress
from rgpu_core.settings.model import InstallOptions
from rgpu_core.toolchain import backend
from rgpu_core.toolchain.backend import find_backend, install_backend
from rgpu_core.toolchain.lockfile import Lockfile
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools
from rgpu_core.toolchain.status import get_toolchain_status
from rgpu_core.toolchain.version_requirement import parse_version
from tests.support import ALPHA_VERSION, RUST_GPU_VERSION, TOOLCHAIN, bind_toolchain, write_files
from tests.toolchain.helpers import (
    CRATES_IO,
    collect_commands,
    collect_log_text,
    commit_all_files,
    find_test_toolchain,
    format_lockfile,
    write_checkout,
    write_locked_shader,
    write_shader,
)

pytestmark = pytest.mark.compiler


def collect_builds(events):
    return [argv for argv in collect_commands(events) if "build" in argv and "--unit-graph" not in argv]


def block_backend_build(checkout, signal_directory):
    """Make the backend's build script write its PID to `started`, then wait for the file `resume`."""
    build_step = f"""
        std::fs::write("{signal_directory}/started", std::process::id().to_string()).unwrap();
        while !std::path::Path::new("{signal_directory}/resume").exists() {{
            std::thread::sleep(std::time::Duration::from_millis(20));
        }}"""
    write_checkout(checkout, build_step=build_step)


def wait_for_text(path, is_running):
    while not (path.exists() and path.read_text()):
        assert is_running()
        time.sleep(0.02)
    return path.read_text()


def test_path_backend_is_rebuilt_only_after_an_edit(shader, checkout, cache, job, events):
    files_before = sorted(checkout.rglob("*"))
    first_compiler = provision_compiler(shader, bind_toolchain(job))
    assert first_compiler.backend.is_relative_to(cache)
    assert first_compiler.backend.name == "librustc_codegen_spirv.so"
    assert first_compiler.release.nightly == RELEASES[RUST_GPU_VERSION].nightly
    assert (first_compiler.release.is_known, first_compiler.is_exact) == (False, False)
    assert any(isinstance(event, Progress) and 0 < event.done < event.total for event in events)
    assert sorted(checkout.rglob("*")) == files_before
    assert not list(shader.path.glob("rust-toolchain*"))

    events.clear()
    assert provision_compiler(shader, Job(events.append)) == first_compiler
    assert get_toolchain_status(shader, job).is_ready
    assert collect_commands(events) == []

    with (checkout / "crates/rustc_codegen_spirv/src/lib.rs").open("a") as source:
        source.write("pub fn edited() {}\n")
    assert provision_compiler(shader, bind_toolchain(job)).key != first_compiler.key
    assert not first_compiler.backend.exists()


def test_git_backend_is_keyed_by_commit(tmp_path, checkout, cache, job, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    compilers = []
    for revision in range(2):
        write_files(checkout, {"README": str(revision)})
        commit = commit_all_files(checkout)
        crate = write_shader(tmp_path / f"work{revision}", f'spirv-std = {{ git = "{checkout.as_uri()}" }}')
        compilers.append(provision_compiler(crate, bind_toolchain(job)))
        expected = PackageSource(kind="git", version="0.9.0", location=checkout.as_uri(), commit=commit)
        assert compilers[-1].source == expected
    assert compilers[0].backend != compilers[1].backend

    shutil.rmtree(tmp_path / "cargo")
    assert get_toolchain_status(crate, job).is_ready, "the release must be known after cargo deletes its downloads"


@pytest.mark.parametrize("file", ["Cargo.toml", ".cargo/config.toml"])
def test_patch_table_selects_the_backend_source(tmp_path, checkout, cache, job, file):
    patch = '[patch.crates-io]\nspirv-std = { path = "../rust-gpu/crates/spirv-std" }\n'
    options = {"extra_tables": patch} if file == "Cargo.toml" else {"files": {file: patch}}
    crate = write_shader(tmp_path / "work", 'spirv-std = "0.9"', **options)
    source = provision_compiler(crate, bind_toolchain(job)).source
    assert source.location == str(checkout / "crates/rustc_codegen_spirv")


def test_concurrent_installs_build_the_backend_once(tmp_path, shader, checkout, events):
    block_backend_build(checkout, tmp_path)
    results = []

    def resume_on_wait_notice(event):
        events.append(event)
        if isinstance(event, Logged) and event.text.startswith("waiting for another process"):
            (tmp_path / "resume").touch()

    install_thread = threading.Thread(
        target=lambda: results.append(provision_compiler(shader, bind_toolchain(Job(events.append))))
    )
    install_thread.start()
    wait_for_text(tmp_path / "started", install_thread.is_alive)
    second_compiler = provision_compiler(shader, bind_toolchain(Job(resume_on_wait_notice)))
    install_thread.join()
    assert results == [second_compiler]
    assert len(collect_builds(events)) == 1


def test_killed_install_is_not_treated_as_complete(tmp_path, shader, checkout, job, events):
    block_backend_build(checkout, tmp_path)
    script = textwrap.dedent("""
        import pathlib, sys
        from rgpu_core.base.context import read_context
        from rgpu_core.base.job import Job
        from rgpu_core.toolchain.provision import provision_compiler
        from rgpu_core.workspace.scan import scan_workspace
        context = read_context(sys.argv[2])
        crate = scan_workspace(pathlib.Path(sys.argv[1]), context).get_crate("shader")
        provision_compiler(crate, Job(context=context))
    """)
    with subprocess.Popen([sys.executable, "-c", script, shader.path, TOOLCHAIN]) as install:
        build_script_pid = int(wait_for_text(tmp_path / "started", lambda: install.poll() is None))
        install.kill()
    os.killpg(os.getpgid(build_script_pid), signal.SIGKILL)
    assert not get_toolchain_status(shader, job).is_ready
    (tmp_path / "resume").touch()
    provision_compiler(shader, bind_toolchain(job))
    assert len(collect_builds(events)) == 1


@pytest.mark.parametrize(
    "corrupt_library", [lambda library: library.write_bytes(b"\x7fELF"), lambda library: library.unlink()]
)
def test_corrupt_backend_is_rebuilt(shader, job, events, corrupt_library):
    library = provision_compiler(shader, bind_toolchain(job)).backend
    original = library.read_bytes()
    corrupt_library(library)
    assert provision_compiler(shader, bind_toolchain(job)).backend.read_bytes() == original
    assert "is corrupt" in collect_log_text(events)


@pytest.mark.parametrize(
    ("source", "message"), [("", "cannot load the backend that it built"), ("fn", "not in your project")]
)
def test_invalid_backend_is_reported_and_not_cached(shader, checkout, job, source, message):
    (checkout / "crates/rustc_codegen_spirv/src/lib.rs").write_text(source)
    with pytest.raises(NotReadyError, match=message):
        provision_compiler(shader, bind_toolchain(job))
    assert not get_toolchain_status(shader, job).is_ready


def test_missing_linker_has_a_hint(tmp_path, shader, job, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NotReadyError) as exc_info:
        provision_compiler(shader, bind_toolchain(job))
    assert exc_info.value.hint.startswith("no linker was found")


def test_failed_backend_download_has_a_hint(tmp_path, cache, job, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
    with pytest.raises(NotReadyError, match="cannot download the backend") as exc_info:
        provision_compiler(write_locked_shader(tmp_path / "work"), bind_toolchain(job))
    assert "network" in exc_info.value.hint


def test_install_ignores_cpu_build_settings(tmp_path, shader, job, events, monkeypatch):
    cpu_variables = {
        "CARGO_BUILD_TARGET": "wasm32-unknown-unknown",
        "RUSTC": "/absent",
        "RUSTC_WRAPPER": "/absent",
        "RUSTC_WORKSPACE_WRAPPER": "/absent",
        "RUSTFLAGS": "--no-such-flag",
        "CARGO_ENCODED_RUSTFLAGS": "--no-such-flag",
        "RUSTUP_TOOLCHAIN": "absent",
        "CLIPPY_ARGS": "--no-such-flag",
        "CARGO_PROFILE_RELEASE_PANIC": "abort",
    }
    for name, value in {**cpu_variables, "CARGO_TARGET_DIR": str(tmp_path / "custom-target")}.items():
        monkeypatch.setenv(name, value)
    cpu_config = """
        [build]
        target = "wasm32-unknown-unknown"
        target-dir = "custom-target"
        build-dir = "custom-target"
        rustc = "/absent"
        rustc-wrapper = "/absent"
        rustc-workspace-wrapper = "/absent"
        rustflags = ["--no-such-flag"]
        [target.'cfg(all())']
        rustflags = ["--no-such-flag"]
        [profile.release]
        panic = "abort"
        lto = "fat"
    """
    write_files(tmp_path, {".cargo/config.toml": cpu_config})
    assert provision_compiler(shader, bind_toolchain(job)).backend.is_file()
    assert not (tmp_path / "custom-target").exists()
    assert f"ignored for GPU code: {', '.join(sorted(cpu_variables))}" in collect_log_text(events)


def test_sysroot_and_backend_overrides_require_no_rustup_or_consent(tmp_path, shader, job, events, monkeypatch):
    compiler = provision_compiler(shader, bind_toolchain(job))
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "absent"))
    monkeypatch.setenv("RGPU_BACKEND", shutil.copy(compiler.backend, tmp_path))
    crate = write_locked_shader(tmp_path / "other")
    job_without_consent = bind_toolchain(Job(), str(compiler.toolchain.sysroot))
    assert provision_compiler(crate, job_without_consent).backend == tmp_path / compiler.backend.name
    (tmp_path / compiler.backend.name).write_text("not a library")
    with pytest.raises(NotReadyError, match=r"cannot load the backend"):
        provision_compiler(crate, bind_toolchain(job, str(compiler.toolchain.sysroot)))


def test_cargo_gpu_backend_is_reused_only_if_its_version_is_exact(tmp_path, shader, job):
    directory = tmp_path / "os-cache/rust-gpu/codegen/0_10_0-alpha_1"
    directory.mkdir(parents=True)
    cargo_gpu_library = Path(shutil.copy(provision_compiler(shader, bind_toolchain(job)).backend, directory))
    for name, text, expected in (
        ("Cargo.toml", f'[dependencies]\nrustc_codegen_spirv = "{ALPHA_VERSION}"', None),
        ("Cargo.toml", f'[dependencies]\nrustc_codegen_spirv = "={ALPHA_VERSION}"', cargo_gpu_library),
        ("Cargo.lock", format_lockfile(("rustc_codegen_spirv", "0.10.0", CRATES_IO, [])), None),
        ("Cargo.lock", format_lockfile(("rustc_codegen_spirv", ALPHA_VERSION, CRATES_IO, [])), cargo_gpu_library),
    ):
        write_files(directory, {name: text})
        source = PackageSource(kind="registry", version=ALPHA_VERSION)
        assert find_backend(source, find_test_toolchain(), job) == expected


def test_backend_build_uses_the_upstream_lockfile(shader, checkout, cache, job):
    with (checkout / "crates/rustc_codegen_spirv/Cargo.toml").open("a") as manifest:
        manifest.write('[dependencies]\nitoa = "1"\n')
    subprocess.run(["cargo", "update", "-q", "itoa", "--precise", "1.0.1"], cwd=checkout, check=True)
    provision_compiler(shader, bind_toolchain(job))
    (lockfile_path,) = cache.glob("backend-builds/*/Cargo.lock")
    assert 'name = "itoa"\nversion = "1.0.1"' in lockfile_path.read_text()


def test_backend_without_lockfile_resolves_for_the_nightly_version(tmp_path, checkout, cache, job):
    """indexmap 2.12 requires Rust 1.82. The test toolchain substitutes for the old nightly."""
    with (checkout / "crates/rustc_codegen_spirv/Cargo.toml").open("a") as manifest:
        manifest.write('[target."cfg(any())".dependencies]\nindexmap = "2"\n')
    source = PackageSource(kind="path", version="0.9.0", location=str(checkout / "crates/rustc_codegen_spirv"))
    install_backend(source, RELEASES["0.9.0"], find_test_toolchain(), job)
    (path,) = cache.glob("backend-builds/*/Cargo.lock")
    lockfile = Lockfile(path, path.read_text())
    assert lockfile.format_version == 3
    assert parse_version(lockfile.find_packages("indexmap")[0].version) < (2, 12)


def test_before_backend_callback_precedes_the_build(shader, job, events):
    with pytest.raises(ConsentError, match="spirv-tools"):
        provision_compiler(
            shader, bind_toolchain(job), before_backend=lambda release: ensure_spirv_tools(Job(), release)
        )
    assert collect_builds(events) == []


def test_rebuild_backend_rebuilds_once_per_process(shader, job, events):
    options = InstallOptions(rebuild_backend=True)
    provision_compiler(shader, bind_toolchain(job))
    backend._entries_built_by_this_process.clear()
    for _ in range(2):
        provision_compiler(shader, bind_toolchain(job), options)
    assert len(collect_builds(events)) == 2


def test_corrupt_or_unwritable_probe_records_do_not_cause_a_rebuild(shader, cache, job, events):
    first_compiler = provision_compiler(shader, bind_toolchain(job))
    for record in (cache / "probes").iterdir():
        record.write_bytes(record.read_bytes()[:70] + b"\xff\n")
    assert provision_compiler(shader, bind_toolchain(job)) == first_compiler
    shutil.rmtree(cache / "probes")
    (cache / "probes").touch()
    assert provision_compiler(shader, bind_toolchain(job)) == first_compiler
    assert len(collect_builds(events)) == 1


def test_unknown_release_is_installed_and_logged_as_untested(shader, job, events):
    assert provision_compiler(shader, bind_toolchain(job)).backend.is_file()
    assert "untested" in collect_log_text(events)
