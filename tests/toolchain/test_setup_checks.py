"""Mistakes in the manifests, and their fixes. cargo's own resolution is the reference for each result."""

import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgpu_core import Workbench
from rgpu_core.base.context import read_context
from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import BuildError, InputError
from rgpu_core.base.job import Job
from rgpu_core.settings.model import CompileOptions
from rgpu_core.toolchain.doctor.model import create_doctor_fix
from rgpu_core.toolchain.doctor.runner import apply_doctor_fix
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.lockfile import get_lockfile_path, read_lockfile
from rgpu_core.toolchain.provision import provision_version
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.setup.checks import find_setup_problems, resolve_gpu_graph
from rgpu_core.toolchain.setup.packages import PackageLoader
from rgpu_core.toolchain.target_spec import prepare_target_arguments
from rgpu_core.workspace.scan import scan_workspace
from tests.support import ALPHA_VERSION, MAIN_VERSION, bind_toolchain, requires_main_release, write_files
from tests.toolchain.helpers import CRATES_IO, format_lockfile, format_package_table, write_fake_toolchain, write_shader

SPIRV_STD = f'spirv-std = "={MAIN_VERSION}"'
SHADER_SOURCE = "#![no_std]\n#[spirv_std::spirv(fragment)]\npub fn main() {}\n"
GLAM_OPTIONS = ["", ", default-features = false", ', default-features = false, features = ["std", "libm"]']


def find_problems(root, **options):
    context = read_context()
    crate = scan_workspace(root, context).get_crate("shader")
    loader = PackageLoader(crate, read_lockfile(crate) if get_lockfile_path(crate).exists() else None, context)
    return find_setup_problems(crate, resolve_gpu_graph(crate, CompileOptions(**options), loader))


def apply_fix(root, problem):
    apply_doctor_fix(create_doctor_fix(problem.fix), scan_workspace(root, read_context()), Job())


def read_line(location):
    return Path(location.file).read_text().splitlines()[location.line - 1]


