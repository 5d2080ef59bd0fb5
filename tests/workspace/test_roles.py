from pathlib import Path

import pytest

from tests.workspace.helpers import (
    PROGRAM,
    SHADER_SOURCE,
    create_crate_files,
    format_build_script,
    format_dependencies,
    get_roles,
    list_default_build,
    scan_directory,
    scan_files,
)


def test_demo_roles(demo):
    assert get_roles(scan_directory(demo)) == {"common": "shared", "host": "cpu", "shaders": "shader"}


def test_role_reason_has_source_location(tmp_path):
    workspace = scan_files(
        tmp_path,
        create_crate_files("app", format_dependencies("common"), main=PROGRAM, build=format_build_script("../kernels")),
        create_crate_files("kernels", format_dependencies("common", "noise"), lib=SHADER_SOURCE),
        create_crate_files("common", lib=""),
        create_crate_files("noise", lib=""),
    )
    assert get_roles(workspace) == {"app": "builder cpu", "common": "shared", "kernels": "shader", "noise": "gpu-lib"}

    def read_reason_lines(name, role):
        locations = [reason.location for reason in workspace.get_crate(name).evidence if reason.role == role]
        return [Path(location.file).read_text().splitlines()[location.line - 1] for location in locations]

    assert read_reason_lines("noise", "gpu-lib") == ['noise = { path = "../noise" }']
    assert read_reason_lines("common", "shared") == ['common = { path = "../common" }'] * 2
    assert read_reason_lines("kernels", "shader") == ["pub fn main_cs() {}", format_build_script("../kernels").strip()]
    assert "SpirvBuilder::new" in read_reason_lines("app", "builder")[0]


def test_crate_can_be_shader_host_and_builder(tmp_path):
    workspace = scan_files(
        tmp_path, create_crate_files("all", lib=SHADER_SOURCE, main=PROGRAM, build=format_build_script("."))
    )
    assert get_roles(workspace) == {"all": "shader shared builder cpu"}
    assert list_default_build(workspace) == ["all"]


def test_dependencies_crate_type_and_name_do_not_imply_role(tmp_path):
    workspace = scan_files(
        tmp_path,
        create_crate_files(
            "shader", '[lib]\ncrate-type = ["dylib"]\n[dependencies]\nspirv-std = "0.9"', lib="#![no_std]"
        ),
        create_crate_files("host-app", '[dependencies]\nsome-gpu-std = "1"', lib=SHADER_SOURCE),
        *(
            create_crate_files(kind, f'[lib]\ncrate-type = ["{kind}"]', lib=SHADER_SOURCE)
            for kind in ("dylib", "cdylib")
        ),
    )
    assert get_roles(workspace) == {"shader": "cpu", "host-app": "shader", "dylib": "shader", "cdylib": "shader"}


def test_referenced_crate_replaces_re_exported_dependency_in_default_build(tmp_path):
    workspace = scan_files(
        tmp_path,
        create_crate_files("app", main=PROGRAM, build=format_build_script("../facade")),
        create_crate_files("facade", format_dependencies("kernels"), lib="#![no_std]\npub use kernels::*;"),
        create_crate_files("kernels", lib=SHADER_SOURCE),
        create_crate_files("others", lib=SHADER_SOURCE),
    )
    assert get_roles(workspace)["facade"] == get_roles(workspace)["kernels"] == "shader"
    assert list_default_build(workspace) == ["facade", "others"]
    assert workspace.get_crate("facade").gpu_dependencies == (tmp_path / "kernels",)


