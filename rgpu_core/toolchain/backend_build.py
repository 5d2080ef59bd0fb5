"""Building the backend as the only dependency of a stub crate in the cache."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import tomlkit

from rgpu_core.base.files import write_atomic
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.events import Progress
from rgpu_core.toolchain.backend_source import BACKEND_PACKAGE, compute_source_key, find_source_directory, read_release
from rgpu_core.toolchain.cargo_failure import create_cargo_error
from rgpu_core.toolchain.discovery import find_newest_toolchain
from rgpu_core.toolchain.environment import MSRV_RESOLVER_ENVIRONMENT, build_cargo_environment, log_ignored_variables
from rgpu_core.toolchain.model import PackageSource, Release, Toolchain
from rgpu_core.toolchain.platforms import get_library_name

# Linked into the backend, but not on the path that compiles a shader: WGSL, split DWARF, log filters, system calls.
_UNOPTIMIZED_PACKAGES = (
    *("naga", "petgraph", "codespan-reporting", "half", "libm", "zerocopy"),
    *("thorin-dwp", "gimli", "object", "wasmparser", "flate2", "miniz_oxide", "ruzstd"),
    *("regex", "regex-automata", "regex-syntax", "aho-corasick", "tracing-subscriber", "tracing-tree"),
    *("rustix", "linux-raw-sys", "spirv-tools", "tempfile", "serde_json"),
)
# A custom profile overrides every key through which the user's `[profile.release]` could break the build.
_PROFILE = {
    "inherits": "release",
    "opt-level": 3,
    "lto": False,
    "debug": False,
    "panic": "unwind",
    "codegen-units": 16,
    # dyld can refuse to load a stripped library (rust-lang/rust#157750).
    "strip": "none",
    "build-override": {"strip": "none"},
    # Unoptimized crates export every generic instantiation, and a DLL is limited to 65535 exports.
    "package": {name: {"opt-level": 0} for name in _UNOPTIMIZED_PACKAGES if sys.platform != "win32"},
}


def fetch_release(source: PackageSource, job: Job) -> Release:
    """Download the sources of a backend that is not in the release table, and read its nightly from them."""
    with job.report_stage("install", f"{BACKEND_PACKAGE} {source}"), _lock_stub_directory(source, job) as stub:
        _write_stub(stub, source, None)
        directory = _download_sources(stub, source, find_newest_toolchain(job), job)
        return read_release(source, directory, job.context)


def build_backend(
    source: PackageSource, release: Release, toolchain: Toolchain, output_directory: Path, job: Job
) -> None:
    log_ignored_variables(job)
    with _lock_stub_directory(source, job) as stub:
        _write_stub(stub, source, release)
        resolver = find_newest_toolchain(job, toolchain)
        directory = find_source_directory(source, job.context) or _download_sources(stub, source, resolver, job)
        # Newly resolved dependencies are too new for the nightly. The upstream lockfile is known to build.
        upstream_lockfile = (directory if source.kind == "registry" else directory.parent.parent) / "Cargo.lock"
        if upstream_lockfile.is_file():
            shutil.copyfile(upstream_lockfile, stub / "Cargo.lock")
        elif not (stub / "Cargo.lock").is_file():
            _download_sources(stub, source, resolver, job)
        _compile_stub(stub, source, toolchain, job)
        library_name = get_library_name(BACKEND_PACKAGE)
        shutil.copyfile(stub / "target" / toolchain.host / "backend" / library_name, output_directory / library_name)
        # A checkout is likely to be edited and rebuilt.
        if source.kind != "path":
            shutil.rmtree(stub, ignore_errors=True)


@contextmanager
def _lock_stub_directory(source: PackageSource, job: Job) -> Iterator[Path]:
    """The directory is kept after a failed or cancelled build, so that the next build resumes."""
    entry = CacheStore(job.context).get_entry(CacheKind.BACKEND_BUILDS, compute_source_key(source))
    with entry.lock(f"{BACKEND_PACKAGE} {source}", job):
        yield entry.path


def _write_stub(stub: Path, source: PackageSource, release: Release | None) -> None:
    registry = {"registry-index": source.location} if source.location else {}
    origin = {
        "registry": {"version": f"={source.version}", **registry},
        "git": {"git": source.location, "rev": source.commit},
        "path": {"path": source.location},
    }[source.kind]
    rust_version = {"rust-version": f"1.{release.rustc_minor}"} if release else {}
    manifest = {
        "package": {"name": "backend-stub", "version": "0.0.0", "edition": "2021", **rust_version},
        "workspace": {},
        "dependencies": {BACKEND_PACKAGE: {**origin, "default-features": False, "features": ["use-installed-tools"]}},
        "profile": {"backend": _PROFILE},
    }
    write_atomic(stub / "Cargo.toml", tomlkit.dumps(manifest).encode())
    write_atomic(stub / "src/lib.rs", b"")
    (stub / "Cargo.lock").unlink(missing_ok=True)


def _download_sources(stub: Path, source: PackageSource, resolver: Toolchain, job: Job) -> Path:
    """Resolve and download the dependencies of `stub`. Return the backend's source directory."""
    job.emit(Progress("install", f"{BACKEND_PACKAGE} {source}", 0, 0, "downloading sources"))
    result = job.run(
        [resolver.cargo, "metadata", "--format-version=1", f"--filter-platform={resolver.host}"],
        cwd=stub,
        env=build_cargo_environment(resolver, job.context) | MSRV_RESOLVER_ENVIRONMENT,
    )
    if not result.ok:
        raise create_cargo_error(f"cannot download the backend {BACKEND_PACKAGE} {source}", result)
    packages = msgspec.json.decode(result.stdout)["packages"]
    return next(Path(package["manifest_path"]).parent for package in packages if package["name"] == BACKEND_PACKAGE)


def _compile_stub(stub: Path, source: PackageSource, toolchain: Toolchain, job: Job) -> None:
    subject = f"{BACKEND_PACKAGE} {source}"
    options = [f"--package={BACKEND_PACKAGE}", "--profile=backend", f"--target={toolchain.host}"]
    command = [str(toolchain.cargo), "build", *options]
    env = build_cargo_environment(toolchain, job.context, target_dir=stub / "target")
    env |= MSRV_RESOLVER_ENVIRONMENT | {"RUSTGPU_SKIP_TOOLCHAIN_CHECK": "1"}
    job.emit(Progress("install", subject, 0, 0, "downloading dependencies"))
    result = job.run([*command, "--unit-graph", "-Zunstable-options"], cwd=stub, env=env)
    if result.ok:
        unit_count, completed_count = len(msgspec.json.decode(result.stdout)["units"]), 0

        def count_units(line: str) -> None:
            nonlocal completed_count
            completed_count += line.startswith(('{"reason":"compiler-artifact"', '{"reason":"build-script-executed"'))
            if completed_count == unit_count - 1:
                job.emit(Progress("install", subject, completed_count, unit_count, f"{BACKEND_PACKAGE} (slowest unit)"))

        def report_package(line: str) -> None:
            verb, _, package = line.strip().partition(" ")
            if verb == "Compiling":
                job.emit(Progress("install", subject, completed_count, unit_count, package.partition(" ")[0]))

        command.append("--message-format=json-render-diagnostics")
        result = job.run(command, cwd=stub, env=env, on_stdout=count_units, on_stderr=report_package)
    if not result.ok:
        summary = f"the backend {subject} does not build with {toolchain.name}; the error is not in your project"
        raise create_cargo_error(summary, result)
