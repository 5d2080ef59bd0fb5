import os
import socket
import subprocess

import pytest

from rgpu_core.base.errors import ConsentError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.toolchain.conda import CondaSpec, ensure_conda_tool
from rgpu_core.toolchain.naga import NAGA_VERSION, ensure_naga
from rgpu_core.toolchain.releases import LATEST_RELEASE, RELEASES
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools, get_spirv_tools_spec
from rgpu_core.toolchain.version_requirement import parse_version
from tests.toolchain.helpers import collect_commands, write_script


def test_tools_run_and_do_not_exceed_the_upstream_version(tools):
    assert parse_version(tools.version) <= (2025, 3)
    for program in (tools.opt, tools.val):
        assert tools.version in subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT, text=True)


def test_tools_on_path_are_ignored_and_download_requires_consent(tmp_path, rustup_home, events):
    for name in ("spirv-opt", "spirv-val"):
        write_script(tmp_path / "bin" / name, "")
    with pytest.raises(ConsentError, match="spirv-tools is not installed"):
        ensure_spirv_tools(Job(events.append))
    assert collect_commands(events) == []


def test_environment_variable_overrides_the_tools_directory(tools, cache, monkeypatch):
    monkeypatch.setenv("RGPU_SPIRV_TOOLS", str(tools.val.parent))
    configured_tools = ensure_spirv_tools(Job())
    assert (configured_tools.val, configured_tools.version) == (tools.val, tools.version)
    monkeypatch.setenv("RGPU_SPIRV_TOOLS", str(cache))
    with pytest.raises(NotReadyError, match="does not contain spirv-opt"):
        ensure_spirv_tools(Job())


@pytest.mark.compiler
def test_corrupt_tools_are_reinstalled(cache, job):
    (get_spirv_tools_spec(LATEST_RELEASE).get_entry(job.context).path / "bin").mkdir(parents=True)
    validator = ensure_spirv_tools(job).val
    os.truncate(validator, validator.stat().st_size // 2)
    assert job.run([ensure_spirv_tools(job).val, "--version"]).ok


def test_missing_version_is_not_reported_as_a_network_failure(cache, job):
    with pytest.raises(NotReadyError, match="conda-forge has no build of spirv-tools<0") as exc_info:
        ensure_conda_tool(CondaSpec("spirv-tools", ("spirv-tools<0",), "fail"), job)
    assert "network" not in exc_info.value.hint


@pytest.mark.compiler
def test_rust_gpu_0_9_gets_the_oldest_available_tools(cache, job):
    tools = ensure_spirv_tools(job, RELEASES["0.9.0"])
    assert (tools.version, job.run([tools.val, "--version"]).ok) == ("2023.2", True)


@pytest.mark.compiler
def test_failed_download_has_a_hint_and_leaves_no_entry(cache, job, monkeypatch):
    spec = get_spirv_tools_spec(LATEST_RELEASE)
    # The socket does not listen, so this proxy refuses every connection.
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(NotReadyError, match="cannot install spirv-tools") as exc_info:
            ensure_conda_tool(spec, job)
    assert "network" in exc_info.value.hint
    assert [path.suffix for path in spec.get_entry(job.context).path.parent.iterdir()] in ([], [".lock"])


def test_naga_is_not_built_without_consent(cache):
    with pytest.raises(ConsentError, match="naga-cli"):
        ensure_naga(Job())


@pytest.mark.compiler
def test_naga_has_the_pinned_version(job):
    assert job.run([ensure_naga(job), "--version"]).stdout_text.strip() == NAGA_VERSION
