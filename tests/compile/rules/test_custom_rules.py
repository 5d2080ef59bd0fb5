"""Rules declared in a manifest: caching, the conditions for a download, and tool versions."""

import json
import os
import re
import subprocess
import threading
from pathlib import Path

import pytest

from rgpu_core.api import Workbench
from rgpu_core.base.errors import ConsentError, InputError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.compile.rules.messages import parse_depfile
from rgpu_core.compile.rules.tools import list_requirements
from rgpu_core.events import Logged, StageFinished
from rgpu_core.settings.schema import Overrides
from rgpu_core.workspace.languages import BUILT_IN_RULES, EXTENSIONS_BY_RULE, suggest_rule_settings
from tests.compile.rules.helpers import (
    UPPERCASE_RULE,
    build_workspace,
    count_runs,
    find_manual_example,
    write_host_crate,
)
from tests.support import COMMAND_PATH, append_text, run_command, write_files
from tests.workspace.helpers import PROGRAM, format_manifest


@pytest.fixture
def install_probe(tmp_path, monkeypatch):
    """A function that builds with an empty cache, declines every installation and returns the requests."""
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))

    def collect_requests(root, events=None, **overrides):
        requests = []
        job = Job(None if events is None else events.append, consent=lambda request: requests.append(request) and False)
        try:
            Workbench(root).build(overrides=Overrides(**overrides), job=job)
        except ConsentError:
            assert requests
        assert not (tmp_path / "cache" / "tools").exists()
        return requests

    return collect_requests


def test_rule_in_a_manifest_adds_a_language(tmp_path):
    root = write_host_crate(
        tmp_path / "my hôst", ["uppercase"], {"a $(b);.lower": "hello", "notes.txt": ""}, UPPERCASE_RULE
    )
    result = run_command("build", "-p", "host", "--json", "--bindings", "src/gpu.rs", cwd=root)
    [asset] = result.document["assets"]
    assert (result.returncode, asset["bytes"]) == (0, 5)
    assert (root / asset["path"]).read_text() == "HELLO"
    assert "HELLO" in (root / "src/gpu.rs").read_text()

    (root / "gpu" / "a $(b);.lower").rename(root / "gpu" / "b.lower")
    assert [path.name for path in build_workspace(root).variants[0].assets[0].path.parent.glob("*.upper")] == [
        "b.lower.upper"
    ]


def test_scan_and_preview_run_no_command(tmp_path):
    root = write_host_crate(tmp_path, ["uppercase"], {"a.lower": "hello"}, UPPERCASE_RULE)
    workbench = Workbench(root)
    assert workbench.workspace.crates[0].roles == ("device", "cpu")
    assert workbench.preview("host", "default") is None
    assert not (root / "target").exists()
    build_workspace(root)
    assert workbench.preview("host", "default")[0].size == 5


@pytest.mark.parametrize(("inputs", "run_count"), [("", 3), ("inputs = []", 1), ('inputs = ["*.txt"]', 2)])
def test_command_reruns_unless_inputs_are_known_and_unchanged(tmp_path, events, inputs, run_count):
    root = write_host_crate(tmp_path, ["uppercase"], {"a.lower": "hello"}, UPPERCASE_RULE + inputs)
    build_workspace(root, events)
    build_workspace(root, events)
    (root / "new.txt").write_text("")
    build_workspace(root, events)
    assert count_runs("a.lower", events) == run_count
    (root / "uppercase.py").write_text((root / "uppercase.py").read_text().replace("upper", "title"))
    assert build_workspace(root).variants[0].assets[0].data == b"Hello"


@pytest.mark.parametrize(("inputs", "always_reruns"), [("", True), ('inputs = ["include/*.h"]', False)])
def test_build_script_reruns_whenever_the_command_would(tmp_path, inputs, always_reruns):
    root = write_files(
        write_host_crate(tmp_path, ["uppercase"], {"a.lower": ""}, UPPERCASE_RULE + inputs), {"include/a.h": ""}
    )
    _, lines = Workbench(root).build_for_cargo(root / "target/script")
    watched_paths = [Path(line.partition("=")[2]) for line in lines if line.startswith("cargo:rerun-if-changed")]
    assert (not all(map(Path.exists, watched_paths)), root / "include" in watched_paths) == (
        always_reruns,
        not always_reruns,
    )


def test_failure_has_a_location_and_keeps_the_previous_output(tmp_path):
    root = write_host_crate(tmp_path, ["uppercase"], {"a.lower": "hello"}, UPPERCASE_RULE)
    [asset] = build_workspace(root).variants[0].assets
    (root / "gpu/a.lower").write_text("invalid")
    result = build_workspace(root)
    assert not result.ok
    assert [(diagnostic.message, str(diagnostic.location)) for diagnostic in result.diagnostics] == [
        ("invalid", f"{root}/gpu/a.lower:1")
    ]
    assert asset.path.read_text() == "HELLO"