def run_cargo_tree(root, package="shader", *, is_gpu=True):
    """Return the features of each `name version` in the normal dependencies, as cargo resolves them."""
    compiler, context = provision_version(MAIN_VERSION, bind_toolchain()), read_context()
    target = prepare_target_arguments(compiler, "vulkan1.2", context) if is_gpu else ()
    command = [compiler.toolchain.cargo, "tree", "-p", package, "-e", "normal,no-proc-macro", "--prefix=none", *target]
    environment = build_cargo_environment(compiler.toolchain, context, compiler.rustflags * is_gpu)
    result = subprocess.run([*command, "-f", "{p}|{f}"], cwd=root, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    rows = re.findall(r"(?m)^(\S+) v(\d+\.\d+)[^|]*\|([\w,-]*)", result.stdout)
    return {f"{name} {version}": set(features.split(",")) - {""} for name, version, features in rows}


def write_workspace(root, members, *, workspace_tables='resolver = "2"', library_source="#![no_std]\n"):
    """`members` maps each name to the text after its `[dependencies]` header. `host` is a binary."""
    files = {"Cargo.toml": f"[workspace]\nmembers = {list(members)}\n{workspace_tables}\n"}
    for name, tables in members.items():
        files[f"{name}/Cargo.toml"] = f"{format_package_table(name)}[dependencies]\n{tables}\n"
        source = {"shader": SHADER_SOURCE, "host": "fn main() {}"}.get(name, library_source)
        files[f"{name}/src/{'main' if name == 'host' else 'lib'}.rs"] = source
    return write_files(root, files)


@pytest.mark.parametrize(
    ("dependencies", "workspace_tables", "name", "line", "summary"),
    [
        (SPIRV_STD, "", "resolver", "[workspace]", "resolver 1"),
        (SPIRV_STD, 'resolver = "1"', "resolver", 'resolver = "1"', "resolver 1"),
        ('spirv-std.git = "https://example.invalid/x"', "", "resolver", "[workspace]", "resolver 1"),
        (f'{SPIRV_STD}\nglam = "0.34"', 'resolver = "3"', "std", 'glam = "0.34"', "`std` of glam"),
        (f'{SPIRV_STD}\nglam = "0.24"', 'resolver = "2"', "glam", 'glam = "0.24"', "does not support"),
        (f'{SPIRV_STD}\nglam = "0.99"', 'resolver = "2"', "glam", 'glam = "0.99"', "does not support"),
        (f'{SPIRV_STD}\nglam = "=0.30.5"', 'resolver = "2"', "glam", 'glam = "=0.30.5"', "does not support"),
        (
            f'{SPIRV_STD}\nglam = "0.30"',
            'resolver = "2"',
            "glam",
            'glam = "0.30"',
            "glam 0.30, and spirv-std uses 0.34",
        ),
        (
            '[dependencies.spirv-std]\nversion = "0.11"\ndefault-features = false',
            'resolver = "2"',
            "glam",
            "[dependencies.spirv-std]",
            "no glam feature",
        ),
        (
            f'spirv-std = "={ALPHA_VERSION}"\nglam = "0.29"',
            'resolver = "2"',
            "glam",
            'glam = "0.29"',
            "does not support",
        ),
    ],
)
def test_mistake_is_one_fixable_error_without_a_lockfile_or_a_download(
    tmp_path, rustup_home, dependencies, workspace_tables, name, line, summary
):
    root = write_workspace(tmp_path / "work", {"shader": dependencies}, workspace_tables=workspace_tables)
    (problem,) = find_problems(root)
    assert (problem.name, read_line(problem.location), summary in problem.summary) == (name, line, True)
    apply_fix(root, problem)
    assert find_problems(root) == []


@pytest.mark.parametrize(
    ("dependencies", "workspace_tables"),
    [
        ('spirv-std = "=0.9.0"', 'resolver = "1"'),
        (f'{SPIRV_STD}\n[build-dependencies]\nglam = "0.24"\n[dev-dependencies]\nglam = "0.24"', 'resolver = "2"'),
        (f"{SPIRV_STD}\n[target.'cfg(not(target_arch = \"spirv\"))'.dependencies]\nglam = '0.34'", 'resolver = "2"'),
        (f'{SPIRV_STD}\nglam = {{ version = "0.24", optional = true }}', 'resolver = "2"'),
        (
            f'{SPIRV_STD}\nglam = {{ version = "0.34", default-features = false }}\n'
            'old = { package = "glam", version = "0.31", default-features = false, features = ["libm"] }',
            'resolver = "2"',
        ),
    ],
)
def test_valid_setup_has_no_problem(tmp_path, rustup_home, dependencies, workspace_tables):
    assert find_problems(write_workspace(tmp_path, {"shader": dependencies}, workspace_tables=workspace_tables)) == []


@pytest.mark.parametrize(
    ("source", "is_error"),
    [
        ('#![cfg_attr(not(feature = "std"), no_std)]', True),
        ('#![no_std]\n#[cfg(feature = "std")]\nextern crate std;', True),
        ('#![cfg_attr(target_arch = "spirv", no_std)]', False),
        ('#![no_std]\n#[cfg(all(feature = "std", not(target_arch = "spirv")))]\nextern crate std;', False),
        ('#![no_std]\n#[cfg(all(feature = "std", from_build_script))]\nextern crate std;', False),
    ],
)
def test_std_feature_is_an_error_only_if_it_links_std(tmp_path, rustup_home, source, is_error):
    members = {"shader": f'{SPIRV_STD}\ncommon.path = "../common"', "common": '[features]\ndefault = ["std"]\nstd = []'}
    assert len(find_problems(write_workspace(tmp_path, members, library_source=source))) == is_error


def test_std_from_the_default_features_of_the_shader_is_disabled_in_its_settings(tmp_path, rustup_home):
    features = '[features]\ndefault = ["cpu", "fast"]\ncpu = ["glam/std"]\nfast = []'
    crate = write_shader(tmp_path, f'{SPIRV_STD}\nglam = {{ version = "0.34", default-features = false }}\n{features}')
    (problem,) = find_problems(tmp_path)
    assert read_line(problem.location).startswith("default =")
    assert find_problems(tmp_path, default_features=False, features=("fast",)) == []
    apply_fix(tmp_path, problem)
    metadata = scan_workspace(crate.path, read_context()).get_crate("shader").metadata
    assert metadata == {"rgpu": {"default-features": False, "features": ["fast"]}}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('glam = "0.32" # math', 'glam = { version = "0.32", default-features = false } # math'),
        ('glam = {version="0.32", default_features=true}', 'glam = {version="0.32", default_features=false}'),
        (
            '[dependencies.glam]\n# math\nversion = "0.32"',
            '[dependencies.glam]\n# math\nversion = "0.32"\ndefault-features = false',
        ),
        ('glam.version = "0.32"', 'glam.version = "0.32"\nglam.default-features = false'),
    ],
)
def test_fix_preserves_comments_bom_and_crlf(tmp_path, rustup_home, entry, expected):
    spirv_std = 'spirv-std = { version = "0.11", default-features = false, features = ["glam_0_32"] }'
    manifest = write_shader(tmp_path, f"{spirv_std}\n{entry}", extra_tables="# end\n").manifest_path
    original_content = manifest.read_text()
    manifest.write_text(original_content, encoding="utf-8-sig", newline="\r\n")
    apply_fix(tmp_path, *find_problems(tmp_path))
    assert manifest.read_bytes() == original_content.replace(entry, expected).replace("\n", "\r\n").encode("utf-8-sig")


