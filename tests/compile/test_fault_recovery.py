import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rgpu_core.base.errors import CancelledError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.compiler import compile_requests
from rgpu_core.compile.rust.request import resolve_target_config
from rgpu_core.events import CommandStarted
from tests.compile.helpers import (
    SPIRV_STD,
    create_library_source,
    create_shader_source,
    format_path_dependencies,
    read_markers,
)
from tests.support import COMMAND_PATH, TOOLCHAIN, is_process_running

pytestmark = [pytest.mark.compiler, pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")]

# A proc macro that injects the fault named in the workspace's `fault` file into rustc.
FAULT_MACRO = """
#[proc_macro]
pub fn inject_fault(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let fault = std::fs::read_to_string("fault").unwrap_or_default();
    let (caller, pid) = (std::env::var("CARGO_PKG_NAME").unwrap(), std::process::id().to_string());
    if fault == format!("hang {caller}") {
        std::fs::write("pid.partial", &pid).unwrap();
        std::fs::rename("pid.partial", "pid").unwrap();
        std::thread::sleep(std::time::Duration::from_secs(600));
    }
    if fault == format!("crash {caller}") {
        unsafe { std::ptr::null_mut::<u8>().wrapping_add(8).write_volatile(0) };
    }
    if fault == format!("enospc {caller}") {
        let args: Vec<String> = std::env::args().collect();
        let extra = args.iter().find_map(|arg| arg.strip_prefix("extra-filename=")).unwrap();
        std::os::unix::fs::symlink("/dev/full", format!("{}/{caller}{extra}.spv", args.last().unwrap())).unwrap();
    }
    Default::default()
}
"""


@pytest.fixture
def fault_project(project):
    project.add_crate("faults", FAULT_MACRO, manifest="[lib]\nproc-macro = true\n")
    project.add_crate(
        "common", create_library_source(1001, "faults::inject_fault!();"), format_path_dependencies("faults")
    )
    project.add_crate(
        "gpu",
        create_shader_source("common::VALUE", extra="faults::inject_fault!();"),
        SPIRV_STD + format_path_dependencies("faults", "common"),
    )
    project.update_lockfile()
    return project


def wait_for_compiler_pid(project, is_build_running):
    while not (project.root / "pid").exists():
        assert is_build_running()
        time.sleep(0.02)
    return int((project.root / "pid").read_text())


def get_build_directory(project):
    request = project.create_request()
    return BuildDirectory(request, resolve_target_config(request, ()))


@pytest.mark.parametrize("crate", ["common", "gpu"])
def test_cancellation_terminates_the_compiler(fault_project, crate):
    (fault_project.root / "fault").write_text(f"hang {crate}")
    job = Job()
    with ThreadPoolExecutor() as pool:
        build = pool.submit(compile_requests, [fault_project.create_request()], job)
        pid = wait_for_compiler_pid(fault_project, lambda: not build.done())
        job.cancel()
        assert isinstance(build.exception(), CancelledError)
    assert not is_process_running(pid)
    (fault_project.root / "fault").unlink()
    assert read_markers(fault_project.build()) == {1001}


@pytest.mark.parametrize("crate", ["common", "gpu"])
def test_build_after_sigkill_is_correct(fault_project, crate):
    (fault_project.root / "fault").write_text(f"hang {crate}")
    command = [COMMAND_PATH, "-C", fault_project.root, "build", "--yes", "--toolchain", TOOLCHAIN]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        pid = wait_for_compiler_pid(fault_project, lambda: process.poll() is None)
        process_group = os.getpgid(pid)
        process.kill()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process_group, signal.SIGKILL)
    (fault_project.root / "fault").unlink()
    fault_project.write_file("common/src/lib.rs", create_library_source(1002), backdate=True)
    assert read_markers(fault_project.build()) == {1002}


@pytest.mark.parametrize("crate", ["common", "gpu"])
def test_compiler_crash_has_a_hint(fault_project, crate):
    (fault_project.root / "fault").write_text(f"crash {crate}")
    error = fault_project.expect_failure()
    assert "SIGSEGV" in error.message
    assert "RUST_MIN_STACK" in error.hint
    (fault_project.root / "fault").unlink()
    assert read_markers(fault_project.build()) == {1001}


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full")
def test_full_disk_is_an_environment_error(fault_project):
    (fault_project.root / "fault").write_text("enospc gpu")
    with pytest.raises(NotReadyError, match="No space left") as failure:
        fault_project.build()
    assert "disk space" in failure.value.hint


