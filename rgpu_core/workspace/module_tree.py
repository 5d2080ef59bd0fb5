"""Follows `mod` and `include!` from the root file of a target, as rustc does."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import InputError, create_file_error
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.workspace.attributes import CfgConditions, collect_cfg_conditions, negate_conditions
from rgpu_core.workspace.items import (
    MacroItem,
    ModuleItem,
    RustItems,
    extract_items,
    extract_token_items,
    parse_macro_body,
    parse_rust,
)
from rgpu_core.workspace.paths import join_normalized
from rgpu_core.workspace.scan_cache import ScanCache
from rgpu_core.workspace.tokens import MAX_NESTING

# A syntax tree can use 300 times as much memory as its source.
MAX_SOURCE_BYTES = 4 * MIB
# `#[path]` can load a file as several modules. This limit terminates cycles.
MAX_VISITS_PER_FILE = 16
# Per target, as counted by `_estimate_cost`.
MAX_ITEMS = 500_000
# With more names than this, parsing every file is faster than searching it first.
_MAX_SEARCH_NAMES = 100

# Parsing dominates the scan time, and a file that matches none of these patterns has no relevant item. Each starts
# with a literal, which `re` finds much faster than an alternation.
_RELEVANT_PATTERNS = (
    rb"mod\s+[^\s;{]{1,200}\s*;",
    rb"include\s*!",
    rb"spirv\s*(?:\(|as\s)",
    rb"kernel[\s)]*\]",
    rb'-kernel"',
    rb"kernel\s*\([^()]{0,200}\)\s*\]",
    rb"proc_macro",
)


class ModuleScope(Struct, frozen=True):
    """The items of a module that are in `file`, and the conditions under which they are compiled."""

    items: RustItems
    file: Path
    module_path: tuple[str, ...]
    conditions: CfgConditions
    # The modules of `module_path` that are not `pub`.
    private_modules: tuple[str, ...] = ()


class _ModuleNode(Struct, frozen=True):
    file: Path
    module_path: tuple[str, ...]
    conditions: CfgConditions
    # The base directories for `mod name;` and for `#[path]`.
    directory: Path
    path_base: Path
    depth: int
    # None if the items must be parsed from `file`.
    inline_items: RustItems | None = None
    private_modules: tuple[str, ...] = ()


class RustSourceCache:
    """Reads and parses each file at most once, even if several crates share it."""

    def __init__(self, scan_cache: ScanCache | None = None) -> None:
        self.scan_cache = scan_cache or ScanCache()
        self._items: dict[Path, RustItems] = {}

    def read_source(self, file: Path) -> bytes:
        return self.scan_cache.query_path(_read_source, file)

    def collect_scopes(self, root: Path, names: Sequence[str] = ()) -> list[ModuleScope]:
        """Return the modules under the file `root`. A file that contains any of `names` is always parsed."""
        names = names if len(names) <= _MAX_SEARCH_NAMES else [""]
        patterns = [*map(re.compile, _RELEVANT_PATTERNS), *(re.compile(re.escape(name.encode())) for name in names)]
        scopes, cost = [], 0
        visit_counts: Counter[Path] = Counter()
        pending = [_ModuleNode(root, (), (), root.parent, root.parent, 0)]
        while pending:
            node = pending.pop()
            if (items := node.inline_items) is None:
                # A symlink cycle gives a file unboundedly many paths. Resolving is slow, so do it only in deep trees.
                file = self.scan_cache.query_path(_resolve_file, node.file) if node.depth > 6 else node.file
                visit_counts[file] += 1
                if visit_counts[file] > MAX_VISITS_PER_FILE:
                    continue
                items = self._parse_file(node.file, patterns)
            conditions = (*node.conditions, *items.conditions)
            if (cost := cost + _estimate_cost(items, conditions)) > MAX_ITEMS:
                raise create_file_error(root, f"the module tree has more than {MAX_ITEMS} items")
            scopes.append(ModuleScope(items, node.file, node.module_path, conditions, node.private_modules))
            if node.depth < MAX_NESTING:
                children = [
                    replace(child, private_modules=(*node.private_modules, *[module.name] * (not module.is_public)))
                    for module in items.modules
                    for child in _resolve_module(module, node, conditions, self.scan_cache)
                ]
                children += (child for call in items.macro_calls for child in _resolve_call(call, node, conditions))
                pending += reversed(children)
        return scopes

    def _parse_file(self, file: Path, patterns: Sequence[re.Pattern[bytes]]) -> RustItems:
        source = self.read_source(file)
        if not any(pattern.search(source) for pattern in patterns):
            return RustItems()
        if file not in self._items:
            try:
                self._items[file] = extract_items(parse_rust(source))
            except InputError as error:
                raise create_file_error(file, error.message) from error
        return self._items[file]


def _read_source(file: Path) -> bytes:
    try:
        return read_bytes(file, limit=MAX_SOURCE_BYTES).removeprefix(codecs.BOM_UTF8)
    except InputError, ValueError:
        # A build script may generate the file. Otherwise the compiler reports it, with a location.
        return b""


def _resolve_file(file: Path) -> Path:
    return Path(os.path.realpath(file)) if file.is_file() else file


def _estimate_cost(items: RustItems, conditions: CfgConditions) -> int:
    """Each item is evaluated under every enclosing condition, and a module may be resolved once per attribute."""
    module_cost = sum(10 + len(module.attributes) ** 2 for module in items.modules)
    item_count = len(items.functions) + len(items.macro_calls) + len(items.macro_definitions)
    return (1 + len(conditions)) * (module_cost + item_count)


def _resolve_module(
    module: ModuleItem, parent: _ModuleNode, conditions: CfgConditions, cache: ScanCache
) -> Iterator[_ModuleNode]:
    conditions += collect_cfg_conditions(module.attributes)
    module_path, name, depth = (*parent.module_path, module.name), module.name.removeprefix("r#"), parent.depth + 1
    for attribute in module.attributes:
        if attribute.meta.name == "path" and isinstance(attribute.meta.value, str):
            path = join_normalized(parent.path_base, attribute.meta.value)
            file, directory = (path, path.parent) if module.body is None else (parent.file, path)
            path_conditions = conditions + attribute.conditions
            yield _ModuleNode(file, module_path, path_conditions, directory, directory, depth, module.body)
            if module.body is not None or not attribute.conditions:
                return
            conditions += (negate_conditions(attribute.conditions),)
    directory = parent.directory / name
    if module.body is not None:
        yield _ModuleNode(parent.file, module_path, conditions, directory, directory, depth, module.body)
    elif cache.is_file(file := parent.directory / f"{name}.rs"):
        yield _ModuleNode(file, module_path, conditions, directory, parent.directory, depth)
    else:
        yield _ModuleNode(directory / "mod.rs", module_path, conditions, directory, directory, depth)


def _resolve_call(call: MacroItem, parent: _ModuleNode, conditions: CfgConditions) -> Iterator[_ModuleNode]:
    conditions, depth = conditions + collect_cfg_conditions(call.attributes), parent.depth + 1
    if call.name == "include":
        tokens = parse_macro_body(call)
        if tokens and tokens[0].kind == "string":
            file = join_normalized(parent.file.parent, tokens[0].text)
            yield _ModuleNode(
                file, parent.module_path, conditions, file.parent, file.parent, depth, None, parent.private_modules
            )
    elif "mod " in call.body or "spirv" in call.body:
        # A macro such as `cfg_if!`, which emits the items in its arguments.
        items = extract_token_items(parse_macro_body(call), call.line)
        yield replace(parent, conditions=conditions, depth=depth, inline_items=items)
