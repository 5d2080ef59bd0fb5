import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import tomli

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import InputError
from rgpu_core.demo.scaffold import create_project
from rgpu_core.devices.loading import load_device
from rgpu_core.settings.device import apply_devices
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.toolchain.lockfile import read_lockfile
from rgpu_core.toolchain.releases import LATEST_RELEASE
from rgpu_core.workspace.scan import scan_workspace
from tests.support import (
    ALPHA_VERSION,
    COMMAND_PATH,
    REPOSITORY,
    TOOLCHAIN,
    append_text,
    bind_toolchain,
    extract_code_blocks,
    write_files,
)
from tests.toolchain.conftest import cache, rustup_home  # noqa: F401
from tests.toolchain.helpers import collect_log_text, format_package_table, write_fake_toolchain

BEST_VARIANT_SETTINGS = """
[package.metadata.rgpu.variants.plain]
target = "vulkan1.1"
entry-points = ["[!v]*"]

[package.metadata.rgpu.variants.subgroups]
target = "vulkan1.1"
capabilities = ["auto"]
"""
SUBGROUP_KERNEL = """
#[spirv(compute(threads(1)))]
pub fn vote(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] output: &mut u8) {
    *output = spirv_std::arch::subgroup_any(*output > 0) as u8;
}
"""
VARIANT_TEST = """
#[test]
fn selects_the_best_variant() {
    assert_eq!(Gpu::new(vk::QueueFlags::COMPUTE).unwrap().variant.name, "subgroups");
}
"""

without_rust = pytest.mark.usefixtures("rustup_home")


