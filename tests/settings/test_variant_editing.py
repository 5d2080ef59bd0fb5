import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.errors import InputError
from rgpu_core.devices.loading import load_device
from rgpu_core.settings.schema import Overrides
from rgpu_core.settings.variant_editing import copy_variant, delete_variant, rename_variant, save_variant
from tests.settings.helpers import create_shader_crate, resolve_with_devices
from tests.workspace.helpers import scan_directory

PACKAGE_SECTION = '''\
# The kernels.
[package]
name    = "gpu"   # aligned
description = """
[package.metadata.rgpu.variants.desktop]
# not a comment"""
'''
DESKTOP = """
# For discrete GPUs.
[package.metadata.rgpu.variants.desktop]  # header comment
target = "vulkan1.3" # value comment
max_bytes = 4096
"""
MOBILE = """
# For phones.
[package.metadata.rgpu.variants.mobile]
polyfills = [
    "int8", # no 8 bits
]
"""
LINTS_SECTION = """
# Lints.
[lints]
workspace = true
"""
LAYOUTS = [
    PACKAGE_SECTION + LINTS_SECTION,
    PACKAGE_SECTION + LINTS_SECTION + "# A final comment without a newline.",
    PACKAGE_SECTION + DESKTOP + MOBILE + LINTS_SECTION,
    PACKAGE_SECTION + DESKTOP + LINTS_SECTION + MOBILE,
    PACKAGE_SECTION
    + '[package.metadata.rgpu.variants]\ndesktop = { target = "spv1.3" }\nmobile = {}\n'
    + LINTS_SECTION,
    PACKAGE_SECTION
    + '[package.metadata.rgpu]\nvariants.desktop.target = "spv1.3"\nvariants.mobile.optimise = false\n'
    + LINTS_SECTION,
    PACKAGE_SECTION + 'metadata = { rgpu = { variants = { desktop = { target = "spv1.3" } } } }\n' + LINTS_SECTION,
    PACKAGE_SECTION + "metadata.docs.all-features = true\n" + LINTS_SECTION,
    PACKAGE_SECTION + "metadata.docs.all-features = true\n[package.metadata.rgpu]\n" + LINTS_SECTION,
    PACKAGE_SECTION
    + "[package.metadata.rgpu.variants.desktop.shader-panic-strategy.DebugPrintfThenExit]\n"
    + LINTS_SECTION,
]


def write_manifest(root, text, workspace=""):
    create_shader_crate(root, workspace=workspace).manifest_path.write_bytes(text.encode())
    return scan_directory(root).get_crate("gpu")


def read_variants(root):
    return {
        variant.name: (variant.link, variant.compile, variant.max_bytes)
        for variant in resolve_with_devices(scan_directory(root).get_crate("gpu")).variants
    }


@pytest.mark.parametrize(("byte_order_mark", "newline"), [(b"", "\n"), (codecs.BOM_UTF8, "\r\n")])
def test_save_preserves_comments_layout_newlines_and_byte_order_mark(tmp_path, byte_order_mark, newline):
    crate = write_manifest(
        tmp_path, byte_order_mark.decode() + (PACKAGE_SECTION + DESKTOP + MOBILE + LINTS_SECTION).replace("\n", newline)
    )
    save_variant(
        crate,
        "desktop",
        Overrides(target=("Vulkan1.4",), max_bytes=1, capabilities=("int64",)),
        load_device=load_device,
    )
    save_variant(
        crate, "old phones", Overrides(target=("vulkan1.0", "vulkan1.1")), base="mobile", load_device=load_device
    )
    desktop = DESKTOP.replace("1.3", "1.4").replace("4096", '1\ncapabilities = ["Int64"]')
    new_table = (
        '\n[package.metadata.rgpu.variants."old phones"]\npolyfills = ["int8"]\ntarget = ["vulkan1.0", "vulkan1.1"]\n'
    )
    assert (
        crate.manifest_path.read_bytes()
        == byte_order_mark
        + (PACKAGE_SECTION + desktop + MOBILE + new_table + LINTS_SECTION).replace("\n", newline).encode()
    )


def test_rename_changes_only_header(tmp_path):
    crate = write_manifest(tmp_path, PACKAGE_SECTION + DESKTOP + MOBILE + LINTS_SECTION)
    rename_variant(crate, "desktop", "Desktop")
    assert (
        crate.manifest_path.read_text()
        == PACKAGE_SECTION + DESKTOP.replace("desktop", "Desktop") + MOBILE + LINTS_SECTION
    )


