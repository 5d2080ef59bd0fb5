import msgspec
import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError
from rgpu_core.settings.rule_model import Rule
from rgpu_core.settings.schema import SETTING_KEYS
from tests.settings.helpers import create_shader_crate, resolve_crate, resolve_variant, resolve_with_devices
from tests.workspace.helpers import scan_directory


@pytest.mark.parametrize(
    ("table", "line", "message", "hint"),
    [
        ("rgpu", "capabilites = []", "unknown key `capabilites` in [package.metadata.rgpu]", "`capabilities`"),
        ("rgpu", "optimize = false", "unknown key `optimize`", "`optimise`"),
        ("rgpu", 'target = "vulcan1.2"', "unknown target `vulcan1.2`", "`vulkan1.2`"),
        ("rgpu", 'capabilities = ["Int46"]', "unknown capability `Int46`", "Int"),
        ("rgpu", 'polyfills = ["int128"]', "unknown polyfill", "int"),
        ("rgpu", 'features = ["low-mem"]', "has no feature `low-mem`", "`low-memory`"),
        ("rgpu", 'multimodule = "true"', "expected true or false", ""),
        ("rgpu", 'device = "molten"', "unknown device", "moltenvk"),
        ("rgpu", 'device = "~no-such-user/gpu.json"', "gpu.json: No such file", ""),
        ("rgpu", "max-bytes = true", "expected a number of bytes", ""),
        ("rgpu", "target = []", "at least one target", ""),
        ("rgpu", 'manifest-file = "../../x.json"', "cannot name a file", ""),
        ("rgpu", 'bindings = "Cargo.toml"', "ends in .rs", ""),
        ("rgpu", "variants = 1", "must be a table", ""),
        ("rgpu", "rebuild-codegen = true", "but in [package.metadata.rust-gpu.install]", ""),
        ("rgpu.variants", 'target = "spv1.3"', "[package.metadata.rgpu.variants.NAME]", ""),
        ("rgpu.variants", '"../up" = {}', "cannot name a file or a directory", ""),
        ("rgpu.variants.a", 'output-dir = "x"', "or [package.metadata.rgpu]", ""),
        ("rust-gpu", "multimodule = true", "but in [package.metadata.rust-gpu.build]", ""),
        ("rust-gpu.install", 'output-dir = "x"', "but in [package.metadata.rust-gpu.build]", ""),
        ("rust-gpu.build", 'polyfills = ["int8"]', "but in [package.metadata.rgpu]", ""),
    ],
)
def test_error_has_location_message_and_hint(tmp_path, table, line, message, hint):
    with pytest.raises(InputError) as raised:
        resolve_crate(tmp_path, f"[package.metadata.{table}]\n# A comment.\n{line}")
    manifest = tmp_path / "gpu" / "Cargo.toml"
    location = Location(str(manifest), manifest.read_text().splitlines().index(line) + 1)
    assert raised.value.location == location
    assert raised.value.message.startswith(f"{location}: ")
    assert message in raised.value.message
    assert hint in (raised.value.hint or "")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[package.metadata.rgpu]\nmax-bytes = 1\nmax_bytes = 2", "sets both `max-bytes` and `max_bytes`"),
        ("[package.metadata.rgpu.variants]\nlow = {}\nLow = {}", "differ only in case"),
        ("[package.metadata.rust_gpu.build]", "not a recognized table"),
        ("[package.metadata.rgpu-tui]", "not a recognized table"),
        ("[package.rgpu.variants.a]", "not a recognized table"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        resolve_crate(tmp_path, tables)


def test_equivalent_notations_resolve_to_same_variant(tmp_path):
    canonical = (
        'target = "vulkan1.1-spv1.4"\ncapabilities = ["Int8", "Int64"]\nentry-points = ["a"]\npolyfills = ["int16"]'
    )
    alternative = 'Target = "spirv-unknown-Vulkan1.1spv1.4"\ncapabilities = "int64, int8"\n'
    alternative += 'entry_points = "a"\npolyfills = "Int16"'
    header = "[package.metadata.rgpu]\n"
    assert resolve_variant(tmp_path / "a", header + canonical) == resolve_variant(
        tmp_path / "b", (header + alternative).replace("\n", "\r\n")
    )


KEY_NAMES = st.sampled_from(
    [*SETTING_KEYS, "variants", "build", "install", "rule", "DebugPrintfThenExit", "print_inputs", "a"]
)
STRINGS = st.sampled_from(
    ["auto", "Int8", "spv1.3", "custom:x", "fast", "full", "a.rs", "--spirv-metadata", "--module-output=x", "webgpu"]
) | st.text(max_size=4)
VALUES = st.recursive(
    STRINGS | st.booleans() | st.integers(-1, 1 << 62) | st.floats() | st.dates(),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(KEY_NAMES, items, max_size=3),
    max_leaves=5,
)
TABLES = st.dictionaries(KEY_NAMES, VALUES, max_size=2)
METADATA = st.fixed_dictionaries(
    {},
    optional={
        "rgpu": TABLES | st.fixed_dictionaries({"variants": st.dictionaries(STRINGS, TABLES, max_size=2)}) | VALUES,
        "rust-gpu": st.dictionaries(st.sampled_from(["build", "install"]), TABLES) | VALUES,
    },
)


def test_arbitrary_table_is_resolved_or_rejected_with_path(tmp_path):
    crate = create_shader_crate(tmp_path)

    @given(METADATA)
    def check_table(metadata):
        try:
            resolved_settings = resolve_with_devices(replace(crate, metadata=metadata))
        except InputError as error:
            assert error.message.startswith(str(crate.manifest_path))
        else:
            assert len(set(resolved_settings.variants)) == len(resolved_settings.variants) > 0

    check_table()


def test_arbitrary_rule_is_parsed_or_rejected_with_path(tmp_path):
    crate = create_shader_crate(tmp_path)
    keys = st.sampled_from([field.encode_name for field in msgspec.structs.fields(Rule)])

    @given(st.dictionaries(keys, VALUES, max_size=2))
    def check_table(table):
        try:
            [rule, *_] = resolve_with_devices(
                replace(crate, metadata={"rgpu": {"rules": "glsl", "rule": {"glsl": table}}})
            ).rules
        except InputError as error:
            assert error.message.startswith(str(crate.manifest_path))
        else:
            assert rule.name == "glsl"

    check_table()


def test_arbitrary_table_does_not_fail_scan(tmp_path):
    create_shader_crate(tmp_path)

    @given(METADATA)
    def check_table(metadata):
        tables = tomlkit.dumps({"package": {"metadata": metadata}})
        (tmp_path / "gpu" / "Cargo.toml").write_text(f'{tables}\n[package]\nname = "gpu"', encoding="utf-8")
        assert "shader" in scan_directory(tmp_path).get_crate("gpu").roles

    check_table()
