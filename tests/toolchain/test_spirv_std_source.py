"""A spirv-std that does not come from the registry: git, `[replace]` and `paths` overrides."""

import subprocess

import pytest

from rgpu_core.toolchain.dependency_pins import find_pin_violations
from rgpu_core.toolchain.lockfile import read_lockfile
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.status import get_toolchain_status
from tests.support import append_text, write_files
from tests.toolchain.helpers import (
    CRATES_IO,
    commit_all_files,
    format_lockfile,
    write_checkout,
    write_locked_shader,
    write_shader,
)

COMMIT = "abcdef0" + "1" * 33
LIBM = 'libm = "0.2.5"'


# The rows have the requirements of upstream's main branch in 2025-03, 2025-09, 2026-01 and, twice, 2026-06.
@pytest.mark.parametrize(
    ("nightly", "requirements", "glam", "expected"),
    [
        ("2024-11-22", 'glam = ">=0.22, <=0.29"', "0.29.3", {"libm": "0.2.11"}),
        ("2025-06-23", f'glam = ">=0.22, <=0.30"\n{LIBM}', "0.30.10", {"glam": "0.30.7"}),
        ("2025-06-30", f'glam = ">=0.30.8"\n{LIBM}', "0.34.4", {"glam": "0.32.1"}),
        ("2026-04-11", f'glam = {{ version = "0.33.0", features = ["u32"] }}\n{LIBM}', "0.33.2", {}),
        ("2026-04-11", f'glam_0_33 = {{ package = "glam", version = "0.33.0" }}\n{LIBM}', "0.33.2", {}),
    ],
)
def test_pins_of_a_git_revision_come_from_its_manifests(
    tmp_path, rustup_home, job, nightly, requirements, glam, expected
):
    checkout = write_checkout(tmp_path / "cargo/git/checkouts/rust-gpu-0" / COMMIT[:7], nightly=f"nightly-{nightly}")
    append_text(checkout / "Cargo.toml", f"[workspace.dependencies]\n{requirements}\n")
    inherited_entries = "".join(f"{line.split()[0]}.workspace = true\n" for line in requirements.splitlines())
    append_text(checkout / "crates/spirv-std/Cargo.toml", f"[dependencies]\n{inherited_entries}")
    lockfile = format_lockfile(
        ("shader", "0.1.0", None, ["spirv-std"]),
        ("spirv-std", "0.9.0", f"git+https://example.invalid/rust-gpu#{COMMIT}", ["glam", "libm"]),
        ("glam", glam, CRATES_IO, []),
        ("libm", "0.2.15", CRATES_IO, []),
    )
    dependency = 'spirv-std = { git = "https://example.invalid/rust-gpu" }'
    crate = write_shader(tmp_path / "work", dependency, files={"Cargo.lock": lockfile})
    # The second call reads the cached values.
    for _ in range(2):
        violations = find_pin_violations(crate, read_lockfile(crate), get_toolchain_status(crate, job).release)
        assert {violation.name: violation.compatible_version for violation in violations} == expected


@pytest.mark.compiler
@pytest.mark.parametrize("kind", ["path", "git"])
def test_replace_table_selects_the_backend_and_the_nightly(tmp_path, cache, job, kind):
    checkout = write_checkout(tmp_path / "rust-gpu", nightly="nightly-2025-06-30")
    commit, directory = commit_all_files(checkout), checkout / "crates/spirv-std"
    source = {"path": directory, "git": checkout.as_uri()}[kind]
    replacement = f'[replace]\n"spirv-std:0.9.0" = {{ {kind} = "{source}" }}\n'
    crate = write_shader(tmp_path / "work", 'spirv-std = "=0.9.0"', extra_tables=replacement)
    subprocess.run(["cargo", "generate-lockfile", "-q"], cwd=crate.path, check=True)
    status = get_toolchain_status(crate, job)
    expected = PackageSource(kind=kind, version="0.9.0", location=str(source), commit=commit * (kind == "git"))
    assert (status.spirv_std, status.release.nightly) == (expected, "nightly-2025-06-30")


@pytest.mark.parametrize("path", ["../rust-gpu", "../rust-gpu/crates", "../rust-gpu/crates/spirv-std"])
def test_paths_override_selects_the_backend_and_the_nightly(tmp_path, rustup_home, job, path):
    checkout = write_checkout(tmp_path / "rust-gpu", nightly="nightly-2025-06-30")
    write_files(tmp_path / "work", {".cargo/config.toml": f'paths = ["{path}"]\n'})
    crate = write_locked_shader(tmp_path / "work", "0.9.0")
    status = get_toolchain_status(crate, job)
    expected = PackageSource(kind="path", version="0.9.0", location=str(checkout / "crates/spirv-std"))
    assert (status.spirv_std, status.release.nightly) == (expected, "nightly-2025-06-30")
