"""Builders that build a crate twice, use helpers, or have settings that cannot be read."""

import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import InputError
from rgpu_core.devices.loading import load_device
from rgpu_core.settings.schema import Overrides
from rgpu_core.settings.variant_editing import copy_variant, delete_variant, save_variant
from rgpu_core.workspace.scan import scan_workspace
from tests.settings.helpers import resolve_with_devices
from tests.workspace.helpers import PROGRAM, SHADER_SOURCE, create_crate_files, scan_files

NEW = 'SpirvBuilder::new("../gpu", "spirv-unknown-vulkan1.1")'
TWO_BUILDS = f"{NEW}.build(); {NEW}.capability(Int64).multimodule(true).build();"


def scan_builder(root, body, helper="", package=""):
    host = create_crate_files("app", main=PROGRAM, build=f"mod helper;\nfn main() {{\n{body}\n}}")
    shader = create_crate_files("gpu", package, lib=SHADER_SOURCE)
    manifest = '[workspace]\nmembers = ["*"]\n'
    return scan_files(root, shader, host | {"app/helper.rs": helper}, manifest=manifest).get_crate("gpu")


def summarize_variants(crate):
    return {
        variant.name: (variant.link.target.env, set(variant.link.capabilities), variant.link.multimodule)
        for variant in resolve_with_devices(crate).variants
    }


@pytest.mark.parametrize(
    "body",
    [
        TWO_BUILDS,
        f"{TWO_BUILDS} {NEW}.build();",
        f"let b = {NEW}; b.clone().build(); b.capability(Int64).multimodule(true).build();",
        f"let mut b = {NEW}; b.build(); b.multimodule = true; b.capabilities.push(Int64); b.build(); b.target = x;",
        f"for (list, split) in [(vec![], false), (vec![Int64], true)] {{ helper::run({NEW}, list, split); }}",
    ],
)
def test_two_builds_are_two_variants(tmp_path, body):
    helper = "pub fn run(mut b: B, list: L, split: bool) { b.capabilities = list; b.multimodule(split).build(); }"
    expected = {"app-1": ("vulkan1.1", set(), False), "app-2": ("vulkan1.1", {"Int64"}, True)}
    assert summarize_variants(scan_builder(tmp_path, body, helper)) == expected


def test_manifest_that_states_the_differing_keys_leaves_one_variant(tmp_path):
    crate = scan_builder(tmp_path, TWO_BUILDS, package="[package.metadata.rgpu]\ncapabilities = []\nmultimodule = true")
    assert summarize_variants(crate) == {"default": ("vulkan1.1", set(), True)}


def test_own_variants_must_state_the_keys_on_which_builds_differ(tmp_path):
    package = "[package.metadata.rgpu.variants.mine]\ncapabilities = []\n"
    with pytest.raises(InputError, match="no single static value for `multimodule`"):
        summarize_variants(scan_builder(tmp_path, TWO_BUILDS, package=package))
    crate = scan_builder(tmp_path, TWO_BUILDS, package=f"{package}multimodule = false")
    assert summarize_variants(crate) == {"mine": ("vulkan1.1", set(), False)}


def test_variant_of_a_builder_can_be_saved_and_copied_but_not_deleted(tmp_path):
    def rescan_crate():
        return scan_workspace(tmp_path, read_context()).get_crate("gpu")

    copy_variant(scan_builder(tmp_path, TWO_BUILDS), "app-2", "copy", load_device=load_device)
    save_variant(rescan_crate(), "app-1", Overrides(capabilities=("Int8",)), load_device=load_device)
    int64_summary = ("vulkan1.1", {"Int64"}, True)
    assert summarize_variants(rescan_crate()) == {
        "app-1": ("vulkan1.1", {"Int8"}, False),
        "app-2": int64_summary,
        "copy": int64_summary,
    }
    with pytest.raises(InputError, match="source of a builder"):
        delete_variant(rescan_crate(), "app-1")


@pytest.mark.parametrize(
    ("body", "helper"),
    [
        (f"helper::tune({NEW}).build();", "pub fn tune(b: B) -> B { return b.capability(Int8).multimodule(true); }"),
        (
            f"let mut b = {NEW}.capability(Int8); tune(&mut b); b.build();",
            "pub fn tune(b: B) { b.multimodule = true; }",
        ),
        (f"{NEW}.tune().build();", "impl T for B { fn tune(self) -> B { self.capability(Int8).multimodule(true) } }"),
        (f"{NEW}.capability(helper::C).multimodule(M).build();", "pub const C: C = Int8; pub const M: bool = true;"),
        (
            'helper::compile("../gpu", "spirv-unknown-vulkan1.1");',
            "pub fn compile(p: P, t: T) { SpirvBuilder::new(p, t).capability(Int8).multimodule(true).build(); }",
        ),
        (
            f"let b = {NEW}; let b = if x {{ b.capability(Int8) }} else {{ b }}; log(&b); b.multimodule(true).build();",
            "",
        ),
    ],
)
def test_helpers_in_another_file_are_evaluated(tmp_path, body, helper):
    assert summarize_variants(scan_builder(tmp_path, body, helper)) == {"default": ("vulkan1.1", {"Int8"}, True)}


@pytest.mark.parametrize(
    ("body", "statement", "expected"),
    [
        (f"let mut b = {NEW}; if x {{ b = b.multimodule(true); }} b.build();", "multimodule = true", "`multimodule`"),
        (f"let b = {NEW}; match x {{ A => b.release(false), _ => b }}.build();", "release = true", "`release`"),
        (f"{NEW}.shader_crate_features(select()).build();", "features = []", "`features`"),
        (f"{NEW}.capability(other::WIDE).build();", 'capabilities = ["auto"]', "`capabilities`"),
        ('SpirvBuilder::new("../gpu", helper::TARGET).build();', 'target = "vulkan1.3"', "`target`"),
        (f"other::tune({NEW}).build();", 'target = "vulkan1.3"', "through other::tune"),
        (f"let mut b = {NEW}; config.apply(&mut b); b.build();", 'device = "webgpu"', "through apply"),
        (f"{NEW}.with_defaults().build();", 'target = "vulkan1.3"', "through with_defaults"),
    ],
)
def test_unreadable_setting_is_an_error_until_the_manifest_states_it(tmp_path, body, statement, expected):
    helper = '#[cfg(a)] const TARGET: &str = "spirv-unknown-spv1.3"; #[cfg(not(a))] const TARGET: &str = "x";'
    with pytest.raises(InputError, match=expected) as exc_info:
        summarize_variants(scan_builder(tmp_path, body, helper))
    assert str(exc_info.value.location) == f"{tmp_path / 'app' / 'build.rs'}:3"
    assert len(summarize_variants(scan_builder(tmp_path, body, helper, f"[package.metadata.rgpu]\n{statement}"))) == 1