def test_edges_are_gated_by_platform(tmp_path):
    gated_dependencies = format_dependencies(
        "gpu", table="""target.'cfg(target_arch = "spirv")'.dependencies"""
    ) + format_dependencies("cpu", table="""target.'cfg(not(target_arch = "spirv"))'.dependencies""")
    workspace = scan_files(
        tmp_path,
        create_crate_files("app", format_dependencies("kernels"), main=PROGRAM),
        create_crate_files(
            "kernels",
            gated_dependencies + format_dependencies("win", table="target.x86_64-pc-windows-msvc.dependencies"),
            lib=SHADER_SOURCE,
        ),
        *(create_crate_files(name, lib="") for name in ("gpu", "cpu", "win")),
    )
    assert get_roles(workspace) == {
        "app": "cpu",
        "kernels": "shader shared",
        "gpu": "gpu-lib",
        "cpu": "cpu",
        "win": "cpu",
    }


@pytest.mark.parametrize(
    ("edge", "settings", "role"),
    [
        ("", "", "gpu-lib"),
        (", default-features = false", "", "cpu"),
        (", default_features = false", "", "cpu"),
        (', default-features = false, features = ["std"]', "", "gpu-lib"),
        (", default-features = false", '[package.metadata.rgpu.variants.extended]\nfeatures = ["extended"]', "gpu-lib"),
    ],
)
def test_edges_are_gated_by_features(tmp_path, edge, settings, role):
    features = '[features]\ndefault = ["std"]\nstd = ["dep:files"]\n'
    dependency = f'[dependencies]\ncommon = {{ path = "../common"{edge} }}\n[features]\nextended = ["common/std"]\n'
    workspace = scan_files(
        tmp_path,
        create_crate_files("kernels", dependency + settings, lib=SHADER_SOURCE),
        create_crate_files(
            "common", features + '[dependencies]\nfiles = { path = "../files", optional = true }', lib=""
        ),
        create_crate_files("files", lib=""),
    )
    assert get_roles(workspace)["files"] == role


@pytest.mark.parametrize(("resolver", "role"), [("", "shared"), ('resolver = "2"', "cpu")])
def test_resolver_1_unifies_build_dependency_features(tmp_path, resolver, role):
    edges = '[dependencies]\ncommon = { path = "../common", default-features = false }\n'
    workspace = scan_files(
        tmp_path,
        create_crate_files(
            "kernels", edges + format_dependencies("common", table="build-dependencies"), lib=SHADER_SOURCE
        ),
        create_crate_files(
            "common",
            '[features]\ndefault = ["files"]\n[dependencies]\nfiles.version = "0.1"\nfiles.optional = true',
            lib="",
        ),
        create_crate_files("files", lib=""),
        {".cargo/config.toml": 'patch.crates-io.files.path = "files"'},
        manifest=f'[workspace]\nmembers = ["*"]\n{resolver}',
    )
    assert get_roles(workspace)["files"] == role


def test_re_exported_shader_uses_features_of_referenced_crate(tmp_path):
    optional = '[features]\ndefault = ["files"]\n[dependencies]\nfiles = { path = "../files", optional = true }'
    workspace = scan_files(
        tmp_path,
        create_crate_files("app", main=PROGRAM, build=format_build_script("../facade")),
        create_crate_files(
            "facade", '[dependencies]\nkernels = { path = "../kernels", default-features = false }', lib=""
        ),
        create_crate_files("kernels", optional, lib=SHADER_SOURCE),
        create_crate_files("files", lib=""),
    )
    assert get_roles(workspace)["files"] == "cpu"


def test_dev_build_and_proc_macro_edges_are_host_only(tmp_path):
    tables = (
        format_dependencies("derive")
        + format_dependencies("checks", table="dev-dependencies")
        + format_dependencies("tables", table="build-dependencies")
    )
    workspace = scan_files(
        tmp_path,
        create_crate_files("kernels", tables, lib=SHADER_SOURCE),
        create_crate_files("derive", "[lib]\nproc-macro = true\n" + format_dependencies("parsing"), lib=""),
        create_crate_files("checks", format_dependencies("kernels"), lib=""),
        *(create_crate_files(name, lib="") for name in ("tables", "parsing")),
    )
    cpu_roles = dict.fromkeys(("derive", "checks", "tables", "parsing"), "cpu")
    assert get_roles(workspace) == {"kernels": "shader shared", **cpu_roles}


