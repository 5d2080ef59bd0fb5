"""Set-up mistakes, omitted entry points and long error lists, from the command line with the real compiler."""

import json
import re

import pytest

from rgpu_core.base.diagnostics import Diagnostic, Location
from rgpu_core.base.errors import Failure
from rgpu_tui.cli.console import Console
from tests.support import TOOLCHAIN, append_text, requires_main_release, write_files
from tests.toolchain.helpers import FRAGMENT, commit_all_files, format_package_table, write_project

pytestmark = requires_main_release

OPTIONS = ("--yes", "--toolchain", TOOLCHAIN)
SCREEN_HEIGHT = 24


@pytest.mark.compiler
def test_mistake_is_reported_before_the_compile_and_the_doctor_fixes_it(cli, tmp_path):
    source = "#[spirv_std::spirv(vertex)]\npub fn vertex(#[spirv(position)] out: &mut glam::Vec4) { out.w = 1.0; }\n"
    source += "pub fn convert(vector: glam::Vec2) -> spirv_std::glam::Vec2 { vector }\n"
    root = write_project(tmp_path, 'glam = "0.30"', source)
    result = cli("-C", root, "build", "--json", "-v", *OPTIONS)
    (error,) = result.document["diagnostics"]
    assert (result.returncode, error["file"], error["line"]) == (1, str(root / "Cargo.toml"), 8)
    assert [(fix["kind"], "`glam_0_30`" in fix["title"]) for fix in error["file_fixes"]] == [("manifest", True)]
    assert not re.search(r"cargo (rustc|build)|Compiling", result.stderr)
    assert cli("-C", root, "doctor", *OPTIONS).returncode == 3
    assert cli("-C", root, "doctor", "--fix", *OPTIONS).returncode == 0
    result = cli("-C", root, "build", "--json", "--locked", *OPTIONS)
    assert result.returncode == 0, result.stderr


@pytest.mark.compiler
def test_lockfile_that_only_cargo_finds_outdated_is_fixed_by_the_doctor(cli, tmp_path):
    helper = write_files(tmp_path / "helper", {"src/lib.rs": "#![no_std]\n"})
    write_files(helper, {"Cargo.toml": format_package_table("helper")})
    root = write_project(tmp_path / "work", 'helper.path = "../helper"')
    write_files(root, {"rust-toolchain.toml": '[toolchain]\nchannel = "not-installed"\n'})
    inner_directory = write_files(
        tmp_path / "inner", {"Cargo.toml": format_package_table("inner"), "src/lib.rs": "#![no_std]"}
    )
    append_text(helper / "Cargo.toml", f'[dependencies]\ninner.path = "../{inner_directory.name}"\n')
    assert "Cargo.lock is out of date" in cli("-C", root, "build", "--locked", *OPTIONS).stderr
    assert "Cargo.lock is out of date" in cli("-C", root, "doctor", *OPTIONS).stdout
    assert cli("-C", root, "doctor", "--fix", *OPTIONS).returncode == 0
    assert cli("-C", root, "build", "--locked", *OPTIONS).returncode == 0


@pytest.mark.compiler
def test_omitted_entry_points_fail_the_build_unless_a_cfg_excludes_them(cli, tmp_path):
    source = (
        f"mod blur {{\n{FRAGMENT.format('kernel')}}}\n"
        f"mod exported {{\n{FRAGMENT.format('visible')}}}\npub use exported::visible;\n"
        f"pub mod r#box {{\n{FRAGMENT.format('r#move')}}}\n"
        f'#[cfg(feature = "extra")]\nmod extra {{ pub mod inner {{\n{FRAGMENT.format("optional")}}} }}\n'
        f'#[cfg(feature = "other")]\nmod other {{\n{FRAGMENT.format("disabled")}}}\n'
    )
    root = write_project(tmp_path, source=source, extra_tables="[features]\nextra = []\nother = []")

    def list_errors(*arguments):
        result = cli("-C", root, "build", "--json", *arguments, *OPTIONS)
        errors = [item for item in result.document["diagnostics"] if item["level"] == "error"]
        assert result.returncode == bool(errors), result.stderr
        return [(error["line"], *re.findall("`(.*?)`", error["message"])) for error in errors]

    assert list_errors() == [(6, "blur::kernel", "pub mod blur")]
    assert list_errors("--features", "extra")[1:] == [(20, "extra::inner::optional", "pub mod extra")]
    assert not list(root.glob("target/rgpu/out/*.spv"))
    assert list_errors("--entry-point", "main") == []
    library = root / "src/lib.rs"
    library.write_text(library.read_text().replace("mod blur", "pub mod blur"))
    assert list_errors() == []


@pytest.mark.compiler
@pytest.mark.parametrize("solution", ["set output-dir", "delete the module"])
def test_output_of_cargo_gpu_stops_the_build_until_the_user_chooses(cli, tmp_path, solution):
    root = write_project(tmp_path)
    entry = {"source_path": "shader.spv", "entry_point": "main", "wgsl_entry_point": "main"}
    write_files(root, {"manifest.json": json.dumps([entry])})
    (module := root / "shader.spv").write_bytes(old_content := b"\x03\x02\x23\x07" + bytes(16))
    result = cli("-C", root, "build", *OPTIONS)
    assert (result.returncode, str(module) in result.stderr, 'output-dir = "."' in result.stderr) == (2, True, True)
    if solution == "set output-dir":
        append_text(root / "Cargo.toml", '[package.metadata.rust-gpu.build]\noutput-dir = "."\n')
    else:
        module.unlink()
    assert cli("-C", root, "build", *OPTIONS).returncode == 0
    assert not module.exists() or module.read_bytes() != old_content


@pytest.mark.compiler
def test_errors_in_a_dependency_are_summarized(cli, tmp_path):
    source = "#![no_std]\n" + "".join(f"pub fn f{index}() -> u32 {{ missing_{index} }}\n" for index in range(300))
    dependency = write_files(tmp_path / "broken", {"Cargo.toml": format_package_table("broken"), "src/lib.rs": source})
    commit_all_files(dependency)
    root = write_project(tmp_path / "work", f'broken.git = "{dependency.as_uri()}"')
    result = cli("-C", root, "build", *OPTIONS)
    assert (result.returncode, result.stderr.count("error[E0425]")) == (1, 1)
    assert "299 more errors in the dependency broken" in result.stderr
    assert len(result.stderr.splitlines()) <= SCREEN_HEIGHT
    assert "missing_299" in cli("-C", root, "build", "-v", *OPTIONS).stderr


@pytest.mark.parametrize("line_count", [1, 7, 500])
def test_failure_fits_two_screens_unless_verbose(capsys, monkeypatch, line_count):
    monkeypatch.setenv("LINES", str(SCREEN_HEIGHT))
    diagnostics = tuple(
        Diagnostic(
            level="error", message=f"e{index}", location=Location("a.rs", 1), rendered=f"e{index}\n" * line_count
        )
        for index in range(100)
    )
    outputs = []
    for is_verbose in (False, True):
        console = Console()
        console.verbose = is_verbose
        console.print_failure(Failure("could not compile", "a hint", diagnostics=diagnostics))
        outputs.append(capsys.readouterr().err.splitlines())
    short_lines, full_lines = outputs
    shown_count = len(set(re.findall(r"\be\d+", "\n".join(short_lines))))
    assert (len(short_lines) <= 2 * SCREEN_HEIGHT, short_lines[0], short_lines[-1]) == (True, "e0", "hint: a hint")
    assert f"omitted: {100 - shown_count} errors" in short_lines[-3]
    assert full_lines.count("e99") == line_count
