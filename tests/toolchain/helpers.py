"""Minimal workspaces, fake toolchains, and a fake rust-gpu checkout whose backend builds in a second."""

import shutil
import subprocess

from rgpu_core.base.context import read_context
from rgpu_core.base.job import Job
from rgpu_core.events import CommandStarted, Logged
from rgpu_core.toolchain.discovery import find_toolchain
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.workspace.scan import scan_workspace
from tests.support import (
    REPOSITORY,
    RUST_GPU_VERSION,
    SPIRV_STD_DEPENDENCY,
    TOOLCHAIN,
    write_files,
)

FRAGMENT = "#[spirv_std::spirv(fragment)]\npub fn {}(color: &mut f32) {{ *color = 1.0; }}\n"
HOST_TRIPLE = "x86_64-unknown-linux-gnu"
CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"

# A loadable codegen backend that delegates to rustc's LLVM backend.
BACKEND_SOURCE = """
    #![feature(rustc_private)]
    extern crate rustc_codegen_llvm;
    extern crate rustc_codegen_ssa;
    extern crate rustc_driver;

    #[no_mangle]
    pub fn __rustc_codegen_backend() -> Box<dyn rustc_codegen_ssa::traits::CodegenBackend> {
        rustc_codegen_llvm::LlvmCodegenBackend::new()
    }
"""


def find_test_toolchain():
    return find_toolchain(TOOLCHAIN, Job())


def format_package_table(name, version="0.1.0", edition="2021"):
    return f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "{edition}"\n'


def write_checkout(root, *, nightly=RELEASES[RUST_GPU_VERSION].nightly, build_step=""):
    return write_files(
        root,
        {
            "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n',
            "crates/spirv-std/Cargo.toml": format_package_table("spirv-std", "0.9.0"),
            "crates/spirv-std/src/lib.rs": "#![no_std]\n",
            "crates/rustc_codegen_spirv/Cargo.toml": format_package_table("rustc_codegen_spirv", "0.9.0")
            + '[lib]\ncrate-type = ["dylib"]\n[features]\nuse-installed-tools = []\n',
            "crates/rustc_codegen_spirv/src/lib.rs": BACKEND_SOURCE,
            "crates/rustc_codegen_spirv/build.rs": (
                f'const _: &str = r#"[toolchain]\nchannel = "{nightly}"\n'
                'components = ["rust-src", "rustc-dev", "llvm-tools"]\n'
                f'# commit_hash = {"1" * 40}"#;\nfn main() {{ {build_step} }}\n'
            ),
        },
    )


def commit_all_files(repository):
    def run_git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
        return subprocess.run(command, cwd=repository, check=True, capture_output=True, text=True).stdout.strip()

    run_git("init", "-q")
    run_git("add", ".")
    run_git("commit", "-qm", "Update the checkout")
    return run_git("rev-parse", "HEAD")


def write_shader(root, dependencies, *, extra_tables="", edition="2021", files=None):
    """Write a workspace with the single crate `shader`, and return the scanned crate."""
    manifest = (
        f"{format_package_table('shader', edition=edition)}[workspace]\n[dependencies]\n{dependencies}\n{extra_tables}"
    )
    source = "#![no_std]\n#[spirv_std::spirv(fragment)]\npub fn main() {}\n"
    write_files(root, {"Cargo.toml": manifest, "src/lib.rs": source, **(files or {})})
    return scan_workspace(root, read_context()).get_crate("shader")


def write_project(root, dependencies="", source="", **options):
    """Start from the demo's locked versions, so that the shared cache has the dependencies."""
    files = {"src/lib.rs": f"#![no_std]\n{FRAGMENT.format('main')}{source}"}
    write_shader(root, f"{SPIRV_STD_DEPENDENCY}\n{dependencies}", files=files, **options)
    shutil.copy(REPOSITORY / "rgpu_core/demo/particles/Cargo.lock", root)
    subprocess.run(["cargo", "update", "--workspace", "-q"], cwd=root, check=True)
    return root


def format_lockfile(*packages, version=4):
    """A package is a tuple (name, version, source or None, dependencies)."""
    text = f"version = {version}\n"
    for name, package_version, source, dependencies in packages:
        text += f'\n[[package]]\nname = "{name}"\nversion = "{package_version}"\ndependencies = {list(dependencies)}\n'
        text += f'source = "{source}"\n' if source else ""
    return text


def write_locked_shader(root, version=RUST_GPU_VERSION, *, format_version=4, edition="2021"):
    lockfile = format_lockfile(
        ("shader", "0.1.0", None, ["spirv-std"]), ("spirv-std", version, CRATES_IO, []), version=format_version
    )
    return write_shader(root, f'spirv-std = "={version}"', edition=edition, files={"Cargo.lock": lockfile})


def collect_commands(events):
    return [event.argv for event in events if isinstance(event, CommandStarted)]


def collect_log_text(events):
    return "\n".join(event.text for event in events if isinstance(event, Logged))


def write_script(path, body):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)


def write_fake_rustup(directory, body):
    write_script(directory / "rustup", body)


def write_fake_toolchain(
    sysroot, version, commit="0" * 40, *, components=None, is_rustup_managed=True, host=HOST_TRIPLE
):
    """Write a sysroot whose rustc only prints its version."""
    write_script(sysroot / "bin/rustc", f"printf 'commit-hash: {commit}\\nhost: {host}\\nrelease: {version}\\n'")
    write_script(sysroot / "bin/cargo", "exit 1")
    files = {
        "rust-src": "src/rust/library/core/Cargo.toml",
        "rustc-dev": "rustc-src/rust/compiler/README",
        "llvm-tools": f"manifest-llvm-tools-preview-{host}",
    }
    names = [files[name] for name in (files if components is None else components)]
    write_files(sysroot / "lib/rustlib", dict.fromkeys(names + ["multirust-config.toml"] * is_rustup_managed, ""))
    return sysroot


def write_proxy_toolchain(sysroot, release):
    """Write a sysroot whose rustc reports the nightly of `release`, and otherwise runs the test toolchain's rustc."""
    version, rustc = f"1.{release.rustc_minor}.0-nightly", find_test_toolchain().rustc
    write_fake_toolchain(sysroot, version, release.rustc_commit)
    substitutions = f"s/^release.*/release: {version}/; s/^commit-hash.*/commit-hash: {release.rustc_commit}/"
    print_version = f"{rustc} -vV | sed '{substitutions}'"
    write_script(sysroot / "bin/rustc", f'if [ "$1" = -vV ]; then {print_version}; else exec {rustc} "$@"; fi')
    return str(sysroot)
