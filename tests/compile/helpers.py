"""Small workspaces for the real compiler. Each shader stores a marker constant that tests read from its module."""

import os
import shutil
import subprocess
from pathlib import Path

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import Failure
from rgpu_core.base.job import Job
from rgpu_core.compile.rust.compiler import compile_requests, load_cached_result
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.events import CommandStarted, Diagnosed, Logged
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.settings.schema import Overrides
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Module
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.provision import provision_version
from rgpu_core.workspace.scan import scan_workspace
from tests.support import IS_ALPHA, REPOSITORY, RUST_GPU_VERSION, SPIRV_STD_DEPENDENCY, bind_toolchain, write_files

SPIRV_STD = f"{SPIRV_STD_DEPENDENCY}\n"
WORKSPACE = '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n'
# Greater than any other constant in a test shader.
MIN_MARKER = 1000
OLD_TIMESTAMPS = (1_000_000_000, 1_000_000_000)


def create_shader_source(value, name="main", extra=""):
    return (
        "#![no_std]\n#![allow(unexpected_cfgs)]\nuse spirv_std::spirv;\n#[spirv(compute(threads(1)))]\n"
        f"pub fn {name}(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] out: &mut u32) {{\n"
        f"    *out = {value};\n}}\n{extra}"
    )


def create_library_source(value, extra=""):
    return f"#![no_std]\n#![allow(unexpected_cfgs)]\npub const VALUE: u32 = {value};\n{extra}"


def format_path_dependencies(*names):
    return "".join(f'{name} = {{ path = "../{name}" }}\n' for name in names)


def format_package(name, tables="", version="0.1.0"):
    return f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n{tables}'


def read_markers(base_module):
    return extract_markers(base_module.path.read_bytes())


def extract_markers(module):
    markers = set()
    for instruction in Module.from_bytes(module, "module").instructions:
        match instruction:
            case (Op.Constant, _, _, value, *_) if value >= MIN_MARKER:
                markers.add(value)
    return markers


def get_compiler():
    return provision_version(RUST_GPU_VERSION, bind_toolchain())


class GitRepository:
    def __init__(self, path):
        self.path, self.url = path, path.as_uri()
        path.mkdir()
        self._run_git("init")

    def commit(self, files):
        """Write `files`, and return the hash of the commit."""
        write_files(self.path, files)
        self._run_git("add", "--all")
        self._run_git("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--message=test")
        return self._run_git("rev-parse", "HEAD")

    def _run_git(self, *arguments):
        return subprocess.run(
            ["git", *arguments], cwd=self.path, check=True, capture_output=True, text=True
        ).stdout.strip()


class Project:
    def __init__(self, root):
        # pytest reuses directory names, and the cache outlives a test run.
        self.root = write_files(root.with_name(f"{root.name} {os.urandom(3).hex()}"), {"Cargo.toml": WORKSPACE})
        self.events = []

    def add_crate(self, name, source, dependencies="", manifest="", **rust_files):
        """`manifest` is appended after `dependencies`. `rust_files` are written next to Cargo.toml, by stem."""
        files = {"Cargo.toml": format_package(name, f"[dependencies]\n{dependencies}{manifest}"), "src/lib.rs": source}
        write_files(self.get_path(name), files | {f"{stem}.rs": text for stem, text in rust_files.items()})

    def get_path(self, name):
        return self.root / "crates" / name

    def write_file(self, name, text, *, backdate=False):
        write_files(self.root / "crates", {name: text})
        if backdate:
            os.utime(self.get_path(name), OLD_TIMESTAMPS)

    def update_lockfile(self):
        """Start from the demo's versions, so that all tests share their built dependencies."""
        shutil.copy(REPOSITORY / "rgpu_core/demo/particles/Cargo.lock", self.root)
        if self.run_cargo("update", "--workspace", "--offline").returncode:
            self.run_cargo("update", "--workspace").check_returncode()
        if IS_ALPHA:
            # The demo's glam is too new for this release.
            self.run_cargo("update", "--package=glam", "--precise=0.32.1").check_returncode()

    def run_cargo(self, *arguments):
        toolchain = get_compiler().toolchain
        environment = build_cargo_environment(toolchain, read_context())
        return subprocess.run([toolchain.cargo, *arguments], cwd=self.root, env=environment, capture_output=True)

    def create_request(self, name="gpu", **overrides):
        if not (self.root / "Cargo.lock").exists():
            self.update_lockfile()
        crate = scan_workspace(self.root, read_context()).get_crate(name)
        (variant,) = resolve_settings(crate, os.environ, Overrides(**overrides)).variants
        return CompileRequest(crate, variant, get_compiler(), read_context())

    def create_job(self):
        self.events.clear()
        return Job(self.events.append)

    def compile_units(self, *requests):
        """Return a `BaseModule` or a `Failure` for each of `requests`."""
        results = compile_requests(requests, self.create_job())
        return [results[request].output for request in requests]

    def build(self, name="gpu", **overrides):
        (output,) = self.compile_units(self.create_request(name, **overrides))
        assert not isinstance(output, Failure), "\n".join(map(str, (output, *output.diagnostics)))
        return output

    def expect_failure(self, name="gpu", **overrides):
        (output,) = self.compile_units(self.create_request(name, **overrides))
        assert isinstance(output, Failure)
        return output

    def is_fresh(self, name="gpu", **overrides):
        return load_cached_result(self.create_request(name, **overrides)) is not None

    @property
    def programs(self):
        """The programs that the last compile ran, except those that build the wrapper and the capability crate."""
        commands = (event.argv for event in self.events if isinstance(event, CommandStarted))
        return [Path(program).stem for program, argument, *_ in commands if not argument.endswith(".rs")]

    @property
    def diagnostics(self):
        return [event.diagnostic for event in self.events if isinstance(event, Diagnosed)]

    @property
    def log(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Logged))

    @property
    def compiled_packages(self):
        return {line.split()[1] for line in self.log.splitlines() if line.startswith("Compiling ")}
