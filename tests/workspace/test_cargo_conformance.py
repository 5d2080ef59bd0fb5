"""Compares the scan, which does not run cargo, with cargo's output."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgpu_core.base.context import read_context
from rgpu_core.workspace.cargo_config import find_target_directory
from rgpu_core.workspace.features import find_reachable_crates
from tests.support import skip_or_fail, write_files
from tests.workspace.helpers import SHADER_SOURCE, create_crate_files, format_manifest, scan_directory, scan_files


def run_cargo(directory, arguments):
    if not shutil.which("cargo"):
        skip_or_fail("needs cargo")
    result = subprocess.run(["cargo", "--offline", *arguments.split()], cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_cargo_metadata(directory):
    return json.loads(run_cargo(directory, "metadata --no-deps --format-version=1"))


def test_members_inheritance_and_target_directory_match_cargo(tmp_path, monkeypatch):
    monkeypatch.delenv("CARGO_TARGET_DIR", raising=False)
    dependencies = '[dependencies]\nimplicit = { path = "implicit" }\nout = { path = "excluded/out" }\npatched = "0.1"'
    manifest = format_manifest("root", dependencies) + (
        '[workspace]\nmembers = ["crates/*", "crates/a", "./crates/a/", "excluded/in"]\n'
        'exclude = ["excluded", "crates/no"]\n'
        'package = { version = "1.2.3", edition = "2018" }\n[patch.crates-io]\npatched = { path = "patched" }'
    )
    inheriting_manifest = (
        '[package]\nname = "b"\nversion.workspace = true\nedition.workspace = true\n[lib]\nname = "bee"'
    )
    directories = ("crates/a", "crates/b", "crates/no", "implicit", "excluded/in", "excluded/out", "patched")
    workspace = scan_files(
        tmp_path,
        *(create_crate_files(directory, lib=SHADER_SOURCE) for directory in directories),
        create_crate_files("crates/.hidden", lib=SHADER_SOURCE, name="hidden"),
        {"crates/b/Cargo.toml": inheriting_manifest, "src/lib.rs": SHADER_SOURCE},
        {".cargo/config.toml": 'include = ["a.toml", { path = "more/b.toml" }]'},
        {".cargo/a.toml": 'build.target-dir = "a"', ".cargo/more/b.toml": 'build.target-dir = "b"'},
        manifest=manifest,
    )
    metadata = read_cargo_metadata(tmp_path)
    assert find_target_directory(tmp_path, read_context()) == Path(metadata["target_directory"])
    assert {
        (crate.name, crate.version, crate.edition, crate.lib_name, crate.lib_path)
        for crate in workspace.crates
        if crate.in_default_build
    } == {
        (package["name"], package["version"], package["edition"], target["name"], Path(target["src_path"]))
        for package in metadata["packages"]
        for target in package["targets"]
    }


@pytest.mark.parametrize("start", ["sibling/inner", "root/target/package/packed"])
def test_workspace_root_matches_cargo(tmp_path, start):
    files = {"root/Cargo.toml": '[workspace]\nmembers = ["../sibling", "../sibling/inner"]'}
    write_files(
        tmp_path,
        files | create_crate_files("sibling", 'workspace = "../root"', lib="") | create_crate_files(start, lib=""),
    )
    assert scan_directory(tmp_path / start).root == Path(read_cargo_metadata(tmp_path / start)["workspace_root"])


CRATE_NAMES = "abcdef"
OTHER_TABLES = (
    *("build-dependencies", "dev-dependencies", "target.'cfg(unix)'.dependencies"),
    "target.'cfg(target_arch = \"nvptx64\")'.dependencies",
)


def create_random_crate(random, name):
    """Depend only on later entries of CRATE_NAMES, so that the graph is acyclic. `f` is resolved by a patch."""
    tables, feature_items = {}, []
    for dependency in CRATE_NAMES[CRATE_NAMES.index(name) + 1 :]:
        for table in random.sample(OTHER_TABLES, random.randrange(2)) + ["dependencies"] * random.randrange(2):
            optional = "dev" not in table and random.random() < 0.6
            source = (
                'version = "0.1"'
                if dependency == "f"
                else random.choice((f'path = "../{dependency}"', "workspace = true"))
            )
            keys = [source, f"features = {random.sample(['x', 'y'], random.randrange(2))}"]
            keys += ["optional = true"] * optional + ["default-features = false"] * random.randrange(2)
            tables.setdefault(table, {})[dependency] = f"{dependency} = {{ {', '.join(keys)} }}"
    for dependency in CRATE_NAMES:
        if lines := [lines[dependency] for lines in tables.values() if dependency in lines]:
            optional = any("optional" in line for line in lines)
            feature_items += [
                f"{dependency}/x",
                *([random.choice((dependency, f"dep:{dependency}")), f"{dependency}?/y"] * optional),
            ]
    text = "[features]\n"
    for feature, implied_features in (("default", ["x", "y"]), ("x", ["y"]), ("y", [])):
        text += f"{feature} = {[item for item in feature_items + implied_features if random.random() < 0.3]}\n"
    text += "".join(f"[{table}]\n" + "\n".join(lines.values()) + "\n" for table, lines in tables.items())
    return create_crate_files(name, text + "[lib]\nproc-macro = true" * (name == "e" and random.randrange(2)), lib="")


@settings(max_examples=max(settings().max_examples // 10, 1))
@given(random=st.randoms(use_true_random=True))
def test_reachable_crates_match_cargo_tree(tmp_path_factory, random):
    """Uses the nvptx64 target, because rustc has no SPIR-V target without the rust-gpu backend."""
    root = tmp_path_factory.mktemp("graph")
    workspace_dependencies = [
        f'{name} = {{ path = "{name}", default-features = {random.choice(("true", "false"))} }}' for name in "bcde"
    ]
    resolver = random.choice(("", 'resolver = "2"'))
    manifest = "\n".join(
        ["[workspace]", f"members = {list(CRATE_NAMES)}", resolver, "[workspace.dependencies]", *workspace_dependencies]
    )
    config = {".cargo/config.toml": 'patch.crates-io.f.path = "f"'}
    workspace = scan_files(
        root, config, *(create_random_crate(random, name) for name in CRATE_NAMES), manifest=manifest
    )
    reachable_crates = find_reachable_crates(
        [(workspace.get_crate("a"), ["default"])], "nvptx64", {crate.path: crate for crate in workspace.crates}
    )
    tree = run_cargo(root, "tree -p a -e normal,no-proc-macro --prefix none --target nvptx64-nvidia-cuda")
    assert {"a", *(directory.name for directory in reachable_crates)} == {line[0] for line in tree.splitlines()}