def test_fix_is_refused_after_its_entry_has_changed(tmp_path, rustup_home):
    manifest = write_shader(tmp_path, f'{SPIRV_STD}\nglam = "0.34"').manifest_path
    (problem,) = find_problems(tmp_path)
    manifest.write_text(edited_text := manifest.read_text().replace('"0.34"', '"0.34.2"'))
    with pytest.raises(InputError, match="`glam` has changed") as exc_info:
        apply_fix(tmp_path, problem)
    assert (exc_info.value.location, manifest.read_text()) == (Location(str(manifest), 8), edited_text)


@pytest.mark.compiler
def test_manifest_is_restored_if_the_lockfile_update_fails(tmp_path):
    manifest = write_shader(tmp_path, f'{SPIRV_STD}\nglam = {{ version = "0.24", features = ["mint"] }}').manifest_path
    subprocess.run(["cargo", "generate-lockfile", "-q"], cwd=tmp_path, check=True)
    original_content = manifest.read_bytes(), (tmp_path / "Cargo.lock").read_bytes()
    with pytest.raises(InputError, match="mint"):
        apply_fix(tmp_path, *find_problems(tmp_path))
    assert (manifest.read_bytes(), (tmp_path / "Cargo.lock").read_bytes()) == original_content


@pytest.mark.compiler
@requires_main_release
def test_one_fix_corrects_a_workspace_and_keeps_its_cpu_features(tmp_path):
    inherited_entries = "glam.workspace = true\nnum-traits = { workspace = true, features = ['i128'] }"
    members = {
        "shader": 'spirv-std.workspace = true\nglam.workspace = true\ncommon.path = "../common"',
        "common": inherited_entries,
        "host": inherited_entries,
    }
    tables = f'[workspace.dependencies]\n{SPIRV_STD}\nglam = "0.33"\nnum-traits = "0.2"'
    root = write_workspace(tmp_path, members, workspace_tables=tables)
    cpu_features = {name: run_cargo_tree(root, name, is_gpu=False) for name in ("host", "common")}
    assert "std" in run_cargo_tree(root)["glam 0.33"]
    problems = find_problems(root)
    assert [(problem.name, read_line(problem.location)) for problem in problems] == [
        ("resolver", "[workspace]"),
        ("glam", 'glam = "0.33"'),
        ("std", 'num-traits = "0.2"'),
    ]
    apply_fix(root, problems[-1])
    subprocess.run(["cargo", "update", "--workspace", "--locked", "-q"], cwd=root, check=True)
    gpu_features = run_cargo_tree(root)
    assert (find_problems(root), "glam 0.34" in gpu_features) == ([], False)
    assert gpu_features["spirv-std 0.11"] == {"glam_0_33"}
    assert "all-types" in gpu_features["glam 0.33"]
    assert all("std" not in features for features in gpu_features.values())
    for name, packages in cpu_features.items():
        expected = {package: features - {"default"} for package, features in packages.items()}
        assert run_cargo_tree(root, name, is_gpu=False) == expected


