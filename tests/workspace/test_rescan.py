"""A rescan reuses the results for unchanged crates, and equals a fresh scan."""

import os
import random
import shutil

import pytest

from benchmarks.workspaces import write_workspace
from rgpu_core import InputError, Workbench
from rgpu_core.workspace import module_tree
from tests.support import write_files
from tests.workspace.helpers import (
    PROGRAM,
    SHADER_SOURCE,
    create_crate_files,
    format_build_script,
    format_dependencies,
    format_manifest,
)

CRATES = ("a", "b", "c")
ROOT_MANIFEST = '[workspace]\nmembers = ["*"]\n'
PATCH = '[patch.crates-io]\nexternal = { path = "c" }\n'
MACRO = "#[macro_export]\nmacro_rules! shader { ($name:ident) => { #[spirv(STAGE)] pub fn $name() {} }; }\n"
LISTING_BUILD_SCRIPT = """fn main() {
    for entry in std::fs::read_dir("..").unwrap() {
        SpirvBuilder::new(entry.unwrap().path(), "spirv-unknown-vulkan1.1").build().unwrap();
    }
}"""
MODULES = ("", SHADER_SOURCE, SHADER_SOURCE.replace("64", "32"), "shader!(generated);", "#[kernel] fn add() {}")
# The possible contents of each file. None deletes it.
ROOT_FILES = {
    "Cargo.toml": (
        *(ROOT_MANIFEST + tail for tail in ("", 'resolver = "2"', 'exclude = ["b"]', PATCH, "[")),
        *(f"{ROOT_MANIFEST}[workspace.metadata]\nvalue = {value}" for value in ("1", "true")),
    ),
    ".cargo/config.toml": (None, PATCH, 'paths = ["b"]'),
    "shared.rs": (None, *MODULES),
    "d/Cargo.toml": (None, format_manifest("d", '[lib]\npath = "../shared.rs"')),
}
CRATE_FILES = {
    "src/lib.rs": (
        *(None, *MODULES, "mod inner;", "pub mod inner;", 'include!("../../shared.rs");'),
        *(MACRO.replace("STAGE", stage) for stage in ("vertex", "fragment")),
    ),
    "src/inner.rs": (None, None, *MODULES),
    "src/inner/mod.rs": (None, *MODULES),
    "src/main.rs": (None, PROGRAM, format_build_script("../b")),
    "src/bin/tool.rs": (None, PROGRAM),
    "build.rs": (None, PROGRAM, format_build_script("../a"), LISTING_BUILD_SCRIPT),
    "blur.comp": (None, "#version 450"),
}
MANIFEST_TABLES = (
    *("", "[", '[dependencies]\nexternal = "1"', "[lib]\nproc-macro = true", "[package.metadata.rust-gpu]"),
    *(format_dependencies(*names) for names in ("a", "c", "bc", "cb")),
)


def describe_scan(workbench):
    """`repr` distinguishes key orders, and `1` from `true`."""
    try:
        return repr(workbench.scan())
    except InputError as error:
        return repr(error.failure)


def replace_file(path, text):
    """The modification time is constant, as after `cp -p`."""
    if text is None:
        path.unlink(missing_ok=True)
    else:
        write_files(path.parent, {path.name: text})
        os.utime(path, (1, 1))


@pytest.mark.parametrize("seed", range(4))
def test_rescan_after_random_edits_equals_fresh_scan(tmp_path, seed):
    rng, contents = random.Random(seed), dict(ROOT_FILES)
    for name in CRATES:
        contents |= {f"{name}/{path}": texts for path, texts in CRATE_FILES.items()}
        contents[f"{name}/Cargo.toml"] = [format_manifest(name, tables) for tables in MANIFEST_TABLES]
    for path, texts in contents.items():
        replace_file(tmp_path / path, ROOT_MANIFEST if path == "Cargo.toml" else rng.choice(texts))
    workbench, results = Workbench(tmp_path), set()
    for step in range(120):
        for path in rng.choices(list(contents), map(len, contents.values()), k=rng.choice((1, 1, 3))):
            replace_file(tmp_path / path, rng.choice(contents[path]))
        if rng.random() < 0.03:
            shutil.rmtree(tmp_path / rng.choice(CRATES) / "src", ignore_errors=True)
        results.add(expected := describe_scan(Workbench(tmp_path)))
        assert describe_scan(workbench) == expected, f"step {step}"
    assert len(results) > 30


def test_rescan_parses_only_the_edited_crate(tmp_path, monkeypatch):
    workbench, parsed_sources = Workbench(write_workspace(tmp_path, 12)), []
    workbench.scan()
    parse_rust = module_tree.parse_rust
    monkeypatch.setattr(module_tree, "parse_rust", lambda source: parsed_sources.append(source) or parse_rust(source))
    (tmp_path / "shaders/group-00/effect-003/src/lib.rs").write_bytes(SHADER_SOURCE.encode())
    assert [entry.name for entry in workbench.scan().get_crate("effect-003").entry_points] == ["main_cs"]
    assert parsed_sources == [SHADER_SOURCE.encode()]


def test_rescan_finds_new_crate_in_directory_that_builder_lists(tmp_path):
    files = create_crate_files("host", lib="", build=LISTING_BUILD_SCRIPT) | create_crate_files("a", lib=SHADER_SOURCE)
    workbench = Workbench(write_files(tmp_path, files | {"Cargo.toml": ROOT_MANIFEST}))
    workbench.scan()
    write_files(tmp_path, create_crate_files("b", lib=SHADER_SOURCE))
    assert "`host` builds it" in [reason.text for reason in workbench.scan().get_crate("b").evidence]
