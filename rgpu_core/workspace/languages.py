"""The file extensions of GPU languages other than Rust, and the settings that enable building them."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import json

from rgpu_core.base.errors import InputError
from rgpu_core.workspace.manifest import extract_strings, get_normalized_table, list_enabled_rules
from rgpu_core.workspace.model import Crate
from rgpu_core.workspace.paths import join_normalized

BUILT_IN_RULES = ("glsl", "slang")
# Lower than any operating system's limit on the symlinks in a path, so that a symlink cycle is detected.
MAX_GLOB_DEPTH = 30

EXTENSIONS_BY_RULE = {
    "glsl": (
        *(".comp", ".vert", ".frag", ".geom", ".tesc", ".tese", ".mesh", ".task"),
        *(".rgen", ".rint", ".rahit", ".rchit", ".rmiss", ".rcall", ".glsl", ".hlsl"),
    ),
    "slang": (".slang",),
    "cuda": (".cu",),
    "hip": (".hip",),
    "sycl": (".sycl",),
    "ascend-c": (".asc", ".cce"),
}
RULE_BY_EXTENSION = {extension: rule for rule, extensions in EXTENSIONS_BY_RULE.items() for extension in extensions}


def find_matching_files(directory: Path, patterns: Sequence[str]) -> list[Path]:
    """Return the sorted files that match the glob `patterns`. A directory name matches every file under it."""
    files: set[Path] = set()
    for pattern in patterns:
        expanded_pattern = f"{glob.escape(pattern)}/**" if (directory / pattern).is_dir() else pattern
        for match in glob.iglob(expanded_pattern, root_dir=directory, recursive=True):  # noqa: PTH207
            if match.count(os.sep) - pattern.count("/") > MAX_GLOB_DEPTH:
                message = f"{directory}: `{pattern}` matches paths more than {MAX_GLOB_DEPTH} directories deep"
                raise InputError(message, hint="remove the symlink that points to a parent directory")
            files.add(join_normalized(directory, match))
    return sorted(filter(Path.is_file, files))


def suggest_rule_settings(crate: Crate) -> str | None:
    """Return the manifest text that enables building the foreign sources of `crate`, or None if all are built."""
    rules = list_enabled_rules(crate.metadata)
    patterns = extract_strings(get_normalized_table(crate.metadata, "rgpu").get("sources"))
    try:
        matched_paths = set(find_matching_files(crate.path, patterns)) if rules and crate.foreign_sources else set()
    except InputError:
        # The build reports this error.
        return None
    declarations = get_normalized_table(crate.metadata, "rgpu", "rule")
    declarations |= get_normalized_table(crate.workspace_metadata, "rgpu", "rule")
    has_declared_rule = any(rule in declarations for rule in rules)
    rule_sources = {source for source in crate.foreign_sources if source.rule in rules or has_declared_rule}
    unbuilt_sources = [
        source for source in crate.foreign_sources if source.path not in matched_paths or source not in rule_sources
    ]
    if not unbuilt_sources:
        return None
    rules = list(dict.fromkeys([*rules, *(source.rule for source in unbuilt_sources)]))
    for source in unbuilt_sources:
        directory = glob.escape(source.path.parent.relative_to(crate.path).as_posix())
        patterns += [] if source.path in matched_paths else [f"{directory}/*".removeprefix("./")]
    lines = ["[package.metadata.rgpu]", f"rules = {_format_array(rules)}", f"sources = {_format_array(patterns)}"]
    undeclared_rules = [rule for rule in rules if rule not in BUILT_IN_RULES and rule not in declarations]
    return "\n".join([*lines, *(f"# and declare [package.metadata.rgpu.rule.{rule}]" for rule in undeclared_rules)])


def _format_array(items: Sequence[str]) -> str:
    return json.encode(list(dict.fromkeys(items))).decode().replace('","', '", "')