@pytest.mark.compiler
@requires_main_release
def test_features_equal_those_of_cargo(tmp_path):
    dependencies = f"""{SPIRV_STD.replace("= ", "= { version = ", 1)}, features = ["bytemuck"] }}
        serde = {{ version = "1", features = ["derive"] }}
        half = {{ version = "2", default-features = false, features = ["num-traits"] }}
        [build-dependencies]
        bytemuck = {{ version = "1", features = ["extern_crate_std"] }}
    """
    crate = write_shader(tmp_path, dependencies)
    expected = run_cargo_tree(tmp_path)
    graph = resolve_gpu_graph(crate, CompileOptions(), PackageLoader(crate, read_lockfile(crate), read_context()))
    actual = {
        f"{package.crate.name} {package.crate.version.rpartition('.')[0]}": graph.get_features(package)
        & package.crate.features.keys()
        for package in graph.packages
    }
    assert actual.keys() == expected.keys()
    for package in graph.packages:
        name = f"{package.crate.name} {package.crate.version.rpartition('.')[0]}"
        assert actual[name] == expected[name] & package.crate.features.keys(), name


@pytest.mark.compiler
def test_glam_mismatch_under_a_version_range_is_fixed_in_the_lockfile(tmp_path):
    glam = 'glam = { version = "0.31", default-features = false }'
    crate = write_shader(tmp_path, f'spirv-std = "={ALPHA_VERSION}"\n{glam}')
    subprocess.run(["cargo", "generate-lockfile", "-q"], cwd=tmp_path, check=True)
    assert len(read_lockfile(crate).find_packages("glam")) == 2
    apply_fix(tmp_path, *find_problems(tmp_path))
    assert [package.version[:4] for package in read_lockfile(crate).find_packages("glam")] == ["0.31"]


def test_locked_glam_that_breaks_spirv_std_stops_the_build_before_the_backend_is_built(tmp_path, rustup_home, job):
    release = RELEASES[ALPHA_VERSION]
    write_fake_toolchain(rustup_home / "toolchains/exact", "1.96.0-nightly", release.rustc_commit)
    lockfile = format_lockfile(
        ("shader", "0.1.0", None, ["spirv-std"]),
        ("spirv-std", ALPHA_VERSION, CRATES_IO, ["glam"]),
        ("glam", "0.34.4", CRATES_IO, []),
    )
    root = write_shader(tmp_path / "work", f'spirv-std = "={ALPHA_VERSION}"', files={"Cargo.lock": lockfile}).path
    with pytest.raises(BuildError) as exc_info:
        Workbench(root).build(job=job)
    (error,) = exc_info.value.diagnostics
    assert read_line(error.location).startswith("spirv-std =")
    assert [fix.title for fix in error.fixes] == ["cargo update glam@0.34.4 --precise 0.32.1"]


@settings(max_examples=25)
@given(
    versions=st.lists(st.sampled_from(["0.24", "0.30", "0.32", "0.33", "0.34", "0.40"]), min_size=3, max_size=3),
    options=st.lists(st.sampled_from(GLAM_OPTIONS), min_size=3, max_size=3),
    inherited=st.lists(st.booleans(), min_size=2, max_size=2),
    spirv_std_options=st.sampled_from(["", ", default-features = false", ', features = ["glam_0_31"]']),
    resolver=st.sampled_from(["", 'resolver = "2"']),
)
def test_fixes_of_random_manifests_converge(
    tmp_path_factory, rustup_home, versions, options, inherited, spirv_std_options, resolver
):
    entries = [f'glam = {{ version = "{version}"{option} }}' for version, option in zip(versions, options, strict=True)]
    shader, common = ("glam.workspace = true" if inherited[index] else entries[index] for index in range(2))
    spirv_std = f'spirv-std = {{ version = "{MAIN_VERSION}"{spirv_std_options} }}'
    members = {"shader": f'{spirv_std}\n{shader}\ncommon.path = "../common"', "common": common}
    tables = f"{resolver}\n[workspace.dependencies]\n{entries[2]}"
    root = write_workspace(tmp_path_factory.mktemp("random"), members, workspace_tables=tables)
    # The second fix is for a glam version that could not be compared while spirv-std had no glam feature.
    for _ in range(2):
        if problems := find_problems(root):
            assert all(problem.fix for problem in problems)
            apply_fix(root, problems[0])
    assert find_problems(root) == []
