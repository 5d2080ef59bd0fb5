import subprocess

import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.job import Job
from rgpu_core.toolchain.doctor.runner import apply_doctor_fix, run_doctor_checks
from rgpu_core.toolchain.lockfile import read_lockfile
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.workspace.scan import scan_workspace
from tests.support import ALPHA_VERSION, TOOLCHAIN, bind_toolchain, write_files
from tests.toolchain.helpers import (
    CRATES_IO,
    collect_commands,
    format_lockfile,
    format_package_table,
    write_fake_rustup,
    write_fake_toolchain,
    write_locked_shader,
    write_script,
    write_shader,
)


def run_checks(root, toolchain=None, job=None):
    job = bind_toolchain(job or Job(), toolchain)
    return {check.name: check for check in run_doctor_checks(root and scan_workspace(root, job.context), job)}


def collect_errors(checks):
    return {name for name, check in checks.items() if check.status == "error"}


def test_missing_rustup_and_tools_have_advice(rustup_home):
    checks = run_checks(None)
    assert collect_errors(checks) == {"rustup", "spirv-tools"}
    assert "rustup.rs" in checks["rustup"].advice
    assert checks["spirv-tools"].remedy.action == "install-tools"


def test_glsl_only_crate_has_no_rust_gpu_checks(tmp_path, rustup_home):
    manifest = f'{format_package_table("app")}[package.metadata.rgpu]\nrules = ["glsl"]\nsources = ["*.comp"]\n'
    root = write_files(tmp_path / "work", {"Cargo.toml": manifest, "src/main.rs": "fn main() {}", "a.comp": ""})
    assert not run_checks(root).keys() & {"toolchain", "lock"}


def test_missing_nightly_and_components_have_fixes(tmp_path, rustup_home):
    root = write_locked_shader(tmp_path / "work", ALPHA_VERSION).path
    assert run_checks(root)["toolchain"].remedy is None, "rustup is not on PATH"
    write_fake_rustup(tmp_path / "bin", "exit 1")
    assert run_checks(root)["toolchain"].remedy.title == "Install nightly-2026-04-11"
    nightly = rustup_home / "toolchains/nightly-2026-04-11"
    write_fake_toolchain(
        nightly, "1.96.0-nightly", RELEASES[ALPHA_VERSION].rustc_commit, components=["rust-src", "llvm-tools"]
    )
    checks = run_checks(root)
    assert (checks["toolchain"].status, checks["components"].remedy.title) == ("ok", "Add rustc-dev")
    assert "nightly-2026-04-11" in run_checks(root, "absent")["toolchain"].advice


def test_duplicate_spirv_std_is_reported_with_its_dependents(tmp_path, rustup_home):
    lockfile = format_lockfile(
        ("shader", "0.1.0", None, ["helper", f"spirv-std {ALPHA_VERSION}"]),
        ("helper", "1.0.0", CRATES_IO, ["spirv-std 0.9.0"]),
        *(("spirv-std", version, CRATES_IO, []) for version in (ALPHA_VERSION, "0.9.0")),
    )
    crate = write_shader(tmp_path / "work", 'spirv-std = "*"', files={"Cargo.lock": lockfile})
    check = run_checks(crate.path)["spirv-std"]
    assert (check.status, check.crates) == ("warning", ("shader",))
    assert f"{ALPHA_VERSION} is required by shader; 0.9.0 is required by helper" in check.cause


def test_lockfile_format_is_downgraded_only_by_the_fix(tmp_path, rustup_home, job):
    crate = write_locked_shader(tmp_path / "work", "0.9.0", edition="2024")
    original = (crate.path / "Cargo.lock").read_text()
    checks = run_checks(crate.path)
    assert {"lock", "edition"} <= collect_errors(checks)
    assert (crate.path / "Cargo.lock").read_text() == original
    apply_doctor_fix(checks["lock"].remedy, scan_workspace(crate.path, read_context()), job)
    assert (crate.path / "Cargo.lock").read_text() == original.replace("version = 4", "version = 3")


def test_unwritable_cache_has_advice(tmp_path, rustup_home, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "file/cache"))
    assert "RGPU_CACHE_DIR" in run_checks(None)["cache"].advice