def snapshot_tree(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@without_rust
@pytest.mark.parametrize(("kind", "stages"), [("compute", ["compute"]), ("graphics", ["vertex", "fragment"])])
def test_new_workspace_has_shader_shared_and_host_crates(tmp_path, job, events, kind, stages):
    new_project = create_project(tmp_path / "my first café", kind, job)
    workspace = scan_workspace(new_project.root, job.context)
    shaders, shared_crate, host = map(workspace.get_crate, (new_project.shaders, new_project.shared, new_project.host))
    assert [entry.stage for entry in shaders.entry_points] == stages
    assert (shaders.in_default_build, shared_crate.roles, "cpu" in host.roles) == (True, ("shared",), True)
    assert new_project.spirv_std == f'"={LATEST_RELEASE.version}"'
    assert "not in Cargo.lock yet" in collect_log_text(events)


def test_newest_runnable_release_is_selected(tmp_path, job, rustup_home):  # noqa: F811
    for version in ("1.96.0", "1.99.0", "1.95.0"):
        write_fake_toolchain(rustup_home / "toolchains" / version, version)
    assert create_project(tmp_path / "first", "compute", job).spirv_std == '"=0.11.0"'
    new_project = create_project(tmp_path / "second", "compute", bind_toolchain(job, "1.96.0"))
    assert new_project.spirv_std == f'"={ALPHA_VERSION}"'


@without_rust
def test_macos_workspace_targets_moltenvk(tmp_path, job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("rgpu_core.demo.scaffold.sys", SimpleNamespace(platform="darwin"))
        root = create_project(tmp_path / "first", "compute", job).root
    settings = resolve_settings(scan_workspace(root, job.context).get_crate("shaders"), job.context.environment)
    assert apply_devices(settings, load_device).variants[0].link.lower_memory_model


@without_rust
def test_adding_members_preserves_comments_bom_and_line_endings(tmp_path, job):
    original_text = '\ufeff[workspace]\nmembers = [\n    "old", # comment\n]\n\n# Lint levels\n[workspace.lints]\n'
    root = write_files(
        tmp_path / "work",
        {"Cargo.toml": original_text.replace("\n", "\r\n"), "old/Cargo.toml": format_package_table("old")},
    )
    assert not create_project(root / "gpu/blur", "compute", job).new_workspace
    expected_text = original_text.replace(
        "# comment\n", '# comment\n    "gpu/blur",\n    "gpu/blur-shared",\n    "gpu/blur-host",\n'
    )
    assert (root / "Cargo.toml").read_bytes() == expected_text.replace("\n", "\r\n").encode()


@without_rust
@pytest.mark.parametrize(
    ("shared", "member_dependency", "expected"),
    [
        ('spirv-std = "0.9"', "", {"workspace": True}),
        ("", 'spirv-std = "=0.10.0"', "=0.10.0"),
        ("", 'spirv-std = { git = "file:///x", rev = "abc" }', {"git": "file:///x", "rev": "abc"}),
        ("", 'spirv-std = { path = "../../vendor/std" }', {"path": "../../vendor/std"}),
    ],
)
def test_added_crate_reuses_the_spirv_std_of_the_workspace(tmp_path, job, shared, member_dependency, expected):
    manifest = f'[workspace]\nmembers = ["crates/*"]\n[workspace.dependencies]\n{shared}\n'
    member_manifest = f"{format_package_table('old')}[dependencies]\n{member_dependency}\n"
    root = write_files(tmp_path / "work", {"Cargo.toml": manifest, "crates/old/Cargo.toml": member_manifest})
    create_project(root / "crates/blur", "compute", job)
    assert tomli.loads((root / "crates/blur/Cargo.toml").read_text())["dependencies"]["spirv-std"] == expected
    assert (root / "Cargo.toml").read_text() == manifest, "the members glob matches the new crates"


@without_rust
@pytest.mark.parametrize(
    ("directory", "message"),
    [
        (".", "not empty"),
        ("a", "not empty"),
        ("Old_Crate", "already exists"),
        ('x"y', "not a valid crate name"),
        ("notes", "notes"),
    ],
)
def test_invalid_directory_leaves_the_workspace_unchanged(tmp_path, job, directory, message):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a-host"]\n',
        "a-host/Cargo.toml": format_package_table("old-crate"),
        "notes": "",
    }
    root = write_files(tmp_path / "work", files)
    original_text = snapshot_tree(root)
    with pytest.raises(InputError, match=message):
        create_project(root / directory, "compute", job)
    assert snapshot_tree(root) == original_text


@pytest.mark.compiler
@pytest.mark.skipif(os.name == "nt", reason="uses a POSIX shell")
def test_first_shader_tutorial_commands_succeed(tmp_path, tools, lavapipe):
    root, page = tmp_path / "first", (REPOSITORY / "docs/first-shader.md").read_text(encoding="utf-8")
    new_workspace_script, existing_workspace_script = extract_code_blocks("first-shader.md", "sh")

    def run_shell(script, cwd=root, driver=lavapipe.env):
        path = os.pathsep.join([str(COMMAND_PATH.parent), os.environ["PATH"]])
        env = os.environ | dict(driver) | {"PATH": path, "RGPU_TOOLCHAIN": TOOLCHAIN, "CARGO_PROFILE_DEV_DEBUG": "0"}
        return subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, capture_output=True, text=True)

    def read_locked_packages():
        crate = scan_workspace(root, read_context()).get_crate("shaders")
        return set(read_lockfile(crate).find_reachable_packages(crate))

    compute = run_shell(new_workspace_script, tmp_path)
    assert "found 1229 primes below 10000, and the CPU agrees." in compute.stdout, compute.stderr
    assert "warning" not in compute.stderr
    assert "Compiling" not in run_shell("cargo build --locked").stderr
    no_driver = run_shell("cargo run", driver={"VK_DRIVER_FILES": str(tmp_path / "absent.json")})
    assert (no_driver.returncode, "with-lavapipe" in no_driver.stderr) == (1, True)
    assert "1229" in run_shell("rgpu-tui with-lavapipe cargo run", driver={}).stdout

    original_text, graphics = read_locked_packages(), run_shell(existing_workspace_script)
    assert (graphics.returncode, read_locked_packages()) == (0, original_text), graphics.stderr
    # An equilateral triangle in a circle of 20 pixels.
    assert int(graphics.stdout.split()[-2]) == pytest.approx(3 * 3**0.5 / 4 * 20**2, rel=0.03)
    clippy = run_shell("cargo clippy -p host -p blur-host -- -Dwarnings")
    assert clippy.returncode == 0, clippy.stderr

    source, condition = root / "shared/src/lib.rs", re.search(r"condition to `(.*?)`", page)[1]
    source.write_text(re.sub(r"while .* \{", f"while {condition} {{", source.read_text()))
    failed_build = run_shell("rgpu-tui build")
    assert (failed_build.returncode, condition in failed_build.stderr) == (1, True), failed_build.stderr
    manifest, (settings_block,) = root / "shaders/Cargo.toml", extract_code_blocks("first-shader.md", "toml")
    original_manifest = manifest.read_text()
    for setting in (settings_block, re.sub("capabilities.*# or: ", "", settings_block)):
        manifest.write_text(original_manifest + setting)
        result = run_shell("cargo run")
        assert "found 1229 primes" in result.stdout, result.stderr

    # The best variant needs a property, a feature of Vulkan 1.2 and, for its older target, an extension.
    manifest.write_text(original_manifest + settings_block + BEST_VARIANT_SETTINGS)
    append_text(root / "shaders/src/lib.rs", SUBGROUP_KERNEL)
    append_text(root / "host/src/gpu.rs", VARIANT_TEST)
    result = run_shell("cargo test -p host")
    assert "1 passed" in result.stdout, result.stdout + result.stderr


@pytest.mark.compiler
def test_first_shader_of_a_workspace_locks_a_compatible_glam(tmp_path, job):
    root = write_files(
        tmp_path,
        {
            "Cargo.toml": f"{format_package_table('app')}[workspace.dependencies]\nspirv-std = '={ALPHA_VERSION}'\n",
            "src/main.rs": "fn main() {}",
        },
    )
    write_files(root, {"Cargo.lock": 'version = 3\n[[package]]\nname = "app"\nversion = "0.1.0"\n'})
    create_project(root / "blur", "compute", bind_toolchain(job))
    lockfile = read_lockfile(scan_workspace(root, read_context()).get_crate("blur"))
    assert ([glam.version for glam in lockfile.find_packages("glam")], lockfile.format_version) == (["0.32.1"], 3)
