"""Checks the manual's examples and key tables against the implementation."""

import json
import re

import pytest

from rgpu_core.settings.schema import SETTING_KEYS
from tests.settings.helpers import resolve_crate, resolve_variant
from tests.support import REPOSITORY, extract_code_blocks
from tests.workspace.helpers import PROGRAM, SHADER_SOURCE, create_crate_files, scan_files

PAGE_NAMES = ("settings.md", "variants.md", "from-cargo-gpu.md")


def read_page(name):
    return (REPOSITORY / "docs" / name).read_text(encoding="utf-8")


def list_examples(language):
    return [block for name in PAGE_NAMES for block in extract_code_blocks(name, language)]


def format_key_table(scopes):
    rows = ["| Key | Default | Flag | Description | cargo-gpu |", "|---|---|---|---|---|"]
    for name, key in SETTING_KEYS.items():
        if key.scope in scopes:
            default = "" if key.default is None else f"`{json.dumps(key.default)}`"
            flag = f"`{key.flag.names[0]}`" if key.flag else ""
            rows.append(f"| `{name}` | {default} | {flag} | {key.description} | {'✓' if key.cargo_gpu_table else ''} |")
    return "\n".join(rows).replace("|  ", "| ")


@pytest.mark.parametrize("example", list_examples("toml"), ids=lambda example: example.partition("\n")[0])
def test_toml_example_resolves_to_declared_variants(tmp_path, example):
    variants = resolve_crate(tmp_path, example).variants
    assert {variant.name for variant in variants} == set(re.findall(r"variants\.(\w+)", example) or ["default"])
    assert variants != (resolve_variant(tmp_path),)


def test_builder_example_sets_documented_keys(tmp_path):
    [script] = list_examples("rust")
    host = create_crate_files("app", main=PROGRAM, build=script)
    crate = scan_files(tmp_path, host, create_crate_files("shaders", lib=SHADER_SOURCE)).get_crate("shaders")
    assert [setting.key for setting in crate.builder_settings] == ["target", "capabilities", "multimodule"]


@pytest.mark.parametrize("scopes", [("compile", "link", "check"), ("crate",)], ids=["variant", "crate"])
def test_key_table_matches_schema(scopes):
    table = format_key_table(scopes)
    assert f"\n\n{table}\n\n" in read_page("settings.md"), f"replace the table in docs/settings.md with:\n{table}"


def test_cargo_gpu_keys_are_documented():
    page = read_page("from-cargo-gpu.md")
    assert [name for name, key in SETTING_KEYS.items() if key.scope == "cargo-gpu" and f"`{name}`" not in page] == []
