"""Selects the files that a crate's rules compile for each variant, without running or downloading anything."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rgpu_core.base.errors import create_file_error
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.compile.model import RuleSource
from rgpu_core.settings.model import CrateSettings
from rgpu_core.settings.rule_model import Rule
from rgpu_core.workspace.languages import find_matching_files
from rgpu_core.workspace.model import Crate

_MAX_SOURCE_BYTES = 64 * MIB
_IMPORT = re.compile(r"""^[ \t]*(?:#[ \t]*include|__include|import)[ \t]*["<]?([^">;\n]+)""", re.MULTILINE)


def find_rule_sources(crate: Crate, settings: CrateSettings) -> list[RuleSource]:
    """Return the files in `sources` that match an enabled rule, except those that other sources only include."""
    rules = {extension: rule for rule in settings.rules for extension in (*rule.extensions, *rule.outer_extensions)}
    for pattern in settings.sources:
        if not re.search(r"[*?[]", pattern) and not (crate.path / pattern).exists():
            raise create_file_error(crate.manifest_path, f"`sources` names `{pattern}`, which does not exist")
    files = find_matching_files(crate.path, settings.sources)
    rule_by_file = {file: rule for file in files if (rule := rules.get(file.suffix.casefold()))}
    headers = [file for file, rule in rule_by_file.items() if not _is_standalone(file, rule)]
    imported_names = {name for file in rule_by_file for name in _find_imported_names(file)} if headers else set()
    for file in headers:
        if normalize_name(file.name) in imported_names or normalize_name(file.stem) in imported_names:
            del rule_by_file[file]
        elif not _has_stage(file, rule_by_file[file]):
            extensions = rule_by_file[file].extensions
            message = f"the file name has no stage extension; expected one of {' '.join(extensions)}"
            hint = f"rename it, for example to {file.stem}{extensions[0]}{file.suffix}, or remove it from `sources`"
            raise create_file_error(file, message, hint)
    name_counts = Counter(file.name.casefold() for file in rule_by_file)
    colliding_files = [file for file in rule_by_file if name_counts[file.name.casefold()] > 1]
    common_path = os.path.commonpath(colliding_files) if colliding_files else ""
    qualified_names = {file: "-".join(file.relative_to(common_path).parts) for file in colliding_files}
    return [RuleSource(crate, rule, file, qualified_names.get(file, file.name)) for file, rule in rule_by_file.items()]


def is_source_selected(source: RuleSource, glob: str) -> bool:
    """Return whether an `entry-points` glob selects the entire file, as `blur.comp` or `blur` does."""
    return any(fnmatchcase(name, glob) for name in (source.name, source.path.name, source.path.name.partition(".")[0]))


def can_match_entry_points(source: RuleSource, globs: Sequence[str]) -> bool:
    """Return False only if no entry point of `source` can match `globs`. The exact names require a compile."""
    if not globs or any(is_source_selected(source, glob) for glob in globs):
        return True
    function_names = set(re.findall(r"(\w++)\s*+\(", _read_source(source.path))) if source.is_spirv else ()
    return any(fnmatchcase(name, glob) for name in function_names for glob in globs)


def _read_source(file: Path) -> str:
    return read_bytes(file, limit=_MAX_SOURCE_BYTES).decode("utf-8-sig", errors="replace")


def _has_stage(file: Path, rule: Rule) -> bool:
    return file.suffix.casefold() in rule.extensions or Path(file.stem).suffix.casefold() in rule.extensions


def _is_standalone(file: Path, rule: Rule) -> bool:
    return _has_stage(file, rule) and (rule.entry_mark is None or bool(re.search(rule.entry_mark, _read_source(file))))


def _find_imported_names(file: Path) -> set[str]:
    """Return `b.h` for `#include "a/b.h"`, and `b` for `import a.b;`."""
    names = {normalize_name(re.split(r"[/\\]", path.strip())[-1]) for path in _IMPORT.findall(_read_source(file))}
    return names | {name.rpartition(".")[2] for name in names}