@pytest.mark.skipif(os.name == "nt", reason="uses a POSIX shell")
def test_orphaned_compiler_cannot_overwrite_the_next_output(tmp_path, events):
    # Each run copies its source, then writes to the previous run's output path as an orphaned process would.
    script = "cp $0 $1; test -f last || { echo $1 > last; kill -9 $$; }; echo old > $(cat last); true"
    command = json.dumps(["sh", "-c", script.replace("{", "{{").replace("}", "}}"), "{source}", "{output}"])
    root = write_host_crate(
        tmp_path, ["uppercase"], {"a.lower": "new"}, re.sub("command = .*", f"command = {command}", UPPERCASE_RULE)
    )
    assert "failed (Killed" in build_workspace(root, events).variants[0].error
    assert [event.succeeded for event in events if isinstance(event, StageFinished)] == [False]
    assert build_workspace(root).variants[0].assets[0].data == b"new"


def test_oversized_output_error_names_the_source(tmp_path):
    root = write_host_crate(tmp_path, ["uppercase"], {"a.lower": ""}, UPPERCASE_RULE)
    append_text(root / "uppercase.py", "output.open('wb').truncate(1 << 30)")
    with pytest.raises(InputError, match=r"the output of .*a\.lower: \d+ bytes exceeds the limit"):
        build_workspace(root)


def test_disabled_rule_downloads_nothing(tmp_path, install_probe):
    files = {"a.lower": "", "blur.comp": ""}
    assert install_probe(write_host_crate(tmp_path / "host", ["uppercase"], files, UPPERCASE_RULE)) == []
    assert [
        request.what
        for request in install_probe(write_host_crate(tmp_path / "host", ["uppercase", "glsl"], files, UPPERCASE_RULE))
    ] == ["glslang"]


def test_rule_without_selected_sources_downloads_nothing(tmp_path, install_probe):
    root = write_host_crate(tmp_path / "host", ["uppercase", "glsl", "slang"], {"a.lower": ""}, UPPERCASE_RULE)
    assert install_probe(root) == []
    write_files(root, {"gpu/blur.comp": "void main() {}"})
    assert install_probe(root, entry_points=("a",)) == []
    assert [request.what for request in install_probe(root, entry_points=("blur",))] == ["glslang"]


def test_unsupported_platform_is_rejected_before_any_download(tmp_path, install_probe):
    extra_manifest = UPPERCASE_RULE + 'platforms = ["linux-ppc64le"]'
    with pytest.raises(NotReadyError, match="`uppercase` runs on linux-ppc64le, and this is"):
        install_probe(
            write_host_crate(tmp_path / "host", ["glsl", "uppercase"], {"a.comp": "", "b.lower": ""}, extra_manifest)
        )


def test_pin_overrides_the_default_version_and_is_logged(tmp_path, install_probe, events):
    root = write_host_crate(
        tmp_path / "host", ["glsl"], {"a.comp": ""}, "[workspace]\n" + find_manual_example("glslang =")
    )
    [request] = install_probe(root, events)
    assert "glslang 16.1.*" in request.detail
    assert any("16.1" in event.text and "16.2" in event.text for event in events if isinstance(event, Logged))


@pytest.mark.parametrize(
    ("pin", "expected"), [(None, "tool>=2.10"), ("2.10.1", "tool 2.10.1.*,>=2.10"), ("2", "tool 2.*,>=2.10")]
)
def test_minimum_version_is_kept_with_a_pin(tmp_path, pin, expected):
    extra_manifest = (
        UPPERCASE_RULE + 'tools.tool = ">=2.10"\n' + (f'[package.metadata.rgpu.tools]\ntool = "{pin}"' if pin else "")
    )
    [rule] = Workbench(write_host_crate(tmp_path, ["uppercase"], {}, extra_manifest)).settings("host").rules
    assert list_requirements(rule, "conda-forge") == (expected,)


def test_implied_rule_can_be_overridden(tmp_path):
    extra_manifest = '[package.metadata.rgpu.rule.all]\nimplies = ["all", "slang"]\n' + find_manual_example(
        "tools = {}"
    )
    _, slang = Workbench(write_host_crate(tmp_path, ["all"], {}, extra_manifest)).settings("host").rules
    assert (slang.name, slang.tools, slang.command[0]) == ("slang", {}, "slangc")