@pytest.mark.compiler
def test_missing_linker_is_an_error(tmp_path, monkeypatch):
    assert run_checks(None)["linker"].status == "ok"
    monkeypatch.setenv("PATH", str(tmp_path))
    check = run_checks(None)["linker"]
    assert (check.status, "linker `cc` not found" in check.cause) == ("error", True)


@pytest.mark.compiler
def test_backend_fix_builds_the_backend(shader, job):
    subprocess.run(["cargo", "generate-lockfile", "-q"], cwd=shader.path, check=True)
    apply_doctor_fix(
        run_checks(shader.path)["backend"].remedy, scan_workspace(shader.path, read_context()), bind_toolchain(job)
    )
    assert run_checks(shader.path)["backend"].status == "ok"


@pytest.mark.compiler
def test_fixes_resolve_a_pin_violation_and_an_outdated_lockfile(tmp_path, job):
    crate = write_shader(tmp_path, f'spirv-std = "={ALPHA_VERSION}"')
    subprocess.run(["cargo", "generate-lockfile", "-q"], cwd=tmp_path, check=True)
    for name, files in (("glam", {}), ("lock", {"Cargo.lock": format_lockfile(("shader", "0.1.0", None, []))})):
        checks = run_checks(write_files(tmp_path, files), TOOLCHAIN)
        assert collect_errors(checks) & {"glam", "lock"} == {name}
        apply_doctor_fix(checks[name].remedy, scan_workspace(tmp_path, read_context()), bind_toolchain(job))
        assert not collect_errors(run_checks(tmp_path, TOOLCHAIN)) & {"glam", "lock"}
        assert [glam.version for glam in read_lockfile(crate).find_packages("glam")] == ["0.32.1"]


@pytest.mark.compiler
def test_checks_run_no_project_code(tmp_path, events):
    root = write_locked_shader(tmp_path / "work").path
    write_script(root / "local/bin/rustc", f"touch {tmp_path}/executed")
    config = (
        f'[build]\nrustc = "{root}/local/bin/rustc"\n[target.x86_64-unknown-linux-gnu]\nlinker = "local/bin/rustc"\n'
    )
    manifest = (root / "Cargo.toml").read_text() + "[package.metadata.rust-gpu.build]\n"
    write_files(
        root,
        {
            ".cargo/config.toml": config,
            "rust-toolchain.toml": f'[toolchain]\npath = "{root}/local"\n',
            "Cargo.toml": manifest + 'rustc-codegen-spirv-location = "local/bin/rustc"\n',
        },
    )
    assert "settings" not in run_checks(root, TOOLCHAIN, Job(events.append))
    assert not [argv for argv in collect_commands(events) if str(root) in " ".join(argv) or argv[0].endswith("cargo")]
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", None),
        ('"1.2"', '"1.0"', None),
        ('"1.2"', '"1.3"', "lacks the helper 1.3"),
        ('helper = "1.2"', "", "no longer requires"),
        ('helper = "1.2"', 'helper = "1.2"\n[dev-dependencies]\nother = "1"', "lacks the other 1"),
        ('"0.1.0"', '"0.2.0"', "shader 0.1.0, not 0.2.0"),
        ('"a/b"', '"c"', "lacks the tool"),
    ],
)
def test_outdated_lockfile_is_reported_at_the_manifest_line(tmp_path, rustup_home, old, new, expected):
    lockfile = format_lockfile(
        ("shader", "0.1.0", None, ["helper", "spirv-std", "tool"]),
        ("helper", "1.2.3", CRATES_IO, []),
        ("spirv-std", "0.11.0", CRATES_IO, []),
        ("tool", "1.0.0", f"git+https://example.invalid/tool?branch=a%2Fb#{'a' * 40}", []),
    )
    dependencies = 'spirv-std = "0.11"\ntool = { git = "https://example.invalid/tool", branch = "a/b" }\nhelper = "1.2"'
    manifest = write_shader(tmp_path / "work", dependencies, files={"Cargo.lock": lockfile}).manifest_path
    manifest.write_text(manifest.read_text().replace(old, new))
    check = run_checks(manifest.parent)["lock"]
    assert check.status == ("error" if expected else "ok")
    if expected:
        assert (expected in check.cause, check.remedy.action) == (True, "complete-lock")
        assert (check.location.file, check.location.line > 0) == (str(manifest), True)
