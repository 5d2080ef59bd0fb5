"""Faults injected into a Rust build. The output must be preserved, the cause reported, and the next build correct."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from rgpu_core.base.context import read_context
from tests.compile.helpers import (
    SPIRV_STD,
    Project,
    create_library_source,
    create_shader_source,
    format_path_dependencies,
    read_markers,
)
from tests.support import COMMAND_PATH, TOOLCHAIN, is_process_running, snapshot_directory, write_files

pytestmark = [pytest.mark.compiler, pytest.mark.skipif(sys.platform != "linux", reason="uses signals and mounts")]

# If `pause-STAGE` exists, that stage writes its PID to `paused` and blocks until `paused` is removed.
PAUSE_MACRO_SOURCE = """
    #[proc_macro]
    pub fn pause_if_requested(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        let request = format!("pause-{}", std::env::var("CARGO_PKG_NAME").unwrap());
        if std::path::Path::new(&request).exists() {
            std::fs::write(&request, std::process::id().to_string()).unwrap();
            std::fs::rename(&request, "paused").unwrap();
            while std::path::Path::new("paused").exists() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        Default::default()
    }
"""
TOOL_WRAPPER_SCRIPT = """
    #!/bin/sh
    if [ "$1" != --version ] && [ -f pause-{name} ]; then
        echo $$ > pause-{name} && mv pause-{name} paused
        while [ -f paused ]; do sleep 0.02; done
    fi
    exec {executable} "$@"
"""


class PausableProject(Project):
    """Each edit increments `version`, which the module stores as a constant."""

    version = 1000

    def edit_source(self):
        self.version += 1
        self.write_file("common/src/lib.rs", create_library_source(self.version, "pause_macro::pause_if_requested!();"))

    def start_paused_build(self, stage):
        """Return the build process and the PID of its child that is blocked in `stage`."""
        (self.root / f"pause-{stage}").touch()
        process = self.start_build()
        while not (self.root / "paused").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        return process, int((self.root / "paused").read_text())

    def resume_build(self):
        (self.root / "paused").unlink(missing_ok=True)

    def start_build(self, *prefix):
        argv = [*prefix, COMMAND_PATH, "build", "-o", "out", "--yes", "--toolchain", TOOLCHAIN]
        env = os.environ | {"RGPU_SPIRV_TOOLS": str(self.root / "tools")}
        return subprocess.Popen(
            argv, cwd=self.root, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def wait_for_build(self, process):
        stderr = process.communicate(timeout=300)[1]
        assert "Traceback" not in stderr, stderr
        return process.returncode, stderr

    @property
    def output(self):
        return snapshot_directory(self.root / "out")

    def assert_next_build_succeeds(self):
        self.resume_build()
        exit_code, stderr = self.wait_for_build(self.start_build())
        assert exit_code == 0, stderr
        self.assert_output_is_current()

    def assert_output_is_current(self):
        assert read_markers(SimpleNamespace(path=self.root / "out/gpu.spv")) == {self.version}
        assert {path.name for path in self.output} == {"gpu.spv", "manifest.json", "rgpu.json"}


@pytest.fixture(scope="module")
def built_project(tmp_path_factory, tools):
    workspace = PausableProject(tmp_path_factory.mktemp("faults") / "workspace")
    workspace.add_crate("pause_macro", PAUSE_MACRO_SOURCE, manifest="[lib]\nproc-macro = true\n")
    workspace.add_crate("common", create_library_source(1000), format_path_dependencies("pause_macro"))
    workspace.add_crate(
        "gpu",
        create_shader_source("common::VALUE", extra="pause_macro::pause_if_requested!();"),
        SPIRV_STD + format_path_dependencies("pause_macro", "common"),
    )
    workspace.update_lockfile()
    for executable in (tools.opt, tools.val):
        write_files(
            workspace.root / "tools",
            {
                executable.name: TOOL_WRAPPER_SCRIPT.format(
                    name=executable.name, executable=shlex.quote(str(executable))
                )
            },
        )
        (workspace.root / "tools" / executable.name).chmod(0o755)
    workspace.assert_next_build_succeeds()
    return workspace


@pytest.fixture
def edited_project(built_project):
    built_project.edit_source()
    yield built_project
    built_project.resume_build()


@pytest.mark.parametrize("stage", ["common", "gpu", "spirv-opt", "spirv-val"])
@pytest.mark.parametrize(("signal_name", "exit_code"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_signal_terminates_the_build_at_each_stage(edited_project, stage, signal_name, exit_code):
    original_output = edited_project.output
    process, paused_pid = edited_project.start_paused_build(stage)
    process.send_signal(getattr(signal, signal_name))
    actual_exit_code, stderr = edited_project.wait_for_build(process)
    assert (actual_exit_code, "cancelled" in stderr) == (exit_code, exit_code == 130)
    assert not is_process_running(paused_pid)
    assert edited_project.output == original_output
    edited_project.assert_next_build_succeeds()


@pytest.mark.parametrize("stage", ["common", "gpu", "spirv-val"])
def test_killed_child_process_is_reported(edited_project, stage):
    original_output = edited_project.output
    process, paused_pid = edited_project.start_paused_build(stage)
    os.kill(paused_pid, signal.SIGKILL)
    exit_code, stderr = edited_project.wait_for_build(process)
    assert exit_code in (1, 3)
    assert "kill" in stderr.lower(), stderr
    assert edited_project.output == original_output
    edited_project.assert_next_build_succeeds()


@pytest.mark.parametrize("stage", ["common", "gpu", "spirv-opt"])
def test_source_change_during_a_build_is_reported(edited_project, stage):
    process, _ = edited_project.start_paused_build(stage)
    edited_project.edit_source()
    edited_project.resume_build()
    exit_code, stderr = edited_project.wait_for_build(process)
    assert exit_code == 0, stderr
    assert "common/src/lib.rs changed during the build" in stderr
    edited_project.assert_output_is_current()
    edited_project.assert_next_build_succeeds()


@pytest.mark.parametrize("stage", ["common", "gpu", "spirv-opt"])
def test_older_build_does_not_overwrite_a_newer_output(edited_project, stage):
    first_build, _ = edited_project.start_paused_build(stage)
    edited_project.edit_source()
    second_build = edited_project.start_build()
    if stage == "spirv-opt":
        second_build.wait()
    else:
        assert any("waiting for another process" in line for line in second_build.stderr)
    edited_project.resume_build()
    assert [edited_project.wait_for_build(process)[0] for process in (first_build, second_build)] == [0, 0]
    edited_project.assert_output_is_current()


def create_mount_prefix(script):
    """Return an argv prefix that runs `script` and then the command in a private mount namespace."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("requires mount namespaces")
    return [*unshare, "sh", "-ec", f'{script}; exec "$@"', "sh"]


@pytest.mark.parametrize("directory_name", ["out", "target", "masters"])
def test_full_disk_exits_3(edited_project, directory_name):
    original_output = edited_project.output
    mount_point = shlex.quote(
        str(
            read_context().cache_directory / directory_name
            if directory_name == "masters"
            else edited_project.root / directory_name
        )
    )
    # Without xattrs, overlayfs fails with EIO when a directory of the lower layer is removed and recreated.
    for scratch_directory in edited_project.root.glob("target/rgpu/build/*/scratch"):
        shutil.rmtree(scratch_directory)
    # The existing files stay readable through an overlay whose upper layer has no free space.
    script = f"""
        mkdir -p layer; mount -t tmpfs -o size=64k tmpfs layer; mkdir layer/upper layer/work
        mount -t overlay -o lowerdir={mount_point},upperdir=layer/upper,workdir=layer/work overlay {mount_point}
        cat /dev/zero > layer/filler 2> /dev/null || true
        trap 'cp -a out out-copy' EXIT; "$@"; exit"""
    exit_code, stderr = edited_project.wait_for_build(edited_project.start_build(*create_mount_prefix(script)))
    assert exit_code == 3, stderr
    assert "No space left" in stderr
    assert "free some disk space" in stderr
    output_copy = edited_project.root / "out-copy"
    assert {path.name: state for path, state in snapshot_directory(output_copy).items()} == {
        path.name: state for path, state in original_output.items()
    }
    shutil.rmtree(output_copy)
    edited_project.assert_next_build_succeeds()


def test_read_only_cache_exits_3(edited_project):
    original_output, cache = edited_project.output, shlex.quote(str(read_context().cache_directory))
    read_only_prefix = create_mount_prefix(f"mount --bind -o ro {cache} {cache}")
    exit_code, stderr = edited_project.wait_for_build(edited_project.start_build(*read_only_prefix))
    assert exit_code == 3, stderr
    assert "Read-only file system" in stderr
    assert "RGPU_CACHE_DIR" in stderr
    assert edited_project.output == original_output
    edited_project.assert_next_build_succeeds()
    assert edited_project.wait_for_build(edited_project.start_build(*read_only_prefix))[0] == 0, (
        "a no-op build must not write to the cache"
    )