@pytest.mark.parametrize(
    ("rules", "extra_manifest", "message"),
    [
        (["glsl", "uppercase"], UPPERCASE_RULE.replace(".lower", ".COMP"), "`glsl` and `uppercase` both match `.comp`"),
        (
            ["uppercase"],
            UPPERCASE_RULE + 'tools.tool = ">=2.10"\n[package.metadata.rgpu.tools]\ntool = "2.9"',
            r"pinned to 2\.9, but the rule `uppercase` .*Cargo\.toml:\d+\) needs >=2\.10",
        ),
        (["cuda"], "", "unknown rule `cuda`"),
        ([], '[package.metadata.rgpu.rule.glsl]\ncommand = "glslang {source}"', "not run by a shell"),
        ([], UPPERCASE_RULE.replace("{output}", "{out}"), "unknown placeholder"),
        ([], UPPERCASE_RULE + "input = []", "unknown key `input`"),
        ([], UPPERCASE_RULE + 'tools."other-channel::tool" = "1"', "is not a valid package name"),
        ([], UPPERCASE_RULE.replace('"upper"', '"../up"'), "is not a file extension"),
        ([], '[package.metadata.rgpu.tools]\nglslnag = "16"', "no rule uses the tool"),
    ],
)
def test_invalid_rules_are_rejected(tmp_path, rules, extra_manifest, message):
    with pytest.raises(InputError, match=rf"Cargo\.toml:\d+: .*{message}"):
        Workbench(write_host_crate(tmp_path, rules, {}, extra_manifest)).settings("host")


@pytest.mark.parametrize("name", ["blur.glsl", "blur.hlsl"])
def test_missing_stage_error_lists_the_stage_extensions(tmp_path, install_probe, name):
    with pytest.raises(InputError, match=rf"{name}: the file name has no stage extension.* \.comp \.vert .* \.rcall"):
        install_probe(write_host_crate(tmp_path / "host", ["glsl"], {name: "void main() {}"}))


def test_scan_lists_sources_and_suggests_settings(tmp_path):
    names = ["gpu/a.comp", "gpu/b.slang", "other/c.cu", "other/d.hip", "other/e.sycl", "other/f.asc", "other/g.cce"]
    write_files(tmp_path, {"Cargo.toml": format_manifest("host"), "src/main.rs": PROGRAM, **dict.fromkeys(names, "")})
    [crate] = Workbench(tmp_path).workspace.crates
    assert ([source.path for source in crate.foreign_sources], crate.roles) == (
        [tmp_path / name for name in names],
        ("cpu",),
    )
    assert "[package.metadata.rgpu.rule.cuda]" in suggest_rule_settings(crate)

    for name in names[2:]:
        (tmp_path / name).unlink()
    write_files(
        tmp_path,
        {"Cargo.toml": format_manifest("host", suggest_rule_settings(Workbench(tmp_path).workspace.crates[0]))},
    )
    workbench = Workbench(tmp_path)
    assert suggest_rule_settings(workbench.workspace.crates[0]) is None
    extensions = {rule.name: rule.extensions + rule.outer_extensions for rule in workbench.settings("host").rules}
    assert extensions == {name: EXTENSIONS_BY_RULE[name] for name in BUILT_IN_RULES}


def test_depfile_parsing_follows_make_escaping(tmp_path):
    text = "out\\ put.spv: a\\ b.comp \\\n  /inc/c$$.h\r\n/inc/c$$.h:\n"
    assert parse_depfile(text, tmp_path) == [str(tmp_path / "a b.comp"), "/inc/c$.h"]


@pytest.mark.parametrize("target", ["external", "host/target"])
@pytest.mark.parametrize("directory", ["", "new/"])
def test_cargo_and_the_watcher_detect_a_new_source(tmp_path, monkeypatch, target, directory):
    root = write_host_crate(tmp_path / "host", ["uppercase"], {}, UPPERCASE_RULE + "inputs = []")
    manifest = (root / "Cargo.toml").read_text().replace("gpu/*", f"{directory}*.lower")
    script = f"""fn main() {{
        let status = std::process::Command::new(r"{COMMAND_PATH}").args(["build", "--build-script"]).status();
        assert!(status.unwrap().success());
    }}"""
    write_files(root, {"Cargo.toml": manifest, "build.rs": script, "a.lower": ""})
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / target))
    subprocess.run(["cargo", "check"], cwd=root, check=True)
    workbench, job = Workbench(root), Job()
    changes = workbench.watch(job=job)
    next(changes)
    workbench.build().raise_for_errors()

    threading.Timer(0.1, write_files, [root, {"build.log": "", f"{directory}b.lower": "b"}]).start()
    (timeout := threading.Timer(20, job.cancel)).start()
    assert next(changes) == {root / f"{directory}b.lower"}
    timeout.cancel()
    subprocess.run(["cargo", "check"], cwd=root, check=True)
    assert [path.read_text() for path in (tmp_path / target).glob("debug/**/b.lower.*")] == ["B"]
