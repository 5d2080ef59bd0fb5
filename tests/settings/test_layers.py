from pathlib import Path

import pytest

from rgpu_core.base.errors import InputError
from rgpu_core.devices.loading import load_device
from rgpu_core.settings.model import CompileOptions, LinkOptions, Variant
from rgpu_core.settings.resolve import resolve_crates, resolve_link_options
from rgpu_core.settings.schema import Overrides
from rgpu_core.spirv.targets import VULKAN_1_2, VULKAN_1_3
from tests.settings.helpers import resolve_crate, resolve_variant, resolve_with_devices
from tests.workspace.helpers import SHADER_SOURCE, create_crate_files, scan_files


def test_empty_settings_give_default_variant(tmp_path):
    link = LinkOptions(target=VULKAN_1_2, capabilities=frozenset(), extensions=frozenset())
    assert resolve_crate(tmp_path).variants == (Variant(name="default", link=link),)


@pytest.mark.parametrize(
    ("layer_count", "target", "layer"),
    [
        (0, "vulkan1.2", "default"),
        (1, "vulkan1.1", "builder"),
        (2, "spv1.3", "workspace"),
        (3, "spv1.4", "package"),
        (4, "spv1.5", "flag"),
    ],
)
def test_higher_layer_overrides_and_records_origin(tmp_path, layer_count, target, layer):
    layers = {
        "calls": "",
        "workspace": '[workspace.metadata.rgpu]\ntarget = "spv1.3"',
        "package": '[package.metadata.rust-gpu.build]\n\ntarget = "spirv-unknown-spv1.4"',
        "target": ("spv1.5",),
    }
    resolved_settings = resolve_crate(tmp_path, **dict(list(layers.items())[:layer_count]))
    [setting] = resolved_settings.origins["default"]
    assert (resolved_settings.variants[0].link.target.name, setting.origin.layer) == (target, layer)
    if layer not in ("default", "flag"):
        assert target in setting.origin.file.read_text().splitlines()[setting.origin.line - 1]


def test_value_equal_to_default_overrides(tmp_path):
    workspace = '[workspace.metadata.rust-gpu.build]\nmultimodule = true\ncapabilities = ["Int8"]\ntarget = "spv1.3"'
    package = '[package.metadata.rust-gpu.build]\nmultimodule = false\ncapabilities = []\ntarget = "vulkan1.2"'
    assert resolve_variant(tmp_path / "a", package, workspace) == resolve_variant(tmp_path / "b")


def test_all_cargo_gpu_keys_are_parsed(tmp_path):
    package = """
        [package.metadata.rust-gpu.build]
        output_dir = "../assets"
        manifest-file = "shaders.json"
        target = "spirv-unknown-vulkan1.3"
        release = false
        default-features = false
        features = ["low-memory", "fast"]
        capabilities = ["Int8"]
        extensions = ["SPV_KHR_ray_query"]
        watch = false
        multimodule = true
        deny-warnings = true
        preserve-bindings = true
        relax-block-layout = true
        scalar_block_layout = true
        skip-block-layout = false
        spirv-metadata = "NameVariables"
        extra-args = ["--spirt-passes=reduce"]
        target-dir-path = "gpu"
        relax-struct-store = false
        relax-logical-pointer = false
        uniform-buffer-standard-layout = false
        path-to-crate = "."
        cargo-cmd = "rustc"
        cargo-cmd-like-rustc = true
        allow-no-artifacts = false
        rustc-codegen-spirv-location = "backend.so"
        toolchain-overwrite = "nightly"
        toolchain-rustc-version = "1.96.0"
        shader-panic-strategy = { DebugPrintfThenExit = { print_inputs = true, print_backtrace = false } }
        [package.metadata.rust-gpu.install]
        spirv-builder-source = "https://example.invalid/rust-gpu"
        spirv-builder-version = "0123abcd"
        clear-target = true
        build-script = false
        shader-crate = "./"
        package = "gpu"
        rebuild-codegen = false
        auto-install-rust-toolchain = false
        force-overwrite-lockfiles-v4-to-v3 = true
    """
    resolved_settings = resolve_crate(tmp_path, package)
    [variant] = resolved_settings.variants
    assert variant.link == LinkOptions(
        target=VULKAN_1_3,
        capabilities=frozenset({"Int8"}),
        extensions=frozenset({"SPV_KHR_ray_query", "SPV_KHR_non_semantic_info"}),
        multimodule=True,
        preserve_bindings=True,
        metadata="name-variables",
        validator=("relax-block-layout", "scalar-block-layout"),
    )
    assert variant.compile == CompileOptions(
        features=("fast", "low-memory"),
        default_features=False,
        release=False,
        panic_strategy="debug-printf+inputs",
        deny_warnings=True,
        extra_args=("--spirt-passes=reduce",),
        target_dir=Path("gpu"),
    )
    assert (resolved_settings.output_dir, resolved_settings.manifest_file) == (tmp_path / "assets", "shaders.json")
    assert (resolved_settings.install.backend_version, resolved_settings.install.backend_path) == (
        "0123abcd",
        tmp_path / "gpu/backend.so",
    )
    ignored_keys = [note.split("`")[1] for note in resolved_settings.notes]
    assert ignored_keys == ["cargo-cmd", "toolchain-overwrite", "force-overwrite-lockfiles-v4-to-v3"]


