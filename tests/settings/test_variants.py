import pytest

from rgpu_core.devices.loading import load_device
from rgpu_core.settings.device import apply_devices
from rgpu_core.settings.resolve import resolve_link_options, resolve_settings
from rgpu_core.settings.schema import Overrides
from rgpu_core.settings.variant_editing import copy_variant, save_variant
from tests.settings.helpers import create_shader_crate, resolve_crate, resolve_variant, resolve_with_devices
from tests.workspace.helpers import scan_directory

TWO_VARIANTS = """
    [package.metadata.rgpu]
    capabilities = ["Int8"]
    multimodule = true
    [package.metadata.rgpu.variants.desktop]
    target = ["vulkan1.3", "spv1.5"]
    capabilities = "auto"
    [package.metadata.rgpu.variants.mobile]
    entry-points = ["hash", "post::*"]
    features = ["low-memory"]
    max-bytes = 65536
"""


def test_variants_inherit_crate_settings_and_expand_target_matrix(tmp_path):
    first_variant, second_variant, mobile = resolve_crate(tmp_path, TWO_VARIANTS).variants
    assert [(variant.name, variant.link.target.name) for variant in (first_variant, second_variant, mobile)] == [
        ("desktop", "vulkan1.3"),
        ("desktop", "spv1.5"),
        ("mobile", "vulkan1.2"),
    ]
    assert (first_variant.link.auto, first_variant.link.capabilities, first_variant.link.multimodule) == (
        True,
        frozenset(),
        True,
    )
    assert (mobile.link.auto, mobile.link.capabilities, mobile.link.entry_points) == (
        False,
        {"Int8"},
        ("hash", "post::*"),
    )
    assert (first_variant.compile.features, mobile.compile.features, mobile.max_bytes) == ((), ("low-memory",), 65536)


def test_flag_overrides_key_in_every_variant(tmp_path):
    variants = resolve_crate(tmp_path, TWO_VARIANTS, target=("spv1.3",), capabilities=("Int16",)).variants
    assert [(variant.link.target.name, variant.link.capabilities, variant.link.auto) for variant in variants] == [
        ("spv1.3", {"Int16"}, False)
    ] * 2


def test_package_extends_and_overrides_workspace_variants(tmp_path):
    workspace = '[workspace.metadata.rgpu.variants.mobile]\ntarget = "vulkan1.1"\nmax-bytes = 1'
    mobile, *desktop = resolve_crate(tmp_path, TWO_VARIANTS, workspace).variants
    assert (mobile.name, mobile.link.target.name, mobile.max_bytes) == ("mobile", "vulkan1.1", 65536)
    assert {variant.name for variant in desktop} == {"desktop"}


def test_polyfilled_capability_is_not_visible_to_cfg(tmp_path):
    variant = resolve_variant(tmp_path, capabilities=("Int8", "Int64", "auto"), polyfills=("int8",))
    assert variant.link.visible_capabilities == {"Int64"}


def test_device_sets_target_capabilities_and_polyfills(tmp_path):
    link = resolve_variant(tmp_path, device="Android_Baseline_2022").link
    # The profile requires Vulkan 1.1 and shaderInt16, but not shaderInt64, shaderInt8 or vulkanMemoryModel.
    assert (link.target.name, link.polyfills, link.lower_memory_model) == ("vulkan1.1", {"int8", "int64"}, True)
    assert link.capabilities >= {"Int16", "ImageQuery"}
    assert link == resolve_link_options(Overrides(device="android-baseline-2022"), load_device)


def test_device_overrides_lower_layers_but_not_same_table(tmp_path):
    package = '[package.metadata.rgpu]\ntarget = "vulkan1.3"\ncapabilities = ["Int64"]\n'
    device_only = resolve_variant(tmp_path, device="android-baseline-2022").link
    assert resolve_variant(tmp_path, package, device="android-baseline-2022").link == device_only
    workspace = '[workspace.metadata.rgpu.variants.phone]\ndevice = "android-baseline-2022"'
    assert resolve_variant(tmp_path, package, workspace).link == device_only
    same_table = resolve_variant(tmp_path, package + 'device = "android-baseline-2022"').link
    assert (same_table.target.name, same_table.polyfills) == ("vulkan1.3", {"int8"})
    assert same_table.capabilities == device_only.capabilities | {"Int64"}


def test_copy_preserves_relative_profile_path(tmp_path):
    (tmp_path / "custom.json").write_text(
        '{"capabilities": {}, "profiles": {"P": {"api-version": "1.3.0", "capabilities": []}}}'
    )
    crate = create_shader_crate(tmp_path, "", '[workspace.metadata.rgpu.variants.custom]\ndevice = "custom.json"')
    copy_variant(crate, "custom", "copy", load_device=load_device)
    custom_variant, copy = resolve_with_devices(scan_directory(tmp_path).get_crate("gpu")).variants
    assert (custom_variant.device, custom_variant.link.target.name) == (str(tmp_path / "custom.json"), "vulkan1.3")
    assert copy.link == custom_variant.link


def test_device_is_loaded_only_by_apply_devices(tmp_path):
    requested_keys = []

    def load_stub_device(key):
        requested_keys.append(key)
        return load_device("android-baseline-2022")

    settings = resolve_settings(create_shader_crate(tmp_path, '[package.metadata.rgpu]\ndevice = "Local"'), {})
    assert settings.variants[0].link.target is None
    [variant] = apply_devices(settings, load_stub_device).variants
    assert (requested_keys, variant.device, variant.link.target.name) == (["local"], "local", "vulkan1.1")


@pytest.mark.parametrize(("setting", "expected"), [(None, True), (False, False)])
def test_wide_instructions_setting_overrides_device(tmp_path, setting, expected):
    variant = resolve_variant(tmp_path, device="android-baseline-2022", wide_instructions=setting)
    assert variant.link.wide_instructions is expected


def test_saved_device_matches_device_flag(tmp_path):
    overrides = Overrides(device="webgpu")
    crate = create_shader_crate(tmp_path, TWO_VARIANTS)
    expected = resolve_with_devices(crate, overrides).variants[0].link
    save_variant(crate, "web", overrides, base="desktop", load_device=load_device)
    save_variant(crate, "desktop", overrides, load_device=load_device)
    save_variant(crate, "desktop", Overrides(capabilities=tuple(expected.capabilities)), load_device=load_device)
    desktop, _, web = resolve_with_devices(scan_directory(tmp_path).get_crate("gpu")).variants
    assert desktop.link == web.link == expected
    assert "capabilities = []" in crate.manifest_path.read_text()