def test_concurrent_builds_compile_once(sample_project):
    request, events = sample_project.create_request(), []
    with ThreadPoolExecutor() as pool:
        first_module, second_module = pool.map(
            lambda _: compile_requests([request], Job(events.append))[request].output, range(2)
        )
    assert first_module == second_module
    assert read_markers(first_module) == {1001}
    commands = [event.argv for event in events if isinstance(event, CommandStarted)]
    assert sum("--crate-type=dylib" in argv for argv in commands) == 1


def test_corrupt_base_module_or_record_is_rebuilt(sample_project):
    base_module = sample_project.build()
    for path in (base_module.path, *base_module.path.parent.glob("config-*")):
        path.write_bytes(path.read_bytes()[:100])
        assert read_markers(sample_project.build()) == {1001}


@pytest.mark.parametrize(
    "pattern",
    [
        "libcommon-*.rlib",
        "libglam-*.rmeta",
        "libspirv_std_macros-*.so",
        "glam-*.rgpu",
        "glam-*.d",
        "records/*",
    ],
)
def test_corrupt_build_directory_is_repaired(sample_project, pattern):
    sample_project.build()
    directory = get_build_directory(sample_project).path
    corrupted_paths = [path for path in directory.rglob(pattern) if ".fingerprint" not in path.parts]
    assert corrupted_paths or (sys.platform == "darwin" and pattern.endswith(".so"))
    for path in corrupted_paths:
        # The file may be a hard link into the artifact cache, which other tests use.
        prefix = path.read_bytes()[:20]
        path.unlink()
        path.write_bytes(prefix)
    sample_project.write_file("common/src/lib.rs", create_library_source(1002))
    assert read_markers(sample_project.build()) == {1002}
    assert sample_project.compiled_packages == {"common", "gpu"}


def test_corrupt_cached_artifact_is_rebuilt(sample_project):
    sample_project.build()
    (command,) = (event.argv for event in sample_project.events if "--crate-type=dylib" in getattr(event, "argv", ()))
    name = next(Path(argument).name for argument in command if argument.startswith("spirv_std="))
    (cached_rlib,) = get_build_directory(sample_project).artifact_entry.path.rglob(Path(name).with_suffix(".rlib").name)
    with cached_rlib.open("r+b") as file:
        file.truncate(100)
    sample_project.write_file("gpu/src/lib.rs", create_shader_source(1002))
    assert read_markers(sample_project.build()) == {1002}
    assert cached_rlib.stat().st_size > 100


def test_stubbed_library_is_restored_after_an_unresolved_symbol(project):
    project.add_crate(
        "large",
        "#![no_std]\n"
        + "".join(f"#[inline(never)]\npub fn f{n}(x: u32) -> u32 {{ x ^ {n} }}\n" for n in range(1000, 3000)),
    )
    project.add_crate("gpu", create_shader_source(1001), SPIRV_STD + format_path_dependencies("large"))
    project.write_file("gpu/src/lib.rs", create_shader_source("large::f1234(*out)"))
    base_module = project.build()
    assert (read_markers(base_module), project.diagnostics) == ({1234}, [])
    assert project.programs == ["cargo", "rustc", "rustc"]
    project.write_file("gpu/src/lib.rs", create_shader_source("large::f2345(*out)"))
    assert read_markers(project.build()) == {2345}
    assert project.programs == ["rustc"]


def test_dependency_failure_after_metadata_is_reported(sample_project):
    """The backend parses `asm!` after cargo has already started the shader crate."""
    invalid_function = 'pub fn run_invalid_asm() { unsafe { core::arch::asm!("OpNoSuchThing") } }\n'
    sample_project.add_crate(
        "common", "#![feature(asm_experimental_arch)]\n" + create_library_source(1001, invalid_function), SPIRV_STD
    )
    for _ in range(2):
        error = sample_project.expect_failure()
        assert error.message.startswith("could not compile common")
        assert "OpNoSuchThing" in error.diagnostics[0].message


def test_build_that_fails_to_write_is_not_cached(sample_project):
    sample_project.build()
    sample_project.write_file(
        "common/src/lib.rs",
        create_library_source(1002, "#[inline(never)]\npub fn identity(x: u32) -> u32 { x }\n" + "// filler\n" * 4000),
    )
    command = ["sh", "-c", 'ulimit -f 32; exec "$@"', "sh", COMMAND_PATH, "build", "--yes", "--toolchain", TOOLCHAIN]
    result = subprocess.run(command, cwd=sample_project.root, capture_output=True, text=True)
    assert result.returncode in (1, 3)
    assert "Traceback" not in result.stderr
    assert read_markers(sample_project.build()) == {1002}