def test_inherited_renamed_and_patched_dependencies_are_edges(tmp_path):
    manifest = """
        [workspace]
        members = ["*"]
        dependencies.math = { path = "vectors", package = "vectors" }
        [patch.crates-io]
        noise = { path = "noise" }
    """
    workspace = scan_files(
        tmp_path,
        create_crate_files("kernels", '[dependencies]\nmath.workspace = true\nnoise = "0.1"', lib=SHADER_SOURCE),
        *(create_crate_files(name, lib="") for name in ("vectors", "noise")),
        manifest=manifest,
    )
    assert get_roles(workspace) == {"kernels": "shader", "noise": "gpu-lib", "vectors": "gpu-lib"}


@pytest.mark.parametrize(
    "kernel",
    [
        "#[kernel]\npub unsafe fn add() {}",
        '#[cfg_attr(target_os = "cuda", cuda_std::kernel)]\npub unsafe fn add() {}',
        'pub unsafe extern "ptx-kernel" fn add() {}',
    ],
)
def test_kernel_for_other_compiler_gives_device_role(tmp_path, kernel):
    workspace = scan_files(
        tmp_path,
        create_crate_files("cuda", format_dependencies("math"), lib=kernel),
        create_crate_files("math", lib=""),
    )
    assert get_roles(workspace) == {"cuda": "device", "math": "device"}
    assert list_default_build(workspace) == []


def test_crate_with_extracted_kernels_is_compiled_for_cpu(tmp_path):
    source = "#[module]\nmod kernels { #[kernel] pub fn add() {} }"
    workspace = scan_files(
        tmp_path,
        create_crate_files("host", format_dependencies("files"), lib=source),
        create_crate_files("files", lib=""),
    )
    assert get_roles(workspace) == {"host": "device cpu", "files": "cpu"}


def test_entry_points_of_disabled_feature_are_listed_but_not_built(tmp_path):
    workspace = scan_files(
        tmp_path,
        create_crate_files("kernels", "[features]\ngpu = []", lib='#![cfg(feature = "gpu")]\n' + SHADER_SOURCE),
    )
    assert get_roles(workspace) == {"kernels": "shader"}
    assert list_default_build(workspace) == []


@pytest.mark.parametrize(
    ("workspace", "package"),
    [
        ('Features = "fast, gpu"', ""),
        ('variants.a.features = ["kernels/gpu"]', "[package.metadata.rgpu.variants.b]"),
    ],
)
def test_scan_reads_features_from_settings_tables(tmp_path, workspace, package):
    tables = '[features]\nfast = []\ngpu = ["dep:math"]\n[dependencies]\nmath = { path = "../math", optional = true }\n'
    result = scan_files(
        tmp_path,
        create_crate_files("kernels", tables + package, lib='#![cfg(feature = "gpu")]\n' + SHADER_SOURCE),
        create_crate_files("math", lib=""),
        manifest=f'[workspace]\nmembers = ["*"]\n[workspace.metadata.rgpu]\n{workspace}',
    )
    assert (list_default_build(result), get_roles(result)["math"]) == (["kernels"], "gpu-lib")


def test_cargo_gpu_table_references_shader_crate(tmp_path):
    workspace = scan_files(
        tmp_path,
        create_crate_files("app", '[package.metadata.rust-gpu.install]\nshader-crate = "../generated"', lib=""),
        create_crate_files("generated", lib=""),
        create_crate_files("configured", "[package.metadata.rust-gpu.build]\nmultimodule = true", lib=""),
        create_crate_files("selected", lib=""),
        manifest='[workspace]\nmembers = ["*"]\nmetadata.rust-gpu.install.package = "selected"',
    )
    assert get_roles(workspace) == {"app": "cpu", "generated": "shader", "configured": "shader", "selected": "shader"}
