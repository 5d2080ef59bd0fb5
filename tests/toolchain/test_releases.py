import subprocess

import pytest

from rgpu_core.base.errors import InputError
from rgpu_core.toolchain.backend_source import compute_nightly_minor, find_source_directory, read_release
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.provision import provision_version
from rgpu_core.toolchain.releases import LATEST_RELEASE, RELEASES
from rgpu_core.toolchain.status import get_toolchain_status
from rgpu_core.toolchain.target_spec import build_target_spec, prepare_target_arguments
from tests.support import RUST_GPU_VERSION, bind_toolchain, write_files
from tests.toolchain.helpers import find_test_toolchain, format_lockfile, write_checkout


@pytest.mark.parametrize(
    ("nightly", "minor"),
    [(release.nightly, release.rustc_minor) for release in RELEASES.values()] + [("nightly-2026-05-20", 97)],
)
def test_nightly_date_determines_the_minor_version(nightly, minor):
    assert compute_nightly_minor(nightly) == minor


@pytest.mark.parametrize(
    ("minor", "present", "absent"),
    [
        (84, {"os": "unknown", "target-pointer-width": "32", "allows-weak-linkage": False}, {"crt-static-respected"}),
        (92, {"crt-static-respected": True, "target-pointer-width": "32"}, {"os"}),
        (96, {"target-pointer-width": 32, "allows-weak-linkage": False}, {"os"}),
        (97, {"target-pointer-width": 32}, {"allows-weak-linkage"}),
    ],
)
def test_target_spec_keys_depend_on_the_rustc_version(minor, present, absent):
    spec = build_target_spec("vulkan1.1", minor, "e")
    assert present.items() <= spec.items()
    assert not absent & spec.keys()


@pytest.mark.compiler
@pytest.mark.parametrize("version", RELEASES)
def test_release_table_matches_the_published_backend(version, tmp_path, cache, context):
    toolchain = find_test_toolchain()
    command = [toolchain.cargo, "info", f"rustc_codegen_spirv@{version}"]
    subprocess.run(
        command, cwd=tmp_path, env=build_cargo_environment(toolchain, context), check=True, capture_output=True
    )
    source = PackageSource(kind="registry", version=version)
    parsed_release, expected = read_release(source, find_source_directory(source, context), context), RELEASES[version]
    for field in ("nightly", "rustc_commit", "components", "data_layout"):
        assert getattr(expected, field) == getattr(parsed_release, field)


@pytest.mark.compiler
def test_backend_accepts_every_target_in_the_release_table(job, tmp_path):
    compiler = provision_version(RUST_GPU_VERSION, bind_toolchain(job))
    (tmp_path / "empty.rs").write_text("#![feature(no_core)]\n#![no_core]\n")
    for env in compiler.release.target_envs:
        spec = prepare_target_arguments(compiler, env, job.context)[-1]
        command = [compiler.toolchain.rustc, *compiler.rustflags, "-Zunstable-options", f"--target={spec}"]
        result = job.run(
            [*command, "--crate-type=rlib", "empty.rs"],
            cwd=tmp_path,
            env=build_cargo_environment(compiler.toolchain, job.context),
        )
        assert result.ok, (env, result.stderr_text)

    with pytest.raises(InputError, match="no target webgpu0"):
        prepare_target_arguments(compiler, "webgpu0", job.context)


def test_unknown_release_is_derived_from_its_sources(shader, checkout, rustup_home, job):
    write_checkout(checkout, nightly="nightly-2027-01-01")
    write_files(checkout, {"crates/rustc_codegen_spirv/src/target.rs": 'data_layout: "e-m:e-p:64:64-n8".into(),'})
    packages = ("shader", "0.1.0", None, ["spirv-std"]), ("spirv-std", "0.9.0", None, [])
    write_files(shader.path, {"Cargo.lock": format_lockfile(*packages)})
    release = get_toolchain_status(shader, job).release
    assert (release.nightly, release.rustc_minor, release.is_known) == ("nightly-2027-01-01", 103, False)
    assert (release.data_layout, release.rustflags) == ("e-m:e-p:64:64-n8", LATEST_RELEASE.rustflags)