def test_delete_reverts_copy(tmp_path):
    crate = write_manifest(tmp_path, PACKAGE_SECTION + DESKTOP + LINTS_SECTION)
    copy_variant(crate, "desktop", "laptop", load_device=load_device)
    assert read_variants(tmp_path)["laptop"] == read_variants(tmp_path)["desktop"]
    delete_variant(crate, "laptop")
    assert crate.manifest_path.read_text() == PACKAGE_SECTION + DESKTOP + LINTS_SECTION


def test_default_variant_is_saved_crate_wide_and_kept_with_named_variant(tmp_path):
    crate = write_manifest(tmp_path, PACKAGE_SECTION)
    save_variant(crate, "default", Overrides(capabilities=("Int8",)), load_device=load_device)
    assert crate.manifest_path.read_text() == PACKAGE_SECTION + '\n[package.metadata.rgpu]\ncapabilities = ["Int8"]\n'
    original_variants = read_variants(tmp_path)
    save_variant(crate, "small", Overrides(max_bytes=100), base="default", load_device=load_device)
    assert read_variants(tmp_path) == original_variants | {"small": (*original_variants["default"][:2], 100)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda crate: copy_variant(crate, "desktop", "Mobile", load_device=load_device), "`mobile` already exists"),
        (lambda crate: rename_variant(crate, "desktop", "mobile"), "`mobile` already exists"),
        (lambda crate: save_variant(crate, "../up", Overrides(), load_device=load_device), "cannot name"),
        (lambda crate: delete_variant(crate, "missing"), "no variant is named"),
        (lambda crate: delete_variant(crate, "inherited"), "declared by the workspace"),
        (
            lambda crate: save_variant(crate, "mobile", Overrides(features=("missing",)), load_device=load_device),
            "has no feature",
        ),
    ],
)
def test_rejected_edit_does_not_modify_manifest(tmp_path, change, message):
    crate = write_manifest(tmp_path, PACKAGE_SECTION + DESKTOP + MOBILE, "[workspace.metadata.rgpu.variants.inherited]")
    with pytest.raises(InputError, match=message):
        change(crate)
    assert crate.manifest_path.read_text() == PACKAGE_SECTION + DESKTOP + MOBILE


@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_copy_supports_every_layout(tmp_path, text):
    crate = write_manifest(tmp_path, text)
    name, settings = next(iter(read_variants(tmp_path).items()))
    copy_variant(crate, name, "copy", load_device=load_device)
    assert read_variants(tmp_path)["copy"] == settings


def test_edit_preserves_changes_made_after_scan(tmp_path):
    crate = write_manifest(tmp_path, PACKAGE_SECTION + DESKTOP)
    crate.manifest_path.write_text(PACKAGE_SECTION + DESKTOP + MOBILE)
    rename_variant(crate, "mobile", "phone")
    assert list(read_variants(tmp_path)) == ["desktop", "phone"]


def test_random_edits_match_model_in_every_layout(tmp_path):
    create_shader_crate(tmp_path)
    steps = st.tuples(st.sampled_from(["save", "copy", "rename", "delete"]), st.integers(0, 5))

    @given(st.sampled_from(LAYOUTS), st.lists(steps, min_size=1, max_size=4))
    def check_edits(text, changes):
        crate = write_manifest(tmp_path, text)
        expected = read_variants(tmp_path)
        for number, (change, index) in enumerate(changes, 1):
            name, new_table = sorted(expected)[index % len(expected)], f"né.{number}"
            if change == "save":
                save_variant(crate, name, Overrides(max_bytes=number), load_device=load_device)
                expected[name] = (*expected[name][:2], number)
            elif change == "copy":
                copy_variant(crate, name, new_table, load_device=load_device)
                expected[new_table] = expected[name]
            elif change == "rename":
                rename_variant(crate, name, new_table)
                expected[new_table] = expected.pop(name)
            elif len(expected) > 1:
                delete_variant(crate, name)
                del expected[name]
        assert read_variants(tmp_path) == expected
        result = crate.manifest_path.read_text(encoding="utf-8")
        assert result.startswith(PACKAGE_SECTION)
        assert all(line in result.splitlines() for line in text.splitlines() if line.startswith("#"))

    check_edits()