def test_output_directory_is_relative_to_declaring_manifest(tmp_path, monkeypatch):
    workspace = '[workspace.metadata.rust-gpu.build]\noutput-dir = "assets"'
    resolve_crate(tmp_path)
    monkeypatch.chdir(tmp_path / "gpu" / "src")
    assert resolve_crate(tmp_path, "", workspace).output_dir == tmp_path / "assets"
    assert (
        resolve_crate(tmp_path, '[package.metadata.rgpu]\noutput-dir = "x"', workspace).output_dir == tmp_path / "gpu/x"
    )
    assert resolve_crate(tmp_path, "", workspace, output_dir="out").output_dir == tmp_path / "gpu/src/out"


def test_extra_args_with_equivalent_key_become_settings(tmp_path, monkeypatch):
    package = """
        [package.metadata.rgpu]
        extra-args = ["--no-spirv-opt", "--spirv-metadata full", "--module-output=multiple", "--no-compact-ids"]
    """
    variant = resolve_variant(tmp_path, package, multimodule=False)
    assert (variant.link.optimise, variant.link.metadata, variant.link.multimodule) == (False, "full", False)
    assert variant.compile.extra_args == ("--no-compact-ids",)
    monkeypatch.setenv("RUSTGPU_CODEGEN_ARGS", "--abort-strategy=unreachable")
    variant = resolve_variant(tmp_path, package)
    assert (variant.link.optimise, variant.compile) == (True, CompileOptions(panic_strategy="unreachable"))


def test_unsupported_builder_target_is_reported_unless_overridden(tmp_path):
    calls = '.target("spirv-unknown-opencl1.2")'
    with pytest.raises(InputError, match=r"build\.rs:1: `target`: unknown target"):
        resolve_crate(tmp_path, calls=calls)
    assert resolve_variant(tmp_path, calls=calls, target=("vulkan1.3",)).link.target == VULKAN_1_3


def test_backend_source_is_ignored_without_version(tmp_path):
    package = '[package.metadata.rust-gpu.install]\nspirv-builder-source = "https://example.invalid/x"'
    settings_without_version = resolve_crate(tmp_path, package)
    assert (settings_without_version.install.backend_source, len(settings_without_version.warnings)) == (None, 1)
    assert resolve_crate(tmp_path, package, spirv_builder_version="0123abcd").install.backend_source.endswith("/x")


def test_empty_features_flag_selects_no_features(tmp_path):
    assert (
        resolve_variant(tmp_path, '[package.metadata.rgpu]\nfeatures = "fast"', features=("",)).compile.features == ()
    )


def test_install_table_passes_settings_to_referenced_crate(tmp_path):
    tables = (
        '[package.metadata.rust-gpu]\ninstall.package = "gpu"\nbuild = { output_dir = "out", target = "vulkan1.3" }'
    )
    workspace = scan_files(
        tmp_path, create_crate_files("app", tables, lib=""), create_crate_files("gpu", lib=SHADER_SOURCE)
    )
    resolved_settings = resolve_with_devices(workspace.get_crate("gpu"))
    assert (resolved_settings.output_dir, resolved_settings.variants[0].link.target) == (
        tmp_path / "app" / "out",
        VULKAN_1_3,
    )


def test_features_flag_applies_to_crates_that_have_feature(tmp_path):
    crates = scan_files(
        tmp_path,
        create_crate_files("a", "[features]\nfast = []", lib=SHADER_SOURCE),
        create_crate_files("b", lib=SHADER_SOURCE),
    ).crates
    resolved_settings = resolve_crates(crates, {}, Overrides(features=("fast",)))
    assert [settings.variants[0].compile.features for settings in resolved_settings] == [("fast",), ()]
    with pytest.raises(InputError, match="has no feature `fist`"):
        resolve_crates(crates, {}, Overrides(features=("fast,fist",)))


def test_link_options_leave_unset_keys_as_none():
    assert resolve_link_options(Overrides(), load_device) == LinkOptions()
    assert resolve_link_options(Overrides(target=VULKAN_1_3, capabilities="Int8"), load_device).capabilities == {"Int8"}
    options = resolve_link_options(Overrides(target=("Vulkan1.3",), capabilities=("AUTO", "int8")), load_device)
    assert options == LinkOptions(target=VULKAN_1_3, capabilities=frozenset({"Int8"}), auto=True)
